"""Numeric headers as an axis of wavelengths, wavenumbers or shifts: matching them by value, and resampling.

Ten or more numeric headers are an axis if they are in order and their steps change little. Column numbers from 0 or 1,
gene ids and the masses of peaks are no axis, and are never interpolated: there, headers with decimals match if they
agree to one part in a million.

Resampling is linear, and points within 1% of a step are taken as they are. Nothing is extrapolated: a file is refused
if it falls short of either end by more than a tenth of a step, or has a gap of more than three steps where the run has
points.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from twoviews.core.errors import InputError
from twoviews.tables._source import Chunk, Read, as_floats
from twoviews.tables.columns import match_columns

FEWEST = 10  # points on an axis
# In steps of the grid: how near two points are the same, how far a grid's end may fall short, and what is a gap.
SAME, SHORT, GAP = 0.01, 0.1, 3.5
_UNITS = {"nm": "nm", "µm": "[µμu]m", "cm⁻¹": r"1/cm|cm\^?-1|cm⁻¹", "ppm": "ppm"}
_UNIT = "|".join(_UNITS.values())
# R puts an X before a numeric header, or the name of the matrix that it was in. Other words may number anything.
_PREFIX = r"X|(?i:nm|spc|spectr(?:a|um)|[nm]ir|raman|abs|wl|wn|wave(?:length|number)?s?|ppm)[\s._]?"
_NUMBER = r"-?\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?"
_HEADER = re.compile(rf"\s*(?P<prefix>{_PREFIX})?(?P<number>{_NUMBER})[\s_]*(?P<unit>{_UNIT})?\s*")


def header_values(names: Sequence[str]) -> np.ndarray:
    """The number that each header stands for, or NaN."""
    matches = map(_HEADER.fullmatch, map(str, names))
    return np.array([float(found["number"].replace(",", ".")) if found else np.nan for found in matches])


def unit_of(names: Sequence[str]) -> str | None:
    """The unit of the first numeric header, if it has one."""
    found = next(filter(None, map(_HEADER.fullmatch, map(str, names))), None)
    written = (found["unit"] or found["prefix"] or "").strip(" ._") if found else ""
    return next((unit for unit, pattern in _UNITS.items() if re.fullmatch(pattern, written, re.IGNORECASE)), None)


def refuse_other_unit(features: Sequence[str], known: Sequence[str], name: object, other: object = "the run") -> None:
    """The same numbers in another unit are another part of the spectrum."""
    wanted, offered = unit_of(features), unit_of(known)
    if wanted and offered and wanted != offered:
        raise InputError(
            f"The headers of {name} are in {offered}, and those of {other} in {wanted}. Convert them to one unit."
        )


def axis_of(names: Sequence[str]) -> np.ndarray | None:
    """The headers as numbers, if all of them lie along an axis."""
    if len(names) < FEWEST or not _HEADER.fullmatch(str(names[0])):
        return None
    values = header_values(names)
    return values if is_axis(values) else None


def is_axis(values: np.ndarray) -> bool:
    """In order, with steps that change little. Gene ids, the masses of peaks and column numbers are no axis."""
    if len(values) < FEWEST or np.isnan(values).any():
        return False
    steps = np.diff(values)
    if not ((steps > 0).all() or (steps < 0).all()) or (values[0] in (0, 1) and np.median(steps) == 1):
        return False
    return bool(np.mean(np.abs(np.log(steps[1:] / steps[:-1])) < np.log(2.1)) >= 0.75 + 0.15 * (len(steps) > 30))


def is_even(axis: np.ndarray) -> bool:
    """But for the rounding of its headers."""
    even, step = np.linspace(axis[0], axis[-1], len(axis), retstep=True)
    return bool(np.abs(axis - even).max() <= SAME * abs(step))


def describe(axis: np.ndarray) -> str:
    return f"{len(axis):,} points from {axis[0]:g} to {axis[-1]:g}"


def covered(target: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Which points of the target lie within the grid, and in none of its gaps."""
    grid = np.sort(grid)
    steps = np.diff(grid)
    left = _interval(target, grid)
    beside = np.minimum(np.r_[np.inf, steps[:-1]], np.r_[steps[1:], np.inf])
    usual = np.maximum(beside, np.median(steps))[left]
    nearest = np.minimum(np.abs(target - grid[left]), np.abs(target - grid[left + 1]))
    inside = (grid[0] <= target) & (target <= grid[-1]) & (steps[left] <= GAP * usual)
    return inside | (nearest <= SHORT * np.minimum(steps[left], usual))


