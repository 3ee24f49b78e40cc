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
from twoviews.jobs.table_run import TableRun
from twoviews.tables.several import parts_of
from twoviews.tables.writers import output_format, write_table


def embed(run: str | Path, data: Any, out: str | Path, *, overwrite: bool = False, **given: Any) -> None:
    """Write what `load(run).embed(data, **given)` returns. A table passes through in chunks, so it can be large."""
    fitted, options, out = load_run(run), EmbedOptions.of(given), Path(out)
    extension, inputs = output_format(out), [Path(path).resolve() for path in parts_of(data)]
    if out.resolve() in inputs and (extension != ".h5ad" or options.corrected or len(inputs) > 1):
        raise InputError(f"Writing to {out} would destroy the data. Choose another --out.")
    if fitted.folder and out.resolve() in {fitted.folder / name for name in files_of(fitted.folder, fitted.summary)}:
        raise InputError(f"{out} is part of the run. Choose another --out.")
    if (options.flag_unusual or options.label) and extension == ".npy":
        raise InputError("An npy file has no place for flags or labels. Write .csv, .parquet or .h5ad.")
    refuse_existing(out, overwrite)
    if isinstance(fitted, TableRun):
        rows = fitted._open(data, options)
        placement = fitted._placement(rows, options)
        write_embedded(fitted, rows, placement, out, options.corrected, options.flag_unusual)
    else:
        write_table(rows := fitted.call("embed", data, options.given()), out)
    note(f"Wrote {len(rows):,} rows to {out}.")
