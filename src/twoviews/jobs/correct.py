"""`correct`: the user's own table without its batches and drift."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from twoviews.core.errors import InputError
from twoviews.core.folder import RunFolder
from twoviews.core.options import Listed, keywords
from twoviews.core.progress import note
from twoviews.core.summary import MODEL, REPORT
from twoviews.dataset.reading import inputs_of, with_its_options
from twoviews.jobs.correct_options import CorrectOptions
from twoviews.jobs.correct_run import FEATURES, FILTERED, CorrectRun, corrected


def correct(
    data: Any,
    out: str | Path | None = None,
    *,
    replicates: Listed = (),
    replicates_pattern: str | None = None,
    batch_key: Listed = (),
    order: str | None = None,
    qc: Listed | None = None,
    background: Listed | None = None,
    protect: Listed = (),
    validate: Listed | None = None,
    exclude: Listed | None = None,
    ignore: Listed = (),
    features: Listed | None = None,
    metadata: str | Path | pd.DataFrame | None = None,
    transpose: bool | None = None,
    samples: Listed = (),
    long: Listed = (),
    quantity: str | None = None,
    missing: Listed = (),
    sheet: str | None = None,
    layer: str | None = None,
    header_row: int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    scale: str | None = None,
    normalize: str | None = None,
    max_rsd: float | None = None,
    max_d_ratio: float | None = None,
    max_missing: float | None = None,
    min_blank_ratio: float | None = None,
    fill: str | None = None,
    like: str | Any = None,
    check: bool | None = None,
    overwrite: bool = False,
) -> CorrectRun:
    """Take the batches and the drift out of a table, and return the run. Without `out`, no files.

    `data` is a path, several paths, a frame, an AnnData or a `Dataset`. The options are those of `twoviews correct`:
    `--batch-key a,b` is `batch_key=["a", "b"]`, and `like` is an earlier run or its folder.

    >>> import twoviews as tv
    >>> assay = tv.simulate.assay()
    >>> run = tv.correct(assay, batch_key="batch", order="order", qc="kind=qc", protect="group")
    >>> print(run.summary["verdict"])
    The table is more precise: the spread of 16 held-out QCs went from 27.9% to 6.8%.
    >>> run.table.groupby("group", as_index=False)[["m01", "m11"]].median().round(-3)  # the treatment doubles m01
         group      m01      m11
    0  control  17000.0  41000.0
    1     pool  21000.0  41000.0
    2  treated  32000.0  43000.0
    """
    given = keywords(locals())
    options = CorrectOptions.of(with_its_options(data, given))
    earlier = None if options.like is None else _earlier(options.like)
    if earlier and earlier is options.like:
        options = replace(options, like=str(earlier.folder or "earlier_run"))
    inputs = [*inputs_of(data, options), options.like]
    claim: dict[str, Any] = {"overwrite": overwrite, "inputs": inputs, "names": [MODEL, REPORT, FEATURES, FILTERED]}
    with nullcontext() if out is None else RunFolder(out, "correction", **claim) as folder:
        run = corrected(data, options, earlier)
        if folder:
            run._store(folder)
            note(f"Wrote {folder.path / run.summary['output']}, {FILTERED}, {FEATURES} and {REPORT}.")
    return run


def _earlier(like: Any) -> CorrectRun:
    from twoviews.jobs.load import load

    run = load(like) if isinstance(like, str | Path) else like
    if not isinstance(run, CorrectRun):
        raise InputError(f"--like takes a run of `twoviews correct`, and {like} is none.")
    return run
