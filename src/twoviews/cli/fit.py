import shlex
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from twoviews.cli import _table_options as o
from twoviews.cli._console import Json, Overwrite, print_json
from twoviews.core.errors import InputError
from twoviews.core.folders_before import is_other_work, refuse_existing
from twoviews.core.progress import note, progress

_FOR_IMAGES_TOO = ("data", "components", "method", "metadata", "label", "replicates", "batch_key", "seed")


def _images(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Images", show_default=False)


def fit(
    context: typer.Context,
    data: Annotated[Path, typer.Argument(help="A table: CSV, xlsx, Parquet, npy, h5ad… With --backbone, images.")],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder to write.")],
    method: Annotated[str, typer.Option(help=f"{', '.join(o.METHODS)}. auto follows the diagnosis.")] = "auto",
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
    backbone: Annotated[str | None, _images("Fit on this frozen network's features, such as resnet18.")] = None,
    pretrained: Annotated[bool, _images("Download the backbone's public weights.", "--pretrained")] = False,
    init: Annotated[Path | None, _images("Take the backbone's weights from this run or file.")] = None,
    inject: Annotated[str | None, _images("Pair each image with a noisy copy, such as fog:3.")] = None,
    limit: Annotated[int | None, _images("Use only so many images.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Fit an embedding that keeps the sample and drops the nuisance, and write it with a report."""
    request = o.Request.of(locals())
    _check_out(out)
    refuse_existing(out, overwrite)
    images: dict[str, Any] = {"pretrained": pretrained, "init": init, "inject": inject, "limit": limit}
    if backbone is not None:
        return _fit_images(request, out, json, backbone=backbone, overwrite=overwrite, **images)
    if given := [name for name, value in images.items() if value]:
        raise InputError(f"--{given[0]} is for images, and needs --backbone, such as --backbone resnet18.")

    from twoviews.cli._table_fit import fit_table

    fit_table(request, out, shlex.join(["twoviews", *context.obj]), json)


def _check_out(out: Path) -> None:
    """Refuse what even --overwrite may not replace."""
    if is_other_work(out):
        raise InputError(f"{out} exists, and is not an earlier run of one model. Choose another --out.")
    if Path.cwd().is_relative_to(out.resolve()):  # the shell would be left in a deleted folder
        raise InputError(f"A run replaces its folder, and you are inside {out.resolve()}. Choose another --out.")


def _fit_images(request: o.Request, out: Path, json: bool, **options: Any) -> None:
    for field in fields(request):
        if field.name not in _FOR_IMAGES_TOO and getattr(request, field.name) != field.default:
            raise InputError(f"--{field.name.replace('_', '-')} is for tables, and has no meaning with --backbone.")

    from twoviews.deep.frozen import fit_frozen
    from twoviews.report.deep import deep_report

    if request.components:
        options["n_components"] = request.components
    summary = fit_frozen(
        request.data,
        out,
        method=request.method,
        metadata=request.metadata,
        label=request.label,
        replicates=request.replicates or None,
        batch_key=request.batch_key or None,
        seed=request.seed,
        report=deep_report,
        progress=progress,
        **options,
    )
    if json:
        return print_json(summary)
    print(summary["verdict"])
    note(f"Wrote {out / 'embedding.csv'} and {out / 'report.html'}.")