def interpolation(grid: np.ndarray, target: np.ndarray) -> sparse.csr_matrix:
    """The matrix that takes rows on the grid to the target linearly. A point of both is copied as it is."""
    order = np.argsort(grid)
    left = _interval(target, grid[order])
    below, above = order[left], order[left + 1]
    share = (target - grid[below]) / (grid[above] - grid[below])
    share = np.where(share < SAME, 0, np.where(share > 1 - SAME, 1, share))
    places = np.r_[below, above], np.tile(np.arange(len(target)), 2)
    weights = sparse.csr_matrix((np.r_[1 - share, share], places), shape=(len(grid), len(target)))
    weights.eliminate_zeros()  # so that a missing value reaches only the points that need it
    return weights


def common_grid(grids: Sequence[np.ndarray], names: Sequence[object]) -> tuple[int, np.ndarray]:
    """The coarsest grid, which invents no detail for any file, and the mask of its points that all the grids cover."""
    distinct = {grid.tobytes(): i for i, grid in reversed(list(enumerate(grids)))}
    steps = {i: np.ptp(grids[i]) / (len(grids[i]) - 1) for i in sorted(distinct.values())}
    coarsest = next(i for i, step in steps.items() if step >= (1 - SAME) * max(steps.values()))
    shared = np.all([covered(grids[coarsest], grids[i]) for i in steps], axis=0)
    if shared.sum() < FEWEST:
        highest, lowest = max(steps, key=lambda i: grids[i].min()), min(steps, key=lambda i: grids[i].max())
        raise InputError(
            f"The spectra share too little of their range: {names[lowest]} has {describe(grids[lowest])}, and "
            f"{names[highest]} has {describe(grids[highest])}. Check their units, or leave one of them out."
        )
    return coarsest, shared


@dataclass
class Resampling:
    """How a file's columns give the wanted features."""

    columns: list[str]
    weights: sparse.csr_matrix  # columns × features

    @property
    def interpolates(self) -> bool:
        return self.weights.nnz > self.weights.shape[1]

    def apply(self, read: Read) -> Read:
        def resample(chunk: Chunk) -> Chunk:
            result = as_floats(chunk) @ self.weights.astype(as_floats(chunk).dtype)
            return result if sparse.issparse(result) else np.ascontiguousarray(result)

        return lambda: map(resample, read())


def resampling(features: Sequence[str], known: Sequence[str], name: object) -> Resampling | None:
    """Match numeric headers by value, and the others by name. None if that does not give every feature."""
    found = match_columns(features, known)
    if all(found):
        return None
    wanted, offered = header_values(features), header_values(known)
    numeric, on_grid = np.flatnonzero(~np.isnan(wanted)), np.flatnonzero(~np.isnan(offered)).tolist()
    named = np.flatnonzero(np.isnan(wanted))
    if not len(on_grid) or not all(found[j] for j in named):
        return None
    refuse_other_unit(features, known, name)
    target, grid = wanted[numeric], offered[on_grid]
    if is_axis(target) and is_axis(np.sort(grid)):
        _refuse_extrapolation(target, grid, name)
        weights = interpolation(grid, target)
    elif (weights := _nearly_equal(grid, target)) is None:
        return None
    columns = [*(known[j] for j in on_grid), *(str(found[j]) for j in named)]
    weights = sparse.block_diag([weights, sparse.identity(len(named))], "csr")[:, np.argsort(np.r_[numeric, named])]
    return Resampling(columns, weights)


def _refuse_extrapolation(target: np.ndarray, grid: np.ndarray, name: object) -> None:
    if (inside := covered(target, grid)).all():
        return
    outside = target[~inside]
    remedy = "Check its units."
    if inside.sum() >= FEWEST:
        remedy = "Fit again without those points (--features or --ignore), or give this file to the fit too."
    raise InputError(
        f"{name} has {describe(grid)}, and the run needs {describe(target)}. It does not cover {len(outside):,} of "
        f"those, between {outside.min():g} and {outside.max():g}, and spectra are not extrapolated. {remedy}"
    )


def _nearly_equal(grid: np.ndarray, target: np.ndarray) -> sparse.csr_matrix | None:
    """Headers that differ only in how many decimals were written. Whole numbers may be ids, and must be equal."""
    order = np.argsort(grid)
    nearest = order[np.searchsorted((grid[order][1:] + grid[order][:-1]) / 2, target)]
    alike = np.abs(grid[nearest] - target) <= 1e-6 * np.abs(target) * ((target % 1 != 0) | (grid[nearest] % 1 != 0))
    if not alike.all() or len(set(nearest)) < len(target):
        return None
    return sparse.identity(len(grid), format="csr")[:, nearest]


def _interval(points: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return np.clip(np.searchsorted(ascending, points) - 1, 0, len(ascending) - 2)
