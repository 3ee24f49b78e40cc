"""Predictions from spectra: their error, their intervals, and how often they are wrong without a flag.

A method is `fit(X, y, axis, item) -> predict`, and `predict(rows)` gives the value, low, high and flag of each row. A
row's answer must not depend on the other rows.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

import twoviews as tv
from protocols import data_path
from protocols.transfer import folds, pretreated

MOST_COMPONENTS = 50
MISS_PENALTY = 2 / 0.05  # in Gneiting and Raftery's score of a 95% interval
FLAGGED_ROWS = 40  # flags are scored on at most this many rows, evenly spaced


@dataclass
class Task:
    X: np.ndarray  # the spectra to fit on
    y: np.ndarray
    item: np.ndarray | None  # rows of one item are replicates
    new: np.ndarray  # the spectra to predict
    truth: np.ndarray
    axis: np.ndarray


def task(table, target, train=None, test=None, item=None):
    """`train` and `test` mark rows, and follow the column `split` by default. Rows without the target are left out."""
    if train is None:
        train, test = table["split"] == "train", table["split"] == "test"
    known = table[target].notna()
    train, test = table[train & known], table[test & known]
    axis = [column for column in table if column[0].isdigit()]
    return Task(
        X=train[axis].to_numpy(),
        y=train[target].to_numpy(),
        item=train[item].to_numpy(str) if item else None,
        new=test[axis].to_numpy(),
        truth=test[target].to_numpy(),
        axis=np.array(axis, float),
    )


def read(name):
    return pd.read_csv(data_path(f"spectra/{name}.csv.gz"))


def tasks():
    soil, mixtures, tablets = read("nirsoil"), read("wulfert"), read("escitalopram")
    cool = (mixtures["split"] == "train") & (mixtures["temperature"] <= 40)
    hot = (mixtures["split"] == "test") & (mixtures["temperature"] >= 60)
    new_scale = tablets["scale"] == "scale1"
    return {
        "tecator": task(read("tecator"), "fat"),
        **{f"soil {target}": task(soil, target) for target in ("Nt", "Ciso", "CEC")},
        "cassava": task(read("cassava"), "tbc"),
        "challenge": task(read("challenge2021"), "y"),
        "gasoline": task(read("gasoline"), "octane"),
        "ethanol": task(mixtures, "ethanol", item="sample"),
        "ethanol, hot": task(mixtures, "ethanol", cool, hot, item="sample"),
        "tablets, new scale": task(tablets, "active", ~new_scale, new_scale),
    }


def unseen_tasks():
    forages = pd.read_csv(data_path("unseen/forages.csv.gz"))
    return {f"forages {target}": task(forages, target) for target in ("dm", "ndf")}


def score(method, task, alone=False):
    """The scores of `_judge` on the test rows, and some of them under three kinds of trouble.

    The spectra are `shifted` along the axis by 0.05 to 0.3 of a point, or have a `gain` of 10%. For `beyond`, the
    method is fitted on the lowest 70% of the training values, and predicts the highest 15%. `alone` asks for each row's
    flag in a call of its own, for a method whose flags depend on the other rows.
    """
    predict = method(task.X, task.y, task.axis, task.item)
    shifted = _judge(predict, _shifted(task.new), task.truth, alone)
    gained = _judge(predict, 1.1 * task.new, task.truth, alone)

    low, high = task.y <= np.quantile(task.y, 0.7), task.y > np.quantile(task.y, 0.85)
    extrapolate = method(task.X[low], task.y[low], task.axis, None if task.item is None else task.item[low])
    beyond = _judge(extrapolate, task.X[high], task.y[high], alone)
    return _judge(predict, task.new, task.truth, alone) | {
        "rmsep_shifted": shifted["rmsep"],
        "rmsep_beyond": beyond["rmsep"],
        "silent_shifted": shifted["silent"],
        "silent_gain": gained["silent"],
        "silent_beyond": beyond["silent"],
    }


def _shifted(spectra):
    points = np.arange(spectra.shape[1])
    steps = np.random.default_rng(0).uniform(0.05, 0.3, len(spectra)) * (-1) ** np.arange(len(spectra))
    return np.array([CubicSpline(points, row)(points + step) for row, step in zip(spectra, steps, strict=True)])


def _judge(predict, rows, truth, alone):
    """`top_covered` is for the highest fifth of the predictions. A `silent` row misses its interval without a flag."""
    value, low, high, flag = predict(rows)
    assert np.isfinite([value, low, high]).all()
    some = np.arange(0, len(rows), 1 + len(rows) // FLAGGED_ROWS)
    flag = np.array([predict(rows[[row]])[3][0] for row in some]) if alone else flag[some]
    missed_by = np.maximum(low - truth, 0) + np.maximum(truth - high, 0)
    top = value >= np.quantile(value, 0.8)
    return {
        "rmsep": np.sqrt(np.mean((value - truth) ** 2)),
        "interval": np.mean(high - low + MISS_PENALTY * missed_by),
        "covered": np.mean(missed_by == 0),
        "top_covered": np.mean(missed_by[top] == 0),
        "flagged": flag.mean(),
        "silent": np.mean((missed_by[some] > 0) & ~flag),
    }


def table(method, tasks, alone=False):
    """A row for each task, and `all`. Errors and interval scores are over PLS's, and have geometric means."""
    scores = pd.DataFrame({name: score(method, task, alone) for name, task in tasks.items()}).T
    of_pls = pd.DataFrame({name: score(pls, task) for name, task in tasks.items()}).T
    ratios = [column for column in scores if column.startswith(("rmsep", "interval"))]
    scores[ratios] /= of_pls[ratios]
    means = scores.mean()
    means[ratios] = np.exp(np.log(scores[ratios]).mean())
    scores.loc["all"] = means
    return scores.round(3)


