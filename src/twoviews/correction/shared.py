"""The noise that the features share within one injection, and a filter that takes it out.

At full rank the reconstruction is the linear estimate of a row without its nuisance: x − α²Γ (F + α²Γ)⁻¹ x. Γ is the
covariance within QCs and replicates once batches and drift are gone, in units of each feature's noise. F stands for the
biology: it has the eigenvectors of the study rows' covariance, and the eigenvalues λ + c·s for each of its eigenvalues
s. So a direction in which the study rows vary much more than the QCs is left alone. Where all of Γ would take too much
of a real effect with it, only its clear factors are used.
"""

from dataclasses import dataclass

import numpy as np

from twoviews.correction.arrays import blocks, filled, mean_of, ratio, spaced, squares, within
from twoviews.correction.modules import blind_to_modules, principal
from twoviews.correction.protected import centred_columns, clear_effects
from twoviews.correction.rows import Survey
from twoviews.design.coding import codes

SHRINKAGE = 0.4  # λ
_BIOLOGY = 0.3  # c
_ALIGNMENTS = 2 ** -np.arange(0, 4.1, 0.25)  # α², from strong to weak
_WORTH_IT = 0.98  # of the noise, that is left
_MOST_LOST = 0.05, 0.15  # the mean share of an effect in one feature that may go with the noise, into other features
_LARGE_STUDY = 1200  # rows, beyond which that share falls as a test's standard error does
_MOST_STUDY_ROWS = 2500
_MOST_REPEATS = 400
_MOST_DIRECTIONS = 128
_ENOUGH_QCS = 15
_ABOVE_THE_EDGE = 1.2  # for a clear factor, as noise with long tails reaches past the edge
_SIGN_FLIPS = 30
_CLEARLY = 4  # standard deviations of chance
_AMPLY = 1.65  # times what chance gives
_FEWEST_DEGREES = 5  # of freedom within QCs and replicates


@dataclass
class SharedNoise:
    """A centred row x has the scores `x @ weights`, and loses `scores @ loadings`."""

    weights: np.ndarray  # features × factors
    loadings: np.ndarray  # factors × features
    alignment: float  # α²


def remove_shared_noise(Y: np.ndarray, survey: Survey, known: SharedNoise | None = None) -> SharedNoise | None:
    """In place. Learns the noise from QCs and replicates, unless it is `known`; None if that would gain nothing."""
    design = survey.design
    rows, material = _repeats(survey)
    if known is None and len(rows) - len(np.unique(material)) < _FEWEST_DEGREES:
        return None
    effects = clear_effects(Y, design)
    centre = np.nan_to_num(mean_of(Y, design.study))
    columns = centred_columns(design)
    if known is not None:
        _subtract(Y, known, centre, columns, effects, design.blank)
        return known

    deviations, freedom = within(Y[rows] - columns[rows] @ effects, material)
    # The protected effects stay in F: they are biology, also in the rows whose group is not known.
    by_run = np.lexsort((np.arange(len(Y)) if design.order is None else design.order, design.finest))
    some = by_run[design.study[by_run]][spaced(design.study.sum(), _MOST_STUDY_ROWS)]
    study = filled((Y[some] - centre).astype(np.float32))[0]
    spread = np.sqrt(squares(study) / len(study))
    noise = np.sqrt(ratio(squares(deviations), freedom))
    used = (freedom >= _FEWEST_DEGREES - 2) & (noise > 1e-6 * spread) & (spread > 0)
    if used.sum() < 2:
        return None
    noise *= used
    study *= ratio(1, noise)
    deviations = ratio(deviations, noise)
    if not _shows_in_samples(deviations, study):
        return None

    # The more the biology exceeds the noise, the better a real effect stands out in F, which then shields it.
    most_lost = np.clip(0.02 * np.median((spread[used] / noise[used]) ** 2), *_MOST_LOST)
    most_lost *= min(1, _LARGE_STUDY / design.study.sum()) ** 0.5
    choice = _choose(deviations, material, study, used, most_lost)
    if choice is None:
        return None
    chosen, alignment = choice
    weights = chosen.weights(alignment)
    # The rows that taught the filter would come out too clean. Each gets what the others would have made of it.
    filtered = deviations - deviations @ weights @ chosen.loadings
    too_clean = (chosen.left_out(alignment) - filtered) * noise
    weights = blind_to_modules(weights, chosen.loadings, study)
    shared = SharedNoise(ratio(weights, noise[:, None]), chosen.loadings * noise, alignment)
    _subtract(Y, shared, centre, columns, effects, design.blank)
    Y[rows] += too_clean
    return shared


