"""`twoviews reproduce`: an experiment of the two papers, as figures, tables and a report."""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twoviews.core.errors import InputError, near_misses
from twoviews.core.folder import RunFolder
from twoviews.core.options import flag
from twoviews.core.progress import note, progress
from twoviews.core.summary import REPORT
from twoviews.studies import linear, spectral
from twoviews.studies.options import CLOSED_FORM, SWEEPS, DrawOptions, ReproduceOptions, TrainingOptions
from twoviews.studies.result import StudyRun

if TYPE_CHECKING:
    from twoviews.studies.sweep.plan import Plan


def reproduce(
    study: str,
    out: str | Path,
    *,
    data: str | Path | None = None,
    scale: str | None = None,
    photos: str | Path | None = None,
    datasets: str | Sequence[str] = (),
    draws: int | None = None,
    seed: int | None = None,
    cells: str | Path | None = None,
    set: str | Sequence[str] | Mapping[str, Any] | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    dry_run: bool = False,
    overwrite: bool = False,
) -> "StudyRun | Plan":
    """Repeat linear, spectral, sensitivity, injection or paradigms. The last three are sweeps, and resume.

    The keywords are the options of `twoviews reproduce`. Only spectral needs no dataset.

    >>> import twoviews as tv
    >>> run = tv.reproduce("spectral", "spectral", draws=1)
    >>> [name for name in run.summary["files"] if name.endswith(".png")]
    ['bound.png', 'graph.png', 'samples.png', 'training.png']
    """
    if study not in CLOSED_FORM + SWEEPS:
        raise InputError(f"There is no experiment {study!r}. {near_misses(study, CLOSED_FORM + SWEEPS)}")
    given = {name: value for name, value in locals().items() if name not in ("study", "out", "overwrite")}
    chosen = ReproduceOptions.of(given)
    out, title = Path(out), f"twoviews reproduce {study}"
    data = Path(chosen.data or os.environ.get("TWOVIEWS_DATA") or "data")
    if chosen.photos and study != "paradigms":
        raise InputError(f"--photos does not apply to {study}. Leave it out.")
    if study in SWEEPS:
        if misplaced := list(chosen.given(DrawOptions)):
            remedy = "To change its settings use `--set`, as in `--set 'seed=[0,1]'`."
            raise InputError(f"{flag(misplaced[0])} does not apply to {study}. {remedy}")
        from twoviews.studies import experiments  # these need the deep extra, and linear does not
        from twoviews.studies.sweep.run import carry_out

        scale = chosen.scale or "small"
        grid = experiments.read_experiment(study, scale, data, chosen.set)
        photos = experiments.public.photos_in(chosen.photos, data) if study == "paradigms" else None
        conclude = functools.partial(experiments.experiment_result, study, scale, photos=photos, device=chosen.device)
        return carry_out(grid, title, conclude, out, chosen, overwrite)

    if misplaced := ["scale"] if chosen.scale else list(chosen.given(TrainingOptions)):
        raise InputError(f"{flag(misplaced[0])} does not apply to {study}. Leave it out.")
    run = functools.partial(linear.run, data, chosen.datasets) if study == "linear" else spectral.run
    with RunFolder(out, "study", overwrite=overwrite, names=[REPORT]) as folder:
        with progress(f"Reproducing {study}", total=1) as advance:
            result = run(draws=chosen.draws or 20, seed=chosen.seed or 0, advance=advance)
        stored = result.store(folder, title)
    note(f"Wrote {out / REPORT}, with the figures and CSV files beside it.")
    return stored
