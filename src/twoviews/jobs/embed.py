"""`twoviews embed`: a stored run applied to new rows or images, written to a file."""

from pathlib import Path
from typing import Any

from twoviews.core.errors import InputError
from twoviews.core.progress import note
from twoviews.jobs.embedded import write_embedded
from twoviews.jobs.load import load_run
from twoviews.jobs.options import EmbedOptions
from twoviews.jobs.run import claim_output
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
    if isinstance(fitted, TableRun):
        sources = [] if in_place else parts_of(data)  # the copy of an h5ad file loses nothing of it
    else:
        sources = parts_of(data) if extension == ".npy" else []  # no other output can be a source of images
    with claim_output(out, fitted, [*sources, options.metadata], overwrite):
        if isinstance(fitted, TableRun):
            rows = fitted._open(data, options)
            placement = fitted._placement(rows, options)
            write_embedded(fitted, rows, placement, out, options.corrected, options.flag_unusual)
        else:
            rows = fitted.call("embed", data, options.given())
            write_table(rows, out)
    note(f"Wrote {len(rows):,} rows to {out}.")
