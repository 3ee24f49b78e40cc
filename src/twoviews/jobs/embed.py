"""`twoviews embed`: a stored run applied to new rows or images, written to a file."""

from pathlib import Path
from typing import Any

from twoviews.core.errors import InputError
from twoviews.core.files import refuse_existing
from twoviews.core.folder import files_of
from twoviews.core.progress import note
from twoviews.jobs.embedded import write_embedded
from twoviews.jobs.load import load_run
from twoviews.jobs.options import EmbedOptions
from twoviews.jobs.run import Run
from twoviews.jobs.table_run import TableRun
from twoviews.tables.several import parts_of
from twoviews.tables.writers import output_format, write_table


def embed(run: str | Path, data: Any, out: str | Path, *, overwrite: bool = False, **given: Any) -> None:
    """Write what `load(run).embed(data, **given)` returns. A table passes through in chunks, so it can be large."""
    fitted, options, out = load_run(run), EmbedOptions.of(given), Path(out)
    extension = output_format(out)
    if (options.flag_unusual or options.label) and extension == ".npy":
        raise InputError("An npy file has no place for flags or labels. Write .csv, .parquet or .h5ad.")
    in_place = extension == ".h5ad" and not options.corrected and len(parts_of(data)) == 1
    check_output(out, fitted, [] if in_place else parts_of(data), overwrite)
    if isinstance(fitted, TableRun):
        rows = fitted._open(data, options)
        placement = fitted._placement(rows, options)
        write_embedded(fitted, rows, placement, out, options.corrected, options.flag_unusual)
    else:
        write_table(rows := fitted.call("embed", data, options.given()), out)
    note(f"Wrote {len(rows):,} rows to {out}.")


def check_output(out: Path, run: Run, inputs: list[Any], overwrite: bool) -> None:
    """Before a stored run is applied to the files among `inputs`."""
    if out.resolve() in [Path(path).resolve() for path in inputs if isinstance(path, str | Path)]:
        raise InputError(f"Writing to {out} would destroy the data. Choose another --out.")
    if run.folder and out.resolve() in {run.folder / name for name in files_of(run.folder, run.summary)}:
        raise InputError(f"{out} is part of the run. Choose another --out.")
    refuse_existing(out, overwrite)
