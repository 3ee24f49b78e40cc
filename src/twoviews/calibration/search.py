"""Try every pretreatment, kernel, α, λ and transform of the target, and keep the models that predict best."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from twoviews.calibration import pls
from twoviews.calibration.candidates import Candidate
from twoviews.calibration.holdout import Holdout, Predictions
from twoviews.calibration.kernels import Kernel, Space
from twoviews.calibration.pool import Pool, weigh
from twoviews.calibration.rows import Rows
from twoviews.calibration.stack import OTHER, REPLICATE, RIDGES, Fit, Strength
from twoviews.core.progress import progress

COSTLY = 1500  # dimensions, beyond which a decomposition takes seconds, and only α = 1 is tried


@dataclass(frozen=True, eq=False)
class Setting:
    """What one decomposition serves, for every ridge and transform."""

    kernel: Kernel
    strength: Strength


@dataclass(frozen=True)
class Model:
    setting: Setting
    ridge: float
    rooted: bool  # whether it is fitted to the square root of the target
    coefficients: np.ndarray  # the kernel's terms × columns
    intercept: np.ndarray


@dataclass(frozen=True)
class Leader:
    """The fit that holds the best model, whose leverage stands for that of the average."""

    loss: float
    setting: Setting
    fit: Fit
    ridge: float
    leverage: np.ndarray  # of the held-out rows


class Search:
    """For one target: `y` is rows × columns, the same for all rows of an item, and NaN where it has no value."""

    leader: Leader

    def __init__(self, rows: Rows, y: np.ndarray) -> None:
        self.rows = rows
        self.y = y
        self.nonnegative = y.shape[1] == 1 and bool(np.nanmin(y) >= 0)
        self.fitted = np.hstack([y, np.sqrt(y)]) if self.nonnegative else y
        self.holdout = Holdout(rows, y, self.fitted)
        self.ours = Pool(self.holdout)
        self.linear: dict[str, Pool] = {}  # the models that can be exported, by what they are linear in
        self.pls = Pool(self.holdout, least_weight=1)

    def add(self, space: Space, candidate: Candidate) -> None:
        """Try the settings of one space."""
        for strength in self._strengths(space, candidate):
            predictions = self.holdout.predictions(space, strength)
            setting = Setting(space.kernel, strength)
            models = self._models(setting, predictions.fit)
            values = [self._untransformed(each) for each in predictions.values]
            losses = self.holdout.losses(values)
            if candidate.averaged:
                self.ours.add(models, losses, values[0])
                self._follow_leader(setting, predictions, losses[:, 0])
            if candidate.linear_in and not space.kernel.curvature:
                plain = slice(len(RIDGES))  # the models of y itself
                pool = self.linear.setdefault(candidate.linear_in, Pool(self.holdout))
                pool.add(models[plain], losses[plain], values[0][:, plain])

    def add_pls(self, space: Space) -> None:
        paths = pls.held_out(space, self.y, self.holdout.fold, self.holdout.parts)
        if (n_classes := self.y.shape[1]) > 1:  # squared errors would choose too few components to classify
            paths = [np.eye(n_classes)[path.argmax(axis=2)] for path in paths]
        n_components = list(range(1, paths[0].shape[1] + 1))
        self.pls.add(n_components, self.holdout.losses(paths), paths[0])

    def leading_loss(self, y: np.ndarray) -> float:
        """The least held-out loss of the leading setting alone, if it is fitted to these other values."""
        trial = Search(self.rows, y)
        setting = self.leader.setting
        values = trial.holdout.predictions(self.leader.fit.space, setting.strength).values[0]
        return float(trial.holdout.errors[0].loss(trial._untransformed(values)).min())

    def by_setting(self) -> dict[Setting, list[tuple[Model, float]]]:
        """The models of the average with their weights, under their settings. The heaviest setting comes first."""
        grouped: dict[Setting, list[tuple[Model, float]]] = {}
        for model, weight in self.ours.members():
            grouped.setdefault(model.setting, []).append((model, weight))
        return dict(sorted(grouped.items(), key=lambda entry: -sum(weight for _, weight in entry[1])))

    def _strengths(self, space: Space, candidate: Candidate) -> list[Strength]:
        """Each α, with each share of it for the other sources.

        Batch means and the like may hold signal too, so they are also tried at a tenth, if every batch can judge that.
        """
        kinds = self.holdout.kinds
        cheap = not space.kernel.curvature and min(space.points.shape) <= COSTLY
        alphas = [0.5, 2.0] if REPLICATE in kinds and cheap else [1.0]
        shares = [1.0, 0.1] if OTHER in kinds and self.holdout.errors[0].items.all() else [1.0]
        return [Strength(alpha, share, candidate.gain) for alpha, share in product(alphas, shares)]

    def _models(self, setting: Setting, fit: Fit) -> list[Model]:
        """Every ridge for y, and then every ridge for its square root."""
        coefficients = fit.coefficients()
        transforms = [(False, slice(0, 1)), (True, slice(1, 2))] if self.nonnegative else [(False, slice(None))]
        return [
            Model(setting, ridge, rooted, coefficients[:, i, columns], fit.stack.y_mean[columns])
            for rooted, columns in transforms
            for i, ridge in enumerate(RIDGES)
        ]

    def _untransformed(self, values: np.ndarray) -> np.ndarray:
        """From rows × ridges × fitted columns to rows × models × the target's columns."""
        if not self.nonnegative:
            return values
        return np.concatenate([values[:, :, :1], squared(values[:, :, 1:])], axis=1)

    def _follow_leader(self, setting: Setting, predictions: Predictions, losses: np.ndarray) -> None:
        if hasattr(self, "leader") and self.leader.loss <= losses.min():
            return
        weights = weigh(losses, self.holdout.errors[0].effective_count)
        middle = round(weights @ np.resize(np.arange(len(RIDGES)), len(weights)))
        leverage = predictions.leverage[:, middle].copy()
        self.leader = Leader(losses.min(), setting, predictions.fit, RIDGES[middle], leverage)


def squared(roots: np.ndarray) -> np.ndarray:
    """Predictions of a target, from those of its square root."""
    return np.maximum(roots, 0) ** 2


def search(rows: Rows, candidates: Sequence[Candidate], targets: Sequence[np.ndarray]) -> list[Search]:
    """A finished search for each target. The candidates' pretreatments are fitted already."""
    searches = [Search(rows, y) for y in targets]
    with progress("Calibrating", len(candidates)) as advance:
        for position, candidate in enumerate(candidates):
            pretreated = candidate.pretreatment.transform_chunk(rows.with_views)
            for number, kernel in enumerate(candidate.kernels(position, pretreated)):
                space = Space(kernel, pretreated, rows.landmarks, rows.spectra)
                for each in searches:
                    each.add(space, candidate)
                    if number == 0 and candidate.averaged:
                        each.add_pls(space)
                del space  # before the next is made, as each is as large as the table
            advance(1)
    return searches
