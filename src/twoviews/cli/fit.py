from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli._console import Json, Overwrite, print_json, print_table, print_verdict
from twoviews.cli._options import one_or_several, takes
from twoviews.jobs.options import FitOptions


@takes(FitOptions)
def fit(
    data: Annotated[
        list[Path],
        typer.Argument(
            help="Tables with a row for each measurement: CSV, xlsx, h5ad, spectra… With --backbone, images."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder for embedding.csv, report.html and the model.")],
    overwrite: Overwrite = False,
    json: Json = False,
    **options: Any,
) -> None:
    """Give each row a few coordinates, as PCA does, but without the instrument or the batch.

    Say what the nuisance is with at least one option under Nuisance, or else the result is PCA. For example:

    `twoviews fit demo/spectra.csv --replicates sample --label protein --ignore instrument --out run`
    """
    from twoviews.jobs import fit as job
    from twoviews.jobs.scoring import score_rows

    summary = job.fit(one_or_several(data, bool(options["backbone"])), out, overwrite=overwrite, **options).summary
    if json:
        return print_json(summary)
    print_verdict(summary, FitOptions.of(options))
    if summary["kind"] == "table" and (rows := score_rows(summary["scores"], summary["method"])):
        print_table(rows[0], rows[1:])