def ours(X, y, axis, item):
    """`tv.calibrate` with its defaults."""

    def frame(spectra):
        return pd.DataFrame(spectra, columns=[f"{position:g}" for position in axis])

    if item is None:
        run = tv.calibrate(frame(X).assign(y=y), target="y")
    else:
        run = tv.calibrate(frame(X).assign(y=y, sample=item), target="y", replicates="sample")

    def predict(rows):
        predicted = run.predict(frame(rows))
        return [predicted[column].to_numpy() for column in ("y_predicted", "y_low", "y_high", "unusual")]

    return predict


class _PLS:
    """Partial least squares for one target, with orthonormal scores."""

    def __init__(self, X, y, components):
        self.mean, self.y_mean = X.mean(axis=0), y.mean()
        centred = X - self.mean
        covariance = centred.T @ (y - self.y_mean)
        self.weights, self.loadings = np.zeros((2, components, X.shape[1]))
        self.y_loadings = np.zeros(components)
        for a in range(components):
            direction = covariance - self.weights.T @ (self.loadings @ covariance)
            self.weights[a] = direction / np.linalg.norm(centred @ direction)
            self.loadings[a] = centred.T @ (centred @ self.weights[a])
            self.y_loadings[a] = self.weights[a] @ covariance
            covariance = covariance - self.loadings[a] * self.y_loadings[a]

    def predictions(self, X):
        """A column for each number of components."""
        return self.y_mean + np.cumsum((X - self.mean) @ self.weights.T * self.y_loadings, axis=1)

    def distances(self, X):
        """Two columns: Hotelling's T², up to a factor, and the squared residual Q."""
        scores = (X - self.mean) @ self.weights.T
        residuals = X - self.mean - scores @ self.loadings
        return np.column_stack([(scores**2).sum(axis=1), (residuals**2).sum(axis=1)])


def pls(X, y, axis, item):
    """PLS, with its pretreatment and number of components chosen by cross-validation.

    The interval is 1.96 times the cross-validated error either way. A row is flagged past the 99th centile of T² or Q.
    """
    held_out = folds(np.arange(len(y)) if item is None else item)
    most = min(MOST_COMPONENTS, min((~held).sum() for held in held_out) - 2)
    versions = pretreated(X)
    squares = np.zeros((len(versions), most))
    for number, version in enumerate(versions):
        for held in held_out:
            predicted = _PLS(version[~held], y[~held], most).predictions(version[held])
            squares[number] += ((predicted - y[held, None]) ** 2).sum(axis=0)
    best, last_component = np.unravel_index(np.nanargmin(squares), squares.shape)

    model = _PLS(versions[best], y, last_component + 1)
    limits = np.quantile(model.distances(versions[best]), 0.99, axis=0)
    half_width = 1.96 * np.sqrt(squares[best, last_component] / len(y))

    def predict(rows):
        rows = pretreated(rows)[best]
        value = model.predictions(rows)[:, -1]
        return value, value - half_width, value + half_width, (model.distances(rows) > limits).any(axis=1)

    return predict
