"""What the search tries: pretreatments, and for each the regions and the curvatures of its kernels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from twoviews.calibration.kernels import Kernel
from twoviews.tables._steps import parse_steps
from twoviews.tables.preprocess import Preprocess

LINEAR, CURVED, VERY_CURVED = 0.0, 1.0, 30.0  # curvatures: the weight of the Matérn term beside the linear one
_FEWEST_IN_REGION = 10  # points
_NOISIER = 4  # times the variance, as where a detector or a solvent fails at both ends
_NOISE_ROWS = 200


@dataclass(frozen=True)
class Candidate:
    pretreatment: Preprocess
    whole: tuple[float, ...]  # the curvatures that are tried on all the features. The first is LINEAR
    halves: tuple[float, ...] = ()  # and those for halves of a spectrum
    gain: float = 1.0  # the weight of the views of another gain
    averaged: bool = True  # False if it is only there to be exported

    @property
    def name(self) -> str:
        parts = [self.pretreatment.steps, "standardised" if self.pretreatment.standardize else None]
        return ", ".join(str(part) for part in parts if part) or "none"

    @property
    def linear_in(self) -> str | None:
        """What the pretreated row is an affine function of: "raw" for the row, "snv" for its SNV, or None."""
        steps = [step.name for step in parse_steps(self.pretreatment.steps)]
        if set(steps) <= {"savgol"}:
            return "raw"
        return "snv" if steps[0] == "snv" and set(steps[1:]) <= {"savgol"} else None

    def kernels(self, position: int, pretreated: np.ndarray) -> Iterator[Kernel]:
        """The first is the linear one of all the features. `position` is this candidate's among those tried."""
        d = pretreated.shape[1]
        for curvature in self.whole:
            yield Kernel.of(pretreated, position, 0, d, curvature)
        if self.halves and d // 2 >= _FEWEST_IN_REGION:
            for curvature, start in product(self.halves, _starts_of_halves(pretreated)):
                yield Kernel.of(pretreated, position, start, start + d - d // 2, curvature)


def _starts_of_halves(spectra: np.ndarray) -> list[int]:
    """Where the first, the middle and the last half start, and the quietest if all of those are much noisier."""
    d = spectra.shape[1]
    length, starts = d - d // 2, [0, d // 4, d // 2]
    noise = np.pad(np.diff(spectra[:_NOISE_ROWS], 2, axis=1).var(axis=0), 1, "edge")
    noise_of_half = sliding_window_view(noise, length).sum(axis=1)
    quietest = int(noise_of_half.argmin())
    return [*starts, quietest] if noise_of_half[starts].min() > _NOISIER * noise_of_half[quietest] else starts


def candidates(
    features: Sequence[str], spectra: bool, steps: Sequence[str] | None, standardize: bool | None
) -> list[Candidate]:
    """Those for spectra or for other tables. `steps` and `standardize`, unless None, fix the pretreatment."""

    def pretreatment(steps: str, standardize: bool | None) -> Preprocess:
        return Preprocess(steps or None, standardize=bool(standardize), fill="mean")

    if spectra and steps is None:
        window = min(15, len(features) // 8 * 2 + 3)
        first, second = f"savgol:{window}:2:1", f"savgol:{window}:2:2"
        return [
            Candidate(pretreatment("", standardize), (LINEAR,), gain=0),  # by Beer's law, the gain may be the signal
            Candidate(pretreatment(first, standardize), (LINEAR, CURVED), halves=(LINEAR,)),
            Candidate(pretreatment("emsc:2", standardize), (LINEAR, CURVED), halves=(LINEAR,)),
            Candidate(pretreatment(f"{first},snv", standardize), (LINEAR, CURVED)),
            Candidate(pretreatment(f"{second},snv", standardize), (LINEAR,), halves=(CURVED,)),
            Candidate(pretreatment("snv", standardize), (LINEAR,), averaged=False),
        ]
    scalings = [True, False] if standardize is None and not spectra else [standardize]
    whole = (LINEAR, CURVED, VERY_CURVED)
    halves = (LINEAR, CURVED) if spectra else ()
    tried = [Candidate(pretreatment(",".join(steps or ()), each), whole, halves) for each in scalings]
    if spectra and "snv" not in tried[0].name:
        tried.append(Candidate(pretreatment(",".join(steps or ()), standardize), (LINEAR,), gain=0))
    if tried[0].linear_in is None:
        tried.append(Candidate(pretreatment("", standardize), (LINEAR,), averaged=False))
    return tried
