from pathlib import Path
from typing import Annotated

import typer

from twoviews.cli import _table_options as o
from twoviews.cli._console import Overwrite
from twoviews.core.errors import InputError
from twoviews.core.files import refuse_existing
from twoviews.core.progress import note, progress


def embed(
    run: Annotated[Path, typer.Argument(help="The folder of a run, from fit or train.")],
    data: Annotated[Path, typer.Argument(help="New rows, with the run's features among their columns. Or images.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Ends in .csv, .tsv, .parquet, .npy or .h5ad.")],
    corrected: Annotated[
        bool, typer.Option("--corrected", help="Write the features with the nuisance taken out, not z1…zk.")
    ] = False,
    flag_unusual: Annotated[
        bool, typer.Option("--flag-unusual", help="Add Hotelling's T², the residual, and whether either is too large.")
    ] = False,
    metadata: o.Metadata = None,
    transpose: o.Transpose = None,
    sheet: o.Sheet = None,
    header_row: o.HeaderRow = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = "utf-8-sig",
    overwrite: Overwrite = False,
) -> None:
    """Apply a run to new rows or images."""
    options = dict(locals())

    from twoviews import runs
    from twoviews.tables import is_table
    from twoviews.tables.writers import output_format, write_table

    if run.is_file() and is_table(run):
        raise InputError(f"{run} is a table. The run comes first: twoviews embed RUN DATA --out FILE.")
    extension = output_format(out)
    if out.resolve() == data.resolve() and (extension != ".h5ad" or corrected):
        raise InputError(f"Writing to {out} would destroy the data. Choose another --out.")
    if flag_unusual and extension == ".npy":
        raise InputError("An npy file has no place for the flags. Write .csv, .parquet or .h5ad.")
    refuse_existing(out, overwrite)
    fitted = runs.load(run)
    if isinstance(fitted, runs.TableRun):
        from twoviews.cli._table_embed import embed_table, new_rows_request

        return embed_table(fitted, new_rows_request(fitted, options), out, corrected, flag_unusual)
    if run.is_file():
        raise InputError(f"{run} holds an estimator, not a run. Give a run's folder, or use twoviews.load in Python.")
    if corrected or flag_unusual or o.Request.of(options) != o.Request(data):
        raise InputError(f"{run} embeds images, and takes no option but --out and --overwrite.")
    frame = fitted.embed(data, progress)
    write_table(frame, out)
    note(f"Wrote {len(frame):,} rows to {out}.")
