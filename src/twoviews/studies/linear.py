"""The linear experiment of Van Assel et al. (2025), and a phase diagram that tests their thresholds.

A dataset is reduced to k = 50 principal components, the signal, and gets 50 more columns of noise with variances
γ ~ U[0, γ_max]. Views add Σ = Θ + α²Γ, with θ ~ U[0, 10⁴] on every column. A model's *gap* is how far the noise moves
the loss of a least-squares probe on one-hot labels. As in the paper, the models neither centre nor shrink, and the
probe is scored on the rows that it was fitted on.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core.progress import Advance
from twoviews.linear import solve
from twoviews.linear.problem import embed
from twoviews.linear.views import Views
from twoviews.studies import datasets, linear_figures
from twoviews.studies.result import Result, Topic
from twoviews.theory.thresholds import thresholds

THETA_MAX = 1e4
NOISE = {"weak": 1e3, "strong": 1e6}
ALPHAS = (0.1, 1.0, 10.0)
PHASE_NOISE, PHASE_ALPHAS = np.logspace(2, 7, 11), np.logspace(-1, 2, 19)
PHASE_DRAWS = 5
SELF_SUPERVISED = ("joint-embedding", "reconstruction")


@dataclass
class NoisyData:
    """Rows of signal and noise columns, as their moments with themselves and with the labels."""

    C: np.ndarray  # mean x xᵀ
    YX: np.ndarray  # mean y xᵀ
    theta: np.ndarray
    gamma: np.ndarray  # 0 on the signal columns, which come first
    k: int
    n: int

    def threshold(self, method: str) -> float:
        k, theta = self.k, self.theta
        found = thresholds(self.C.diagonal()[:k], self.gamma[k:], signal_theta=theta[:k], noise_theta=theta[k:])
        return found.alpha_je if method == "joint-embedding" else found.alpha_rc

    def outcome(self, method: str, alpha: float) -> dict[str, float]:
        """The gap, and of an embedding how many of its k directions are noise."""
        C, YX, k = self.C, self.YX, self.k
        views, sigma = self._views(2 * k), self.theta + alpha**2 * self.gamma
        if method == "supervised":
            clean = _loss(solve.ridge(self._views(k), sigma[:k]), C[:k, :k], YX[:, :k])
            return {"gap": abs(_loss(solve.ridge(views, sigma), C, YX) - clean)}
        W = embed(views, method, k, sigma).encoder
        # Without the noise columns, either method's k directions span the signal.
        gap = abs(_probe_loss(W @ C @ W.T, YX @ W.T) - _probe_loss(C[:k, :k], YX[:, :k]))
        noise = np.trace(np.linalg.solve(W @ C @ W.T, W[:, k:] @ C[k:, k:] @ W[:, k:].T))
        return {"gap": gap, "noise_directions": float(noise)}

    def _views(self, d: int) -> Views:
        """Of the first d columns. Additive noise leaves the mean view equal to the row, so G = B = C."""
        C, theta, gamma, YX = self.C[:d, :d], self.theta[:d], self.gamma[:d], self.YX[:, :d]
        return Views(self.n, 0, C, C, C, theta, gamma, YX, unit=np.trace(C) / d, precision=1e-14)


def _loss(V: np.ndarray, C: np.ndarray, YX: np.ndarray) -> float:
    """mean ‖y − V x‖² for one-hot y."""
    return float(1 - 2 * np.sum(V * YX) + np.sum(V @ C * V))


def _probe_loss(C: np.ndarray, YX: np.ndarray) -> float:
    return _loss(np.linalg.solve(C, YX.T).T, C, YX)


class Draw:
    """One draw of the row order, the variances and the noise. Noise of any strength is a rescaling of its moments."""

    def __init__(self, Z: np.ndarray, Y: np.ndarray, rng: np.random.Generator) -> None:
        n, self.k = Z.shape
        self.theta, self.shares = rng.uniform(0, THETA_MAX, 2 * self.k), rng.random(self.k)
        order = rng.permutation(n)
        self.rows = np.hstack([Z[order], rng.standard_normal((n, self.k)), Y[order]])
        self.sizes = np.geomspace(4 * self.k, n, 8).round().astype(int)
        sums = np.cumsum([block.T @ block for block in np.split(self.rows, self.sizes[:-1])], axis=0)
        self._moments = dict(zip(self.sizes, sums / self.sizes[:, None, None], strict=True))

    def noisy(self, gamma_max: float, n: int | None = None) -> NoisyData:
        """The first n rows, one of `sizes`, or all."""
        k, n = self.k, n or len(self.rows)
        moments, gamma = self._moments[n], gamma_max * self.shares
        scale = np.r_[np.ones(k), np.sqrt(gamma)]
        C, YX = moments[: 2 * k, : 2 * k] * np.outer(scale, scale), moments[2 * k :, : 2 * k] * scale
        return NoisyData(C, YX, self.theta, np.r_[np.zeros(k), gamma], k, n)


def gaps(draw: Draw) -> Iterator[dict[str, Any]]:
    for noise, gamma_max in NOISE.items():
        for n in draw.sizes:
            noisy = draw.noisy(gamma_max, n)
            for method in ("supervised", *SELF_SUPERVISED):
                for alpha in ALPHAS:
                    yield {"noise": noise, "method": method, "alpha": alpha, "n": n, **noisy.outcome(method, alpha)}


def around_thresholds(draw: Draw) -> Iterator[dict[str, Any]]:
    for noise, gamma_max in NOISE.items():
        noisy = draw.noisy(gamma_max)
        for method in SELF_SUPERVISED:
            alpha = noisy.threshold(method)
            half, twice = (noisy.outcome(method, alpha * factor)["gap"] for factor in (0.5, 2))
            yield {"noise": noise, "method": method, "threshold": alpha, "gap_at_half": half, "gap_at_twice": twice}


def phases(draw: Draw) -> Iterator[dict[str, Any]]:
    for gamma_max in PHASE_NOISE:
        noisy = draw.noisy(gamma_max)
        for method in SELF_SUPERVISED:
            where = {"gamma_max": gamma_max, "method": method, "threshold": noisy.threshold(method)}
            for alpha in PHASE_ALPHAS:
                yield {**where, "alpha": alpha, **noisy.outcome(method, alpha)}


def headline(around: pd.DataFrame) -> pd.DataFrame:
    """Median thresholds, and how many times the median gap drops across those that are above 0.5."""
    rows = []
    for (dataset, noise), draws in around.groupby(["dataset", "noise"], sort=False):
        je, rc = (draws[draws.method == method] for method in SELF_SUPERVISED)
        clear = je[je.threshold > 0.5], rc[rc.threshold > 0.5]
        drops = (own.gap_at_half.median() / own.gap_at_twice.median() for own in clear)
        rows.append([dataset, noise, je.threshold.median(), rc.threshold.median(), *drops])
    return pd.DataFrame(rows, columns=["dataset", "noise", "alpha_je", "alpha_rc", "drop_je", "drop_rc"])


def run(data: Path, names: Sequence[str], *, draws: int, seed: int, advance: Advance) -> Result:
    """`advance` is called with each share of the whole study that has been finished."""
    files, sizes = datasets.find(data, names), {}
    rows: dict[str, list[dict[str, Any]]] = {"gaps": [], "thresholds": [], "phases": []}
    for name, path in files.items():
        Z, Y = datasets.load(path)
        sizes[name] = len(Z)
        for index in range(draws):
            draw, where = Draw(Z, Y, np.random.default_rng([seed, index])), {"dataset": name, "draw": index}
            rows["gaps"] += [where | row for row in gaps(draw)]
            rows["thresholds"] += [where | row for row in around_thresholds(draw)]
            if index < PHASE_DRAWS:
                rows["phases"] += [where | row for row in phases(draw)]
            advance(1 / draws / len(files))
    tables = {name: pd.DataFrame(found) for name, found in rows.items()}

    def figures(name: str, draw: Any) -> dict[str, Any]:
        by_dataset = tables[name].groupby("dataset", sort=False)
        return {f"{name}_{dataset}": draw(table, datasets.DATASETS[dataset].title) for dataset, table in by_dataset}

    return Result(
        name="linear",
        claim="Strong noise favours joint embedding, and weak noise reconstruction.",
        settings={"draws": draws, "seed": seed, "rows": sizes, "gamma_max": NOISE, "theta_max": THETA_MAX},
        headline=headline(tables["thresholds"]),
        headline_text=f"Medians of {draws} draws. alpha is the threshold of joint embedding (je) or reconstruction "
        "(rc). drop is the gap at half that threshold over the gap at twice it, for thresholds above 0.5.",
        tables=tables,
        topics=[
            Topic(
                "The gap against the number of rows",
                "The gap is how far the noise columns move a linear probe's loss: the median and the middle half of "
                "the draws. A falling line is a model that learns to ignore the noise; a level one never does.",
                figures("gaps", linear_figures.gaps),
            ),
            Topic(
                "Noise against alignment",
                "Colour is measured: how many of the embedding's 50 directions are noise, the median of "
                f"{min(draws, PHASE_DRAWS)} draws. The line is the predicted threshold, above which none should be.",
                figures("phases", linear_figures.phases),
            ),
        ],
    )
