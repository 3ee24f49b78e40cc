"""A grid of training runs from one study file. Its modules need the `deep` extra.

run: study → cells → plan → work, here or on a cluster → table → report
"""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twoviews.core.errors import require
from twoviews.studies.options import TrainingOptions

if TYPE_CHECKING:
    from twoviews.studies.result import StudyRun
    from twoviews.studies.sweep.plan import Plan


def sweep(study: str | Path, out: str | Path, *, overwrite: bool = False, **options: Any) -> "StudyRun | Plan":
    """Train and score an encoder for every combination of a study's settings. The same call resumes.

    The options are `cells`, `set`, `scheduler`, `device` and `dry_run`, which returns the plan and writes nothing.
    A cell that fails does not stop the rest, and is in `summary["failed"]`.

        sweep("study.toml", "fog", set={"seed": [0, 1]}).summary["means"]
    """
    require("torch", "deep")
    from twoviews.studies.sweep.report import sweep_result
    from twoviews.studies.sweep.run import carry_out
    from twoviews.studies.sweep.study import read_study

    chosen = TrainingOptions.of(options)
    grid = read_study(Path(study), chosen.set)
    return carry_out(grid, "twoviews sweep", functools.partial(sweep_result, grid.name), Path(out), chosen, overwrite)
