"""A grid of training runs from one study file. Its modules need the `deep` extra.

run: study → cells → plan → work, here or on a cluster → table → report

A cell's name ends in a hash of its settings, the preset's among them, and of its images: every name, label and size,
and their contents (past 4 GiB, an even sample). So it keeps its name when the files move. No option trains a finished
cell again: delete its folder for that. A change to `evaluate.*` scores the cells again without training them. With
`evaluate.corruption`, the probe is by default fitted under it too. On a CPU with the same number of threads, a resumed
sweep's `results.csv` is the same byte for byte, unless the length is in `minutes`.

Images without labels get only `rankme`, `lidar` and `loss`. Images with no test split are scored in five folds, and
`supervised` is refused for them, since it would have seen the labels. The plan's times leave out the cost of the noise.

On a cluster each worker takes one cell at a time, and finishes it even if the command is stopped. Do not mix GPUs with
CPUs, since the `fast` preset differs between them. Dask limits each worker to one thread of arithmetic unless its
`distributed.nanny.pre-spawn-environ` says otherwise.
"""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twoviews.core.errors import require
from twoviews.studies.options import TrainingOptions

if TYPE_CHECKING:
    from twoviews.studies.result import StudyRun
    from twoviews.studies.sweep.plan import Plan


def sweep(
    study: str | Path,
    out: str | Path,
    *,
    cells: str | Path | None = None,
    set: str | Sequence[str] | Mapping[str, Any] | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    dry_run: bool = False,
    overwrite: bool = False,
) -> "StudyRun | Plan":
    """Train and score an encoder for every combination of a study's settings. The same call resumes.

    The keywords are the options of `twoviews sweep`. `dry_run` returns the plan, and writes nothing.
    A cell that fails does not stop the rest, and is in `summary["failed"]`.

    >>> from pathlib import Path
    >>> import numpy as np
    >>> import twoviews as tv
    >>> pixels, labels = tv.simulate.images(30)
    >>> np.savez("shapes.npz", images=pixels, labels=labels)
    >>> _ = Path("study.toml").write_text('''
    ... data = "shapes.npz"
    ... method = ["simclr", "vicreg"]
    ... backbone = "small-cnn"
    ... readout = false
    ... ''')
    >>> run = tv.sweep("study.toml", "grid", set={"steps": 1})
    >>> [row["method"] for row in run.summary["means"]], run.summary["failed"]
    (['simclr', 'vicreg'], {})
    """
    given = {name: value for name, value in locals().items() if name not in ("study", "out", "overwrite")}
    chosen = TrainingOptions.of(given)
    require("torch", "deep")
    from twoviews.studies.sweep.report import sweep_result
    from twoviews.studies.sweep.run import carry_out
    from twoviews.studies.sweep.study import read_study

    grid = read_study(Path(study), chosen.set)
    return carry_out(grid, "twoviews sweep", functools.partial(sweep_result, grid.name), Path(out), chosen, overwrite)
