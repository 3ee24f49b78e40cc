"""Adjust a calibration's bias, or its bias and slope, from a few new samples and without the old ones.

Each new sample is predicted by the adjustment that the others give. A bolder adjustment is taken only if it clearly
beats the gentler one there, so chance alone seldom moves a sound calibration.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from twoviews.calibration.figures import figures
from twoviews.calibration.model import Calibration, Predictor
from twoviews.calibration.outliers import UNLIKE
from twoviews.calibration.suspects import GROSS, Suspect
from twoviews.calibration.uncertainty import Estimates, t_multiple
from twoviews.calibration.validation import line_through
from twoviews.core.errors import InputError

NONE, BIAS, SLOPE = "none", "bias", "bias and slope"
FEWEST = 3  # samples
FEWEST_FOR_SLOPE = 6
SPAN_FOR_SLOPE = 1 / 3  # of the calibrated range. A slope from less would be carried too far
UNMENDED = 2  # times the calibration's error, beyond which the intervals follow the new samples in any case
RISK = 0.01  # of leaving out a sound reference value
CLEARLY = 4  # Akaike's criterion, n log(mean square), falls by this much: twice the price of a free parameter


@dataclass(frozen=True)
class Adjustment:
    """The new prediction is offset + slope × the old one."""

    kind: str
    offset: float
    slope: float
    held_out: np.ndarray  # each row's new prediction, without its item

    @classmethod
    def best(cls, predicted: np.ndarray, y: np.ndarray, item: np.ndarray, calibrated_span: float) -> Self:
        """`item` holds codes from 0. Each item counts once, with the mean of its rows."""
        means = pd.DataFrame({"predicted": predicted, "y": y}).groupby(item).mean()
        old, given = means["predicted"].to_numpy(), means["y"].to_numpy()
        n = len(given)
        spread_out = len(np.unique(old)) > 2 and min(np.ptp(old), np.ptp(given)) >= SPAN_FOR_SLOPE * calibrated_span
        kinds = [NONE, BIAS, SLOPE] if n >= FEWEST_FOR_SLOPE and spread_out else [NONE, BIAS]

        chosen, least = cls(NONE, 0.0, 1.0, predicted), np.mean((old - given) ** 2)
        for kind in kinds[1:]:
            slopes, offsets = np.array([_line(kind, np.delete(old, i), np.delete(given, i)) for i in range(n)]).T
            loss = np.mean((offsets + slopes * old - given) ** 2)
            slope, offset = _line(kind, old, given)
            if slope > 0 and loss < least * np.exp(-CLEARLY / n):
                chosen, least = cls(kind, offset, slope, offsets[item] + slopes[item] * predicted), loss
        return chosen


@dataclass(frozen=True)
class Update:
    model: Calibration
    targets: dict[str, dict[str, Any]]  # what was done to each, with its figures before and after
    held_out: dict[str, np.ndarray]  # each row's new prediction without its item, and NaN if it has no reference
    suspects: list[Suspect]  # the rows whose reference values were left out


def updated(model: Calibration, X: np.ndarray, references: dict[str, np.ndarray], item: np.ndarray) -> Update:
    """The calibration for the instrument that measured X. If no target gains, it stays as it is.

    `references` has values for some of the quantities, with NaN where a row has none.
    """
    if not references:
        raise InputError("Only a quantity has a bias and a slope. For classes, calibrate again with the new rows.")
    predictors, targets, held_out, suspects = [], {}, {}, []
    for old, raw in zip(model.predictors, model.unadjusted(X), strict=True):
        if old.name not in references:
            predictors.append(old)
            continue
        before, given = old.adjusted(raw), references[old.name]
        mistaken = _are_mistaken(old, before, given, item)
        for row in np.flatnonzero(mistaken).tolist():
            reason = f"given as {given[row]:.4g} but predicted as {before.scores[row, 0]:.4g}"
            suspects.append(Suspect(row, reason, True, old.name))
        known = ~np.isnan(given) & ~mistaken
        y, codes = given[known], pd.factorize(item[known])[0]
        if (n_items := len(np.unique(codes))) < FEWEST:
            raise InputError(f"Only {n_items} samples have a value of {old.name}. An update needs at least {FEWEST}.")
        adjustment = Adjustment.best(old.offset + old.slope * raw.scores[known, 0], y, codes, old.highest - old.lowest)
        predicted = np.maximum(adjustment.held_out, old.floor)
        held_out[old.name] = np.full(len(X), np.nan)
        held_out[old.name][known] = predicted
        targets[old.name] = {
            "items": n_items,
            **figures(y[:, None], predicted[:, None], False),
            "before": figures(y[:, None], before.scores[known], False),
            "expected": old.errors.max(),
            "adjustment": adjustment.kind,
            "offset": adjustment.offset,
            "slope": adjustment.slope,
        }
        unchanged = adjustment.kind == NONE and targets[old.name]["rmsep"] <= UNMENDED * old.errors.max()
        new = old if unchanged else _adjusted(old, adjustment, raw[known], X[known], y, codes)
        predictors.append(new)
        span = new.span if new.span is not None else [new.lowest, new.highest]
        targets[old.name] |= {"range": [new.lowest, new.highest], "span": list(span)}

    if any(new is not old for new, old in zip(predictors, model.predictors, strict=True)):
        # One batch takes the place of the old ones, whose rows the adjustment does not fit.
        predictors = [
            replace(each, uncertainty=each.uncertainty.for_one_batch(), errors=np.full(2, each.errors.max()))
            for each in predictors
        ]
        model = replace(model, predictors=predictors, outliers=model.outliers.moved_to(X), batches=["all"])
    return Update(model, targets, held_out, suspects)


def are_broken(model: Calibration, X: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """The mask of new rows that have a spike or another named fault, beside the rest of them."""
    outliers = model.outliers.moved_to(X)
    batch = np.zeros(len(X), int)
    faults = outliers.faults(X, missing, batch, outliers.distances(X, batch))
    return (faults != "") & (faults != UNLIKE)


def _are_mistaken(old: Predictor, estimates: Estimates, y: np.ndarray, item: np.ndarray) -> np.ndarray:
    """The mask of rows whose reference value no adjustment that fits the other items can explain.

    The worst items are set aside in turn, up to a quarter, so that one mistake does not hide another (Rosner 1983).
    """
    error = old.uncertainty.scale(estimates) * old.uncertainty.multiples.min() / 2
    rows = pd.DataFrame({"predicted": estimates.scores[:, 0], "y": y, "error": error})
    items = rows.groupby(item).mean().dropna()
    set_aside, n_mistaken = [], 0
    for _ in range(len(items) // (FEWEST + 1)):
        surprises = _surprises(*items.to_numpy().T)
        set_aside.append(items.index[surprises.argmax()])
        items = items.drop(set_aside[-1])
        if surprises.max() > 1:
            n_mistaken = len(set_aside)
    return np.isin(item, set_aside[:n_mistaken]) & ~np.isnan(y)


def _surprises(predicted: np.ndarray, y: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Each item's studentised residual from the adjustment that the others give, in units of its limit.

    `error` is each one's standard error by the calibration. The others may show a larger one, but never a smaller.
    """
    n = len(y)
    has_slope = n >= FEWEST_FOR_SLOPE and len(np.unique(predicted)) > 2
    terms = np.column_stack([np.ones(n), predicted] if has_slope else [np.ones(n)])
    basis = np.linalg.qr(terms / error[:, None])[0]
    residuals = (y - predicted) / error
    residuals -= basis @ (basis.T @ residuals)
    own_squares = residuals**2 / np.maximum(1 - (basis**2).sum(axis=1), 1e-12)
    degrees_of_freedom = n - 1 - terms.shape[1]
    others_variance = np.maximum((residuals @ residuals - own_squares) / degrees_of_freedom, 1)
    return np.sqrt(own_squares / others_variance) / max(stdtrit(degrees_of_freedom, 1 - RISK / (2 * n)), GROSS)