def _subtract(
    Y: np.ndarray,
    shared: SharedNoise,
    centre: np.ndarray,
    columns: np.ndarray,
    effects: np.ndarray,
    blank: np.ndarray | None,
) -> None:
    """The scores are those of Y less its centre and its protected effects. Blanks lie too far off to have any."""
    parts = list(blocks(Y.shape[1], len(Y) // 8 + 1))
    weights = shared.weights.astype(np.float32)
    loadings = shared.loadings.astype(np.float32)
    scores = np.zeros((len(Y), len(loadings)), np.float32)
    for part in parts:
        centred = Y[:, part] - centre[part]
        if effects.any():
            centred -= columns @ effects[:, part]
        scores += filled(centred)[0].astype(np.float32) @ weights[part]
    if blank is not None:
        scores[blank] = 0
    for part in parts:
        Y[:, part] -= (loadings[:, part].T @ scores.T).T


def _repeats(survey: Survey) -> tuple[np.ndarray, np.ndarray]:
    """Rows that measure the same material, and a code of that material. A few hundred are enough.

    Replicates may differ in their biology too, so they serve only where the QCs are few.
    """
    rows, material = survey.same_material(named_only=True)
    is_qc = survey.design.qc[rows]
    rng = np.random.default_rng(0)
    turn = np.where(is_qc, -rng.random(len(rows)), rng.random(material.max(initial=0) + 1)[material])
    taken = np.argsort(turn, kind="stable")[: is_qc.sum() if is_qc.sum() >= _ENOUGH_QCS else None][:_MOST_REPEATS]
    taken = taken[np.bincount(material[taken])[material[taken]] > 1]
    return rows[taken], codes(material[taken])


class _Biology:
    """The study rows' covariance as V diag(s) Vᵀ + diag(rest), with as many directions as the rows can show."""

    def __init__(self, study: np.ndarray) -> None:
        rows, features = study.shape
        rank = min(_MOST_DIRECTIONS, features, max(rows // 8, 1))
        self.variances, self.directions = principal(study, rank)
        unexplained = squares(study) / rows - self.directions**2 @ self.variances
        self.rest = unexplained.clip(0) / (1 - rank / (rows + 1))

    def solve(self, right: np.ndarray) -> np.ndarray:
        """F⁻¹ right, by Woodbury's identity."""
        diagonal = (SHRINKAGE + _BIOLOGY * self.rest)[:, None]
        factors = self.directions * np.sqrt(_BIOLOGY * self.variances)
        inner = np.eye(len(self.variances)) + factors.T @ (factors / diagonal)
        return (right - factors @ np.linalg.solve(inner, factors.T @ (right / diagonal))) / diagonal


class _Filter:
    """α²Γ (F + α²Γ)⁻¹ for any α, where Γ = LᵀL, from one decomposition of the kernel L F⁻¹ Lᵀ."""

    def __init__(
        self, deviations: np.ndarray, material: np.ndarray, biology: _Biology, factors: np.ndarray | None
    ) -> None:
        """With `factors`, Γ keeps only those combinations of the rows."""
        self.deviations = deviations
        self.factors = factors
        self.own_share = 1 / np.bincount(material)[material]  # of each row, in its material's mean
        self.freedom = len(material) - material.max() - 1
        self.loadings = (deviations if factors is None else factors.T @ deviations) / np.sqrt(self.freedom)
        solved = biology.solve(self.loadings.T)
        eigenvalues, self.eigenvectors = np.linalg.eigh(self.loadings @ solved)
        self.eigenvalues = eigenvalues.clip(0)
        self.rotated = solved @ self.eigenvectors

    def weights(self, alignment: float) -> np.ndarray:
        return self.rotated / (1 / alignment + self.eigenvalues) @ self.eigenvectors.T

    def left_out(self, alignment: float) -> np.ndarray:
        """The deviations, each filtered without its own row, as in kernel ridge regression with free item means."""
        if self.factors is not None:  # a regression on k columns errs by (m + k)/(m − k) more on new rows
            rank = len(self.loadings)
            filtered = self.deviations - self.deviations @ self.weights(alignment) @ self.loadings
            return filtered * np.sqrt((self.freedom + rank) / (self.freedom - rank))
        stays = self.eigenvectors / (1 + alignment * self.eigenvalues) @ self.eigenvectors.T
        inflation = (1 - self.own_share) / np.maximum(stays.diagonal() - self.own_share, 1e-12)
        return stays @ self.deviations * inflation[:, None]


def _choose(
    deviations: np.ndarray, material: np.ndarray, study: np.ndarray, used: np.ndarray, most_lost: float
) -> tuple[_Filter, float] | None:
    """The best filter, each at the strongest alignment that loses little of an effect, if it does better than none.

    The measure is the noise of left-out rows over what stays of an effect in one feature: shrinking gains nothing.
    """
    biology = _Biology(study)
    filters = [_Filter(deviations, material, biology, None)]
    factors = _clear_factors(deviations[:, used], filters[0].freedom)
    if factors.size:
        filters.append(_Filter(deviations, material, biology, factors))
    best, least_left = None, _WORTH_IT
    for candidate in filters:
        strengths = np.outer(_ALIGNMENTS, candidate.eigenvalues)
        gentle = (strengths / (1 + strengths)).sum(axis=1) / used.sum() <= most_lost  # the trace of the filter
        if not gentle.any():
            continue
        alignment = float(_ALIGNMENTS[gentle.argmax()])
        lost = np.einsum("dk,kd->d", candidate.weights(alignment), candidate.loadings)[used]
        noise_left = squares(candidate.left_out(alignment))[used] / squares(deviations)[used]
        spread_left = np.exp(np.log(noise_left / (1 - lost).clip(0.01) ** 2).mean() / 2)
        if spread_left < least_left:
            best, least_left = (candidate, alignment), spread_left
    return best


def _shows_in_samples(deviations: np.ndarray, study: np.ndarray) -> bool:
    """Whether features that go together in the repeats do so in the study rows too, as noise of every injection must.

    Otherwise what the repeats share is their own, such as the errors of having corrected each other. The study
    rows have those errors too, but not from one to the next along the run. Chance is measured by giving each feature a
    random sign.
    """
    places = spaced(len(study) - 1, 100)
    some = study[places + 1] - study[places]
    some = ratio(some, np.sqrt(squares(some))).astype(np.float32)
    repeats = deviations[spaced(len(deviations), 50)].astype(np.float32)
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (_SIGN_FLIPS, study.shape[1]))
    by_chance = [np.sum((some @ (repeats * each).T) ** 2) for each in signs]
    least = max(np.mean(by_chance) + _CLEARLY * np.std(by_chance), _AMPLY * np.mean(by_chance))
    return bool(np.sum((some @ repeats.T) ** 2) > least)


def _clear_factors(deviations: np.ndarray, freedom: int) -> np.ndarray:
    """The combinations of rows whose variance lies above the Marchenko–Pastur edge of what the others leave."""
    rising, vectors = np.linalg.eigh(deviations @ deviations.T)
    variances, factors = rising[::-1], vectors[:, ::-1]
    taken = np.arange(min(freedom, deviations.shape[1]) // 3 + 1)
    left = np.cumsum(rising)[::-1][taken]
    edge = left * ((freedom - taken) ** -0.5 + (deviations.shape[1] - taken) ** -0.5) ** 2
    clear = (variances[taken] > _ABOVE_THE_EDGE * edge) & (taken < taken[-1])
    return factors[:, : np.argmin(clear)]
