from pathlib import Path
from typing import Annotated

import typer

from twoviews.cli._console import Json, print_json, print_table
from twoviews.core.errors import InputError
from twoviews.core.folders_before import read_summary
from twoviews.core.progress import progress


def evaluate(
    run: Annotated[Path, typer.Argument(help="The folder of a run, from fit or train.")],
    data: Annotated[str, typer.Argument(help="Labelled images, or a table.")],
    label: Annotated[str | None, typer.Option(metavar="COL", help="The column of labels.")] = None,
    metadata: Annotated[Path | None, typer.Option(help="A sample sheet that holds the labels.")] = None,
    replicates: Annotated[
        str | None, typer.Option(metavar="COL", help="The column of items. An item is never split between folds.")
    ] = None,
    corruption: Annotated[
        str | None, typer.Option(help="Images: also score under this, such as fog:5. By default the run's own.")
    ] = None,
    probe_on: Annotated[
        str | None, typer.Option(help="Images: fit the probe on clean or corrupted ones. By default as trained.")
    ] = None,
    limit: Annotated[int | None, typer.Option(help="Images: use only so many of each split.")] = None,
    device: Annotated[str, typer.Option(help="Images: auto, cpu, cuda, cuda:N or mps.")] = "auto",
    json: Json = False,
) -> None:
    """Score a run's embedding with a linear probe and nearest neighbours, on data that they were not fitted to."""
    if run.is_file() or read_summary(run)["kind"] == "table":
        from twoviews.cli._tables import evaluate_table

        if (corruption, probe_on, limit, device) != (None, None, None, "auto"):
            raise InputError(f"{run} embeds a table. --corruption, --probe-on, --limit and --device are for images.")
        return evaluate_table(run, data, label=label, metadata=metadata, replicates=replicates, json=json)

    from twoviews import deep

    result = deep.evaluate(
        run,
        data,
        corruption=corruption,
        probe_on=probe_on,
        metadata=metadata,
        label=label,
        replicates=replicates,
        limit=limit,
        device=device,
        progress=progress,
    )
    if json:
        return print_json(result)
    print(
        f"Accuracy on {result['test_images']:,} images of {result['classes']} classes, by {result['protocol']}. "
        f"The probe is fitted on {result['probe_on']} images."
        + (f" The sample sheet is {result['metadata']}." if result["metadata"] else "")
    )
    rows = [
        [name, "clean" if condition == "clean" else result["corruption"], scores["linear"], scores["knn"]]
        for name, key in [("this run", "scores"), ("PCA", "pca")]
        for condition, scores in result.get(key, {}).items()
    ]
    print_table(["features", "test images", "linear probe", "kNN"], rows)