def _span(predicted: np.ndarray, item: np.ndarray) -> np.ndarray:
    """The predictions between which a slope that these samples missed costs less than their own error.

    The standard error of a slope is that error over the root of the samples' sum of squares.
    """
    means = pd.Series(predicted).groupby(item).mean().to_numpy()
    reach = np.linalg.norm(means - means.mean())
    return np.array([min(means.mean() - reach, predicted.min()), max(means.mean() + reach, predicted.max())])


def _adjusted(
    old: Predictor, adjustment: Adjustment, raw: Estimates, X: np.ndarray, y: np.ndarray, item: np.ndarray
) -> Predictor:
    """With its intervals from the held-out new samples, and with its linear model adjusted by them too."""
    new = replace(old, offset=adjustment.offset + adjustment.slope * old.offset, slope=adjustment.slope * old.slope)
    estimates = new.adjusted(raw)
    errors = adjustment.held_out - y
    multiple = float(t_multiple(np.mean((errors / old.uncertainty.scale(estimates)) ** 2), int(item.max())))
    rmsep = max(float(np.sqrt(np.mean(errors**2))), old.errors.min())

    own = Adjustment.best(old.linear.scores(X)[:, 0], y, item, old.highest - old.lowest)
    linear = replace(
        old.linear,
        coefficients=own.slope * old.linear.coefficients,
        intercept=own.offset + own.slope * old.linear.intercept,
        held_out=figures(y[:, None], own.held_out[:, None], False),
    )
    n_parameters = [NONE, BIAS, SLOPE].index(adjustment.kind)
    widening = max(adjustment.slope, 1) * np.sqrt(1 + n_parameters / (item.max() + 1))
    uncertainty = old.uncertainty.recalibrated(estimates, multiple, widening)
    new = replace(new, span=_span(estimates.scores[:, 0], item))
    return replace(new, uncertainty=uncertainty, linear=linear, errors=np.full(2, rmsep), items=int(item.max()) + 1)


def _line(kind: str, predicted: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The slope and the offset."""
    return line_through(predicted, y) if kind == SLOPE else (1.0, float(np.mean(y - predicted)))
