"""`twoviews predict`: a stored calibration applied to new rows, written to a file."""

from pathlib import Path
from typing import Any

from twoviews.core.errors import InputError
from twoviews.core.progress import note
from twoviews.jobs.calibrate_run import CalibrationRun
from twoviews.jobs.embed import claim_output
from twoviews.jobs.load import load_run
from twoviews.tables.several import parts_of
from twoviews.tables.writers import output_format, write_table


def predict(run: str | Path, data: Any, out: str | Path, *, overwrite: bool = False, **given: Any) -> None:
    """Write what `load(run).predict(data, **given)` returns."""
    if not isinstance(fitted := load_run(run), CalibrationRun):
        raise InputError(f"{run} is not a calibration. Give the folder that `twoviews calibrate` wrote.")
    if (extension := output_format(out)) in (".npy", ".h5ad"):
        raise InputError(f"An {extension[1:]} file has no place for predictions. Write .csv, .xlsx or .parquet.")
    with claim_output(Path(out), fitted, [*parts_of(data), given.get("metadata")], overwrite):
        frame = fitted.predict(data, **given)
        write_table(frame, out)
    note(f"Wrote {len(frame):,} rows to {out}.")
