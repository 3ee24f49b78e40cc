"""`twoviews predict`: a stored calibration applied to new rows, written to a file."""

from pathlib import Path
from typing import Any

from twoviews.core.errors import InputError
from twoviews.core.progress import note
from twoviews.jobs.calibrate_run import CalibrationRun, check_table_output
from twoviews.jobs.load import load_run
from twoviews.jobs.run import claim_output
from twoviews.tables.several import parts_of
from twoviews.tables.writers import write_table


def predict(run: str | Path, data: Any, out: str | Path, *, overwrite: bool = False, **given: Any) -> None:
    """Write what `load(run).predict(data, **given)` returns."""
    calibration = load_calibration(run)
    check_table_output(out, "predictions")
    with claim_output(Path(out), calibration, [*parts_of(data), given.get("metadata")], overwrite):
        frame = calibration.predict(data, **given)
        write_table(frame, out)
    note(f"Wrote {len(frame):,} rows to {out}.")


def load_calibration(path: Any) -> CalibrationRun:
    run = load_run(path) if isinstance(path, str | Path) else path
    if not isinstance(run, CalibrationRun):
        raise InputError(f"{path} is not a calibration. Give the folder that `twoviews calibrate` wrote.")
    return run
