from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli._console import Json, Overwrite, print_findings, print_json, print_table
from twoviews.cli._options import one_or_several, takes
from twoviews.dataset.options import FileOptions

_MOST_BATCHES = 12  # that are listed, the worst first


@takes(FileOptions, "metadata")
def evaluate(
    run: Annotated[Path, typer.Argument(help="The folder of a run, from fit, correct, calibrate or train.")],
    data: Annotated[list[str], typer.Argument(help="Tables, or a folder of labelled images.")],
    label: Annotated[
        str | None, typer.Option(metavar="COL", help="The column of labels. By default, the run's.")
    ] = None,
    metadata: Annotated[
        Path | None, typer.Option(metavar="SHEET", help="A sample sheet that holds the labels.")
    ] = None,
    replicates: Annotated[
        str | None, typer.Option(metavar="COL", help="The sample's id. A sample's rows are held out together.")
    ] = None,
    batch_key: Annotated[
        str | None,
        typer.Option(metavar="COL,COL", help="Images: the site, plate or day, each held out. By default the run's."),
    ] = None,
    protect: Annotated[
        str | None,
        typer.Option(metavar="COL,COL", help="Images: batches should mix only within these. By default the run's."),
    ] = None,
    corruption: Annotated[
        str | None,
        typer.Option(
            metavar="NOISE", help="Images: also score under this noise, such as fog:5. By default the run's own."
        ),
    ] = None,
    probe_on: Annotated[
        str | None,
        typer.Option(
            metavar="clean|corrupted", help="Images: fit the probe on clean or corrupted ones. By default as trained."
        ),
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Images: use only so many of each split.")] = None,
    device: Annotated[str, typer.Option(metavar="NAME", help="Images: auto, cpu, cuda, cuda:N or mps.")] = "auto",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A calibration: write a validation report to this .html file.")
    ] = None,
    overwrite: Overwrite = False,
    json: Json = False,
    **of_files: Any,
) -> None:
    """Score a run on new data whose labels or reference values you know.

    An embedding is scored by how well a linear model (the probe) and nearest neighbours predict the label. A
    calibration is scored by its errors and the tests of ISO 12099, and a correction by its checks on the new batch.
    For example:

    `twoviews evaluate run demo/new_spectra.csv`
    """
    options = {name: value for name, value in locals().items() if name not in ("run", "data", "json", "of_files")}
    options |= {"device": None if device == "auto" else device, "overwrite": overwrite or None}
    options |= FileOptions.of(of_files).given()

    from twoviews.jobs.load import load_run
    from twoviews.jobs.scoring import score_rows

    fitted = load_run(run)
    result = fitted.call("evaluate", one_or_several(data), options)
    if json:
        return print_json(result)
    if "targets" in result:
        return _print_validation(result)
    if "test_images" in result:
        return _print_image_scores(result)
    if "verdict" in result:
        return print_findings(result)
    if rows := score_rows(result["scores"], fitted.summary.get("method", "this run")):
        print(f"Scores on {result['rows']:,} rows. Probes are cross-validated, and never split the rows of an item.")
        print_table(rows[0], rows[1:])


def _print_validation(result: dict[str, Any]) -> None:
    from twoviews.calibration.verdict import score_rows, validation_rows

    print_findings(result)
    for name, target in result["targets"].items():
        for header, *rows in (score_rows(name, target), validation_rows(name, target.get("iso_12099", {}))):
            if rows:
                print_table(header, rows)


def _print_image_scores(result: dict[str, Any]) -> None:
    print(
        f"Accuracy on {result['test_images']:,} images of {result['classes']} classes, by {result['protocol']}. "
        f"The probe is fitted on {result['probe_on']} images."
        + (f" The sample sheet is {result['metadata']}." if result["metadata"] else "")
    )
    scored = [
        (name, "clean" if condition == "clean" else result["corruption"], scores)
        for name, key in [("this run", "scores"), ("plain", "plain"), ("PCA", "pca")]
        for condition, scores in result.get(key, {}).items()
    ]
    rows = [[name, images, _with_error(it, "linear"), _with_error(it, "knn")] for name, images, it in scored]
    rows.append(["none: the commonest class", "", f"{result['commonest']:.3f}", f"{result['commonest']:.3f}"])
    print_table(["features", "test images", "linear probe", "kNN"], rows)
    if batches := next(iter(result["scores"].values())).get("batches"):
        rows = [[name, linear, batches["knn"][name]] for name, linear in batches["linear"].items()]
        print_table(["held-out batch", "linear probe", "kNN"], sorted(rows, key=lambda row: row[1])[:_MOST_BATCHES])
    print_findings(result)


def _with_error(scores: dict[str, Any], classifier: str) -> str:
    return f"{scores[classifier]:.3f} ± {scores['errors'][classifier]:.3f}"
