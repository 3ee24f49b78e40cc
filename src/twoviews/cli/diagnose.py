from pathlib import Path
from typing import Annotated

import typer

from twoviews.cli import _table_options as o
from twoviews.cli._console import Json
from twoviews.errors import InputError


def diagnose(
    data: Annotated[Path, typer.Argument(help="A table: CSV, xlsx, Parquet, npy, h5ad…")],
    use_label: Annotated[bool, typer.Option("--use-label", help="Let the --label column decide the method.")] = False,
    label: o.Label = None,
    ignore: o.Ignore = None,
    features: o.Features = None,
    metadata: o.Metadata = None,
    replicates: o.Replicates = None,
    replicates_pattern: o.Pattern = None,
    batch_key: o.BatchKey = None,
    match: o.Match = None,
    background: o.Background = None,
    components: o.Components = None,
    augment: o.Augment = None,
    alignment: o.Alignment = "auto",
    shrinkage: o.Shrinkage = "auto",
    seed: o.Seed = 0,
    scheduler: o.Scheduler = None,
    preprocess: o.Steps = None,
    standardize: o.Standardize = None,
    counts: o.Counts = False,
    genes: o.Genes = None,
    transpose: o.Transpose = None,
    sheet: o.Sheet = None,
    header_row: o.HeaderRow = None,
    decimal: o.Decimal = None,
    encoding: o.Encoding = "utf-8-sig",
    json: Json = False,
) -> None:
    """Say which method suits a table, how much alignment it needs, and why. Nothing is written."""
    request = o.Request.of(locals())
    if use_label and label is None:
        raise InputError("--use-label needs --label, which names the column.")

    from twoviews.cli._table_fit import diagnose_table

    diagnose_table(request, use_label, json)
