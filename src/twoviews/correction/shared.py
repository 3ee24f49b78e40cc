"""Step 3: the features together, without the noise that they share in one injection.

At full rank the reconstruction is the linear estimate of a row without its nuisance: x − Γ (F + Γ)⁻¹ x. Γ = EᵀE is
the covariance within QCs and replicates after step 1, in units of each feature's noise. F stands for the biology: it
has the eigenvectors of the study rows' covariance, and the eigenvalues λ + c·s for each of its eigenvalues s.
So a direction in which the study rows vary much more than the QCs is left alone. Where all of Γ would take too much
of a real effect with it, only its clear factors are used.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from twoviews.correction.arrays import (
    blocks,
    discoveries,
    f_test,
    filled,
    mean_of,
    ratio,
    spaced,
    squares,
    whitener,
    within,
)
from twoviews.correction.modules import blind_to_modules, principal
from twoviews.design import Design
from twoviews.design.coding import codes

SHRINKAGE, _BIOLOGY = 0.4, 0.3  # λ and c
_ALIGNMENTS = (1.0, 1 / 2), (1 / 4, 1 / 16)  # α², which multiplies Γ
_WORTH_IT = 0.97  # of the noise, that is left
_MOST_LOST = 0.06, 0.15  # the mean share of an effect in one feature that may go with the noise, into other features
_LARGE_STUDY = 1200  # rows, beyond which that share falls as a test's standard error does
_MOST_STUDY_ROWS = 2500
_MOST_ROWS, _MOST_DIRECTIONS, _ENOUGH_QCS, FEWEST_REPEATS = 400, 128, 15, 5


@dataclass
class SharedNoise:
    """A centred row x loses (x @ readers) @ writers."""

    readers: np.ndarray
    writers: np.ndarray
    alignment: float


def clear_effects(Y: np.ndarray, design: Design) -> np.ndarray:
    """The protected columns' effects, columns × features, where they are significant, and 0 elsewhere.

    These are set aside, so that they are neither shrunk nor spread to other features. To set aside a chance
    difference too, while the noise around it falls, would turn it into a false hit.
    """
    rows = design.study
    columns = design.protected_columns[rows] - design.protected_columns[rows].mean(axis=0)
    R = whitener(columns)
    effects, p = np.zeros((columns.shape[1], Y.shape[1])), np.ones(Y.shape[1])
    for part in blocks(Y.shape[1], len(Y)) if R.size else ():
        deviations, freedom = within(Y[rows, part], np.zeros(rows.sum(), int))
        along = R.T @ (columns.T @ deviations)
        effects[:, part] = R @ along * rows.sum() / (freedom + 1)
        p[part] = f_test(squares(along), R.shape[1], squares(deviations) - squares(along), rows.sum() - 1 - R.shape[1])
    return effects * discoveries(p, 0.05)


def remove_shared_noise(Y: np.ndarray, design: Design, known: SharedNoise | None = None) -> SharedNoise | None:
    """In place. Learns the noise from QCs and replicates, unless it is `known`; None if that would gain nothing."""
    rows, item = _references(design)
    if known is None and len(rows) - len(np.unique(item)) < FEWEST_REPEATS:
        return None
    effects, centre = clear_effects(Y, design), np.nan_to_num(mean_of(Y, design.study))
    columns = design.protected_columns - design.protected_columns[design.study].mean(axis=0)
    columns *= design.study[:, None]

    def centred(part: slice) -> np.ndarray:
        Z = Y[:, part] - centre[part]
        return filled(Z - columns @ effects[:, part] if effects.any() else Z)[0]

    if known is not None:
        _subtract(Y, centred, known)
        return known

    deviations, freedom = within(Y[rows] - columns[rows] @ effects, item)
    noise = np.sqrt(ratio(squares(deviations), freedom)) * (freedom >= FEWEST_REPEATS - 2)
    # The protected effects stay in F: they are biology, also in the rows whose group is not known.
    some = np.flatnonzero(design.study)[spaced(design.study.sum(), _MOST_STUDY_ROWS)]
    study = filled((Y[some] - centre).astype(np.float32))[0]
    spread = np.sqrt(squares(study) / len(study))
    noise = np.where((noise > 1e-6 * spread) & (spread > 0), noise, 0)  # other features take no part
    if np.count_nonzero(noise) < 2:
        return None
    study *= ratio(1, noise)
    biology = _Biology(study)
    # The more the biology exceeds the noise, the better a real effect stands out in F, which then shields it.
    most_lost = np.clip(0.02 * np.median(ratio(spread, noise)[noise > 0] ** 2), *_MOST_LOST)
    scaled, most_lost = ratio(deviations, noise), most_lost * min(1, _LARGE_STUDY / design.study.sum()) ** 0.5
    if (choice := _choose(scaled, item, biology, noise > 0, most_lost)) is None:
        return None
    chosen, alignment = choice
    readers = chosen.readers(alignment)
    # The rows that taught the filter would come out too clean. Each gets what the others would have made of it.
    too_clean = (chosen.left_out(alignment) - scaled + scaled @ readers @ chosen.E) * noise
    readers = blind_to_modules(readers, chosen.E, study)
    shared = SharedNoise(ratio(readers, noise[:, None]), chosen.E * noise, alignment)
    _subtract(Y, centred, shared)
    Y[rows] += too_clean
    return shared


def _subtract(Y: np.ndarray, centred: Callable[[slice], np.ndarray], shared: SharedNoise) -> None:
    parts = list(blocks(Y.shape[1], len(Y) // 8 + 1))
    readers, writers = shared.readers.astype(np.float32), shared.writers.astype(np.float32)
    scores = sum(centred(part).astype(np.float32) @ readers[part] for part in parts)
    for part in parts:
        Y[:, part] -= (writers[:, part].T @ np.transpose(scores)).T


def _references(design: Design) -> tuple[np.ndarray, np.ndarray]:
    """The rows that measure the same material, and their item, with the QCs as one. A few hundred are enough.

    Replicates may differ in their biology too, so they serve only where the QCs are few.
    """
    item, rng = design.material, np.random.default_rng(0)
    qcs = rng.permutation(np.flatnonzero(design.qc))
    repeats = np.flatnonzero((design.repeats >= 0) & (len(qcs) < _ENOUGH_QCS))
    repeats = repeats[np.argsort(rng.permutation(item.max() + 1)[item[repeats]], kind="stable")]
    rows = np.r_[qcs, repeats][:_MOST_ROWS]
    rows = rows[np.bincount(item[rows])[item[rows]] > 1]
    return rows, codes(item[rows])


class _Biology:
    """The study rows' covariance as V diag(s) Vᵀ + diag(rest), with as many directions as the rows can show."""

    def __init__(self, Z: np.ndarray) -> None:
        n, d = Z.shape
        rank = min(_MOST_DIRECTIONS, d, max(n // 8, 1))
        self.s, self.V = principal(Z, rank)
        self.rest = (squares(Z) / n - self.V**2 @ self.s).clip(0) / (1 - rank / (n + 1))

    def solve(self, right: np.ndarray) -> np.ndarray:
        """F⁻¹ right, by Woodbury's identity."""
        diagonal = (SHRINKAGE + _BIOLOGY * self.rest)[:, None]
        B = self.V * np.sqrt(_BIOLOGY * self.s)
        inner = np.eye(len(self.s)) + B.T @ (B / diagonal)
        return (right - B @ np.linalg.solve(inner, B.T @ (right / diagonal))) / diagonal


class _Filter:
    """α²Γ (F + α²Γ)⁻¹ for any α, from one decomposition of the kernel E F⁻¹ Eᵀ."""

    def __init__(self, deviations: np.ndarray, item: np.ndarray, biology: _Biology, factors: np.ndarray | None) -> None:
        """With `factors`, Γ keeps only those combinations of the rows."""
        self.deviations, self.own_share, self.factors = deviations, 1 / np.bincount(item)[item], factors
        self.freedom = len(item) - item.max() - 1
        self.E = (deviations if factors is None else factors.T @ deviations) / np.sqrt(self.freedom)
        solved = biology.solve(self.E.T)
        strength, self.U = np.linalg.eigh(self.E @ solved)
        self.strength, self.rotated = strength.clip(0), solved @ self.U

    def readers(self, alignment: float) -> np.ndarray:
        return self.rotated / (1 / alignment + self.strength) @ self.U.T

    def left_out(self, alignment: float) -> np.ndarray:
        """The deviations, each filtered without its own row, as in kernel ridge regression with free item means."""
        if self.factors is not None:  # a regression on k columns errs by (m + k)/(m − k) more on new rows
            inflation = np.sqrt((self.freedom + len(self.E)) / (self.freedom - len(self.E)))
            return (self.deviations - self.deviations @ self.readers(alignment) @ self.E) * inflation
        stays = self.U / (1 + alignment * self.strength) @ self.U.T
        inflation = (1 - self.own_share) / np.maximum(stays.diagonal() - self.own_share, 1e-12)
        return stays @ self.deviations * inflation[:, None]


def _choose(
    deviations: np.ndarray, item: np.ndarray, biology: _Biology, used: np.ndarray, most_lost: float
) -> tuple[_Filter, float] | None:
    """The first filter on the ladder that loses little of an effect, and does better than none.

    The measure is the noise of left-out rows over what stays of an effect in one feature: shrinking gains nothing.
    """
    factors = _clear_factors(deviations[:, used], len(item) - item.max() - 1)
    whole = _Filter(deviations, item, biology, None)
    clear = [_Filter(deviations, item, biology, factors)] if factors.size else []
    for alignments in _ALIGNMENTS:
        for each, alignment in product([whole, *clear], alignments):
            own = np.einsum("dk,kd->d", each.readers(alignment), each.E)[used]
            stays = squares(each.left_out(alignment))[used] / squares(deviations)[used]
            if own.mean() <= most_lost and np.log(stays / (1 - own).clip(0.01) ** 2).mean() / 2 < np.log(_WORTH_IT):
                return each, alignment
    return None


def _clear_factors(deviations: np.ndarray, freedom: int) -> np.ndarray:
    """The combinations of rows whose variance lies above the Marchenko–Pastur edge of what the others leave."""
    variances, factors = (each[..., ::-1] for each in np.linalg.eigh(deviations @ deviations.T))
    k = np.arange(min(freedom, deviations.shape[1]) // 3 + 1)
    m, d = freedom - k, deviations.shape[1] - k
    edge = np.cumsum(variances[::-1])[::-1][k] * (m**-0.5 + d**-0.5) ** 2
    return factors[:, : np.argmin((variances[k] > 1.1 * edge) & (k < k[-1]))]
