"""The options of `sweep` and `reproduce`, for Python and for the command line. Nothing heavy is imported here."""

from dataclasses import dataclass
from pathlib import Path

from twoviews.core.errors import InputError
from twoviews.core.options import Names, Options, option

CLOSED_FORM, SWEEPS = ("linear", "spectral"), ("sensitivity", "injection", "paradigms")
MOST_DRAWS = 1000


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(Options):
    """Training runs"""

    cells: Path | None = option(
        None, "Keep the runs here, to share them between studies. OUT/cells by default.", "FOLDER"
    )
    set: list[str] | None = option(
        None, "Replace a setting of the study, such as steps=100.", "NAME=VALUE"
    )  # or a dict
    scheduler: str | None = option(None, "Train on this Dask cluster.", "ADDRESS")
    device: str = option("auto", "auto, cpu, cuda, cuda:N or mps.", "NAME")
    dry_run: bool = option(False, "Print the plan and the expected time, and stop.")


@dataclass(frozen=True, kw_only=True)
class DrawOptions(Options):
    """For linear and spectral"""

    datasets: Names = option((), "For linear: some of mnist,fashion_mnist,kmnist,pbmc_facs. By default, all.", "A,B")
    draws: int | None = option(None, "Random draws to take medians over. 20 by default.", "N", least=1)
    seed: int | None = option(None, "The seed of those draws. 0 by default.", "N", least=0)


@dataclass(frozen=True, kw_only=True)
class ReproduceOptions(TrainingOptions, DrawOptions):
    """Experiment"""

    data: Path | None = option(None, "Holds the datasets. By default $TWOVIEWS_DATA, or else ./data.", "FOLDER")
    scale: str | None = option(
        None, "For the last three: small (the default) suits a laptop; paper is as published.", "small|paper"
    )
    photos: Path | None = option(
        None, "For paradigms: labelled photos for the public encoders. DATA/flower_photos by default.", "FOLDER"
    )

    def __post_init__(self) -> None:
        if self.scale not in (None, "small", "paper"):
            raise InputError(f"--scale is small or paper, not {self.scale!r}.")
        if (self.draws or 0) > MOST_DRAWS:
            raise InputError(f"--draws must be at most {MOST_DRAWS:,}, and is {self.draws:,}.")
