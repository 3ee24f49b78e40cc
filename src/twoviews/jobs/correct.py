"""`correct`: the user's own table without its batches and drift, fit for statistics."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from twoviews.core.errors import InputError
from twoviews.core.folder import RunFolder
from twoviews.core.progress import note
from twoviews.core.summary import MODEL, REPORT
from twoviews.jobs.correct_options import CorrectOptions
from twoviews.jobs.correct_run import FEATURES, CorrectRun, corrected
from twoviews.tables.several import parts_of


def correct(data: Any, out: str | Path | None = None, *, overwrite: bool = False, **given: Any) -> CorrectRun:
    """Take the batches and the drift out of a table, and return the run. Without `out`, no files.

    `data` is a path, several paths, a frame or an AnnData. The options are those of `twoviews correct`:
    `--batch-key a,b` is `batch_key=["a", "b"]`, and `like` is an earlier run or its folder.

    >>> import twoviews as tv
    >>> assay = tv.simulate.assay()
    >>> run = tv.correct(assay, batch_key="batch", order="order", qc="kind=qc", protect="group")
    >>> print(run.summary["verdict"])
    The table is more precise: the spread of 16 held-out QCs went from 27.9% to 7.0%.
    >>> run.table.groupby("group", as_index=False)[["m01", "m11"]].median().round(-3)  # the treatment doubles m01
         group      m01      m11
    0  control  17000.0  42000.0
    1     pool  21000.0  41000.0
    2  treated  32000.0  43000.0
    """
    options = CorrectOptions.of(given)
    earlier = None if options.like is None else _earlier(options.like)
    if earlier and earlier is options.like:
        options = replace(options, like=str(earlier.folder or "earlier_run"))
    inputs = [*parts_of(data), options.metadata, options.like]
    claim: dict[str, Any] = {"overwrite": overwrite, "inputs": inputs, "names": [MODEL, REPORT, FEATURES]}
    with nullcontext() if out is None else RunFolder(out, "correction", **claim) as folder:
        run = corrected(data, options, earlier)
        if folder:
            run._store(folder)
            note(f"Wrote {folder.path / run.summary['output']}, {FEATURES} and {REPORT}.")
    return run


def _earlier(like: Any) -> CorrectRun:
    from twoviews.jobs.load import load

    run = load(like) if isinstance(like, str | Path) else like
    if not isinstance(run, CorrectRun):
        raise InputError(f"--like takes a run of `twoviews correct`, and {like} is none.")
    return run
