"""A problem's folds, made ready for held-out scores. Only one fold's d × d matrices exist at a time."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import linalg

from twoviews.core.progress import progress
from twoviews.linear import solve
from twoviews.linear.augment import add
from twoviews.linear.held_out import HeldOut, Split
from twoviews.linear.problem import Problem
from twoviews.linear.subspace import Strength, basis, leading, within
from twoviews.linear.views import Views, sandwich, times, trace

ENOUGH_DOF = 5000  # held-out degrees of freedom that settle a search, so that further folds are spared
STRONGEST = 64  # directions of nuisance


def held_out(problem: Problem, k: int, poles: Sequence[Strength]) -> HeldOut:
    """The folds that can score k components, at settings near the `poles`. Three are enough if the data are large."""
    excess, found, held = _excess(problem.recipe.known, problem.views), HeldOut(k, most=max(k + 16, 32)), 0
    costly = len(excess) >= solve.COSTLY
    with progress("Holding out", 3 if costly else problem.recipe.reducer.n_folds) as advance:
        for train, test in problem.sides():
            held += _add(found, train, test, poles, excess, paired=problem.views.dof > 0)
            advance(1)
            if len(found.splits) >= 3 and (costly or held >= max(ENOUGH_DOF, 50 * k)):
                break
    return found


def _add(
    found: HeldOut,
    training: Callable[[], Views],
    testing: Callable[[], Views],
    poles: Sequence[Strength],
    excess: np.ndarray,
    paired: bool,
) -> int:
    """Add a fold if it can be scored, and return its held-out degrees of freedom."""
    train = training()
    if (paired and not train.dof) or (most := solve.rank(train, found.most)) < found.k:
        return 0
    Q, nuisance = basis(train, poles, found.k, found.most), _less(train.gamma, excess)
    strength, U = leading(nuisance if nuisance.ndim == 2 else np.diag(nuisance), STRONGEST)
    both, m = np.vstack([Q, U]), len(Q)
    C, noise = both @ train.C, times(both, nuisance)
    train = within(train, Q, C[:m], noise[:m] + times(Q, excess))
    del nuisance

    test = testing()
    if paired and not test.dof:
        return 0
    held_C, held_noise = both @ test.C, times(both, gamma := _less(test.gamma, excess))
    fitted, held = C - noise, held_C - held_noise

    # Along a strong nuisance direction, C − Γ may be all sampling error, and would drown the rest. So such a
    # direction counts only as far as its signal stands out from two standard errors.
    error = 2 * np.abs(strength) / np.sqrt(min(train.n - train.dof, train.dof or train.n))
    signal = (fitted[m:] * U).sum(axis=1)
    doubt = np.divide(error, signal, out=np.ones(len(U)), where=signal > error) ** 2
    whole = trace(test.C) - trace(gamma) - float(doubt @ (held[m:] * U).sum(axis=1))
    fitted, held = (matrix[:m] - (matrix[:m] @ U.T * (1 - np.sqrt(1 - doubt))) @ U for matrix in (fitted, held))
    split = Split(train, held_C[:m] @ Q.T, held_noise[:m] @ Q.T, test.dof, (fitted, held), whole)
    found.splits.append(split.diagonalised())
    found.most = most
    return test.dof or test.n


def _less(gamma: np.ndarray, excess: np.ndarray) -> np.ndarray:
    return add(gamma, -excess) if excess.any() else gamma


def _excess(known: np.ndarray, views: Views) -> np.ndarray:
    """A known Γ may give only the nuisance's shape, at any scale. What is left without this is at most C."""
    if not known.any() or not linalg.lapack.dpotrf(add(views.C, -known))[1]:
        return np.zeros(len(known))
    root = solve.inverse_root(views.C, views.precision)
    shares, V = linalg.eigh(sandwich(root.T, known), driver="evd")
    return add(known, -sandwich(views.C @ root @ V, np.minimum(shares, 1)))
