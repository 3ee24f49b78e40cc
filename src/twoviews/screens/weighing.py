"""How much each source of nuisance counts, as held-out replicates choose it.

The search starts from the replicates alone, with a little of the controls. It changes one setting at a time, and keeps
a change only if it raises the mean average precision by more than its standard error over items. So a source that does
not help is dropped. One that the replicates do not span cannot be judged by them, and counts in full. That
holds for plates in sets that share no treatment, which are levelled as far as their controls measure them reliably.
Levelling adds the controls' own noise, so it is left out where whitening alone hides the sets from held-out controls.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import linalg
from sklearn.utils.extmath import randomized_svd

from twoviews.linear.solve import top
from twoviews.screens.experiment import CONTROLS, PLATES, REPLICATES, Experiment
from twoviews.screens.precision import average_precision, likeness_within_sets
from twoviews.screens.whitening import whitened

FOLDS = 3
WEIGHTS, SHARES = (0.0, 0.3, 1.0, 3.0), (0.0, 0.5, 1.0)
SHRINKAGES = (0.5, 0.02, 1e-3, 1e-5)
ALIKE = 0.75  # standard deviations, by which controls may be more alike for sharing a set of plates
AXES, FEATURES = 200, 600  # on which a few coordinates are tried, and on which all features are


@dataclass(frozen=True)
class Weights:
    sources: tuple[tuple[str, float], ...] | None  # None stands for the sources as an estimator adds them up
    levelling: float = 0.0  # the share of each plate's controls that comes off first
    shrinkage: float = SHRINKAGES[0]

    def gamma(self, levelled: Experiment, rows: np.ndarray, without: str = "") -> np.ndarray:
        """The weighted sum, from the rows of this mask."""
        total = np.zeros((levelled.X.shape[1],) * 2)
        for source, weight in self.sources or ():
            if weight and source != without:
                total += weight * levelled.gamma(source, rows)
        return total

    def changed(self, source: str, weight: float) -> "Weights":
        return replace(self, sources=tuple((dict(self.sources or ()) | {source: weight}).items()))


AS_GIVEN = Weights(None)


def weigh(
    experiment: Experiment, k: int | None, seed: int, can_level: bool = False, axes: int | None = None
) -> Weights:
    """The weights for k coordinates, or with None for all whitened features, of which the leading `axes` may be kept.

    For k, it is `AS_GIVEN` unless others do better.
    """
    best = Weights(tuple((source, 1.0) for source in experiment.sources))
    if can_level and PLATES in experiment.sources:
        best = replace(best, levelling=0.5)  # a few controls measure their plate with error
    if not experiment.can_judge:
        return best if k is None else AS_GIVEN
    trial = Trial(experiment, k, seed)
    judged = [source for source in experiment.sources if source != REPLICATES and experiment.is_spanned(source)]
    for source in judged:
        best = best.changed(source, WEIGHTS[1] if source == CONTROLS else 0.0)
    if PLATES in judged:
        best = replace(best, levelling=0.0)
    elif best.levelling:
        best = replace(best, levelling=_reliability(experiment))

    best = trial.best(best, (replace(best, shrinkage=value) for value in SHRINKAGES))
    if can_level and PLATES in judged:
        best = trial.best(best, (replace(best, levelling=share) for share in SHARES))
    for source in judged:
        best = trial.best(best, (best.changed(source, weight) for weight in WEIGHTS))
    if axes and best.levelling and PLATES not in judged:
        return _unlevelled_if_safe(best, Trial(experiment, None, seed, axes))
    if k is None:
        return best
    plain = max((replace(AS_GIVEN, shrinkage=value) for value in SHRINKAGES), key=lambda each: trial(each).mean())
    return best if trial.best(plain, [best]) is best else AS_GIVEN


def _unlevelled_if_safe(weights: Weights, trial: "Trial") -> Weights:
    """Weights that only whiten the plates, unless controls then resemble their set or levelling does better.

    Whitening shrinks the sets' offsets and never cancels them, but it can push them out of a few leading axes.
    """
    unlevelled = replace(weights, levelling=0.0, shrinkage=SHRINKAGES[0])
    return trial.best(unlevelled, [weights]) if trial.likeness_within_sets(unlevelled) < ALIKE else weights


def _reliability(experiment: Experiment) -> float:
    """The share of the spread between the plates' mean controls that is not those means' own error, in tenths.

    It is measured after whitening by the replicates, since that is how much of the spread the embedding would show.
    """
    gamma = experiment.gamma(REPLICATES, np.ones(len(experiment.X), bool))
    C = np.atleast_2d(np.cov(experiment.X.T))
    controls = pd.DataFrame(whitened(experiment.X[experiment.control], gamma, C, SHRINKAGES[0]))
    plates = controls.groupby(experiment.batch[experiment.control])
    error, spread = (plates.sem() ** 2).mean().sum(), plates.mean().var().sum()
    return round(float(1 - error / spread), 1) if spread > error else 0.0


class Trial:
    """Each item's average precision, in an embedding that was fitted on the other folds."""

    def __init__(self, experiment: Experiment, k: int | None, seed: int, axes: int | None = None) -> None:
        X = experiment.X - experiment.X.mean(axis=0)
        self.unit = float(X.var(axis=0).mean())
        if k is None:
            X = X[:, np.unique(np.linspace(0, X.shape[1] - 1, FEATURES).astype(int))]
        elif min(X.shape) > max(AXES, 2 * k):
            X = X @ randomized_svd(X, max(AXES, 2 * k), n_iter=2, random_state=seed)[2].T
        elif X.shape[1] > len(X):
            X = X @ np.linalg.svd(X, full_matrices=False)[2].T
        self.k, self.axes, self.fold = k, axes, experiment.folds(FOLDS, seed)
        self._levelled = cache(experiment.on(X).levelled)
        self._matrix = cache(self._measure)
        self._scores: dict[Weights, pd.Series] = {}
        self._likeness: dict[Weights, float] = {}

    def __call__(self, weights: Weights) -> pd.Series:
        if weights not in self._scores:
            experiment = self._levelled(weights.levelling)
            folds = [(self._embedded(weights, fold), experiment, self.fold == fold) for fold in range(FOLDS)]
            self._scores[weights] = pd.concat([average_precision(*fold) for fold in folds])
            self._likeness[weights] = float(np.mean([likeness_within_sets(*fold) for fold in folds]))
        return self._scores[weights]

    def likeness_within_sets(self, weights: Weights) -> float:
        """That of the held-out controls."""
        self(weights)
        return self._likeness[weights]

    def best(self, current: Weights, candidates: Iterable[Weights]) -> Weights:
        """The best candidate if it clearly beats `current`, and otherwise that."""
        leader = max(candidates, key=lambda candidate: self(candidate).mean())
        gain = self(leader) - self(current)
        return leader if gain.mean() > gain.sem() else current

    def _embedded(self, weights: Weights, fold: int) -> np.ndarray:
        """All rows, by the map that was fitted without this fold."""
        experiment = self._levelled(weights.levelling)
        sources = (("as given", 1.0),) if weights.sources is None else weights.sources
        gamma = np.sum([weight * self._matrix(source, weights.levelling, fold) for source, weight in sources], axis=0)
        C = self._matrix("total", weights.levelling, fold)
        if self.k is not None:
            sigma = gamma + weights.shrinkage * self.unit * np.eye(len(C))
            return experiment.X @ linalg.eigh(C, sigma, subset_by_index=[max(len(C) - self.k, 0), len(C) - 1])[1]
        Z = whitened(experiment.X, gamma, C, weights.shrinkage)
        if self.axes is None or self.axes >= len(C):
            return Z
        return Z @ top(np.cov(Z[self.fold != fold].T), self.axes)[1].T

    def _measure(self, source: str, levelling: float, fold: int) -> np.ndarray:
        experiment, training = self._levelled(levelling), self.fold != fold
        if source == "total":
            return np.atleast_2d(np.cov(experiment.X[training].T))
        return experiment.gamma_as_given(training) if source == "as given" else experiment.gamma(source, training)
