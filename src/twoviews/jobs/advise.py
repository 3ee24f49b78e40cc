"""`twoviews diagnose` on images: frozen encoders and short trials, then advice with its report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from twoviews.advice.diagnosis import check_settings, try_candidates
from twoviews.advice.result import Advice
from twoviews.core.files import write_text
from twoviews.core.folder import RunFolder
from twoviews.core.progress import Progress, note, progress
from twoviews.core.summary import REPORT
from twoviews.deep.training.config import SEVERAL, parse_assignment, parse_size
from twoviews.images.readers import ImageSource
from twoviews.jobs.results import ResultsRun
from twoviews.report.advice import advice_report, comparison, ranking, score_table


class AdviceRun(ResultsRun):
    """Advice in its folder.

    >>> import numpy as np
    >>> import twoviews as tv
    >>> images = np.random.default_rng(0).integers(256, size=(32, 8, 8, 3), dtype=np.uint8)
    >>> tv.advise(images, "advice-run", encoders="none").text().splitlines()[-1]
    'twoviews train IMAGES --out advised --method simclr'
    """

    advice: Advice  # as it was given, with whole paths in its commands

    def text(self) -> str:
        """The ranking, the verdict and the command, as `diagnose` prints them."""
        advice = self.advice
        if not (advice.comparison or advice.trials):
            return str(advice)
        header, *rows = (comparison if advice.comparison else ranking if advice.ranking else score_table)(advice)
        table = pd.DataFrame(rows, columns=header).to_string(index=False, float_format="{:.3f}".format)
        return f"{table}\n\n{advice}"


def advise(
    images: ImageSource,
    out: str | Path | None = None,
    *,
    noise: str | Sequence[str] | None = None,
    encoders: str | Sequence[str] | None = None,
    method: str | Sequence[str] | None = None,
    batch_key: str | Sequence[str] | None = None,
    quick: bool = False,
    minutes: float | None = None,
    steps: int | None = None,
    max_labels: int | None = None,
    preset: str | None = None,
    backbone: str | None = None,
    pretrained: bool | None = None,
    init: str | Path | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    corruption: str | None = None,
    metadata: str | Path | None = None,
    label: str | None = None,
    replicates: str | Sequence[str] | None = None,
    protect: str | Sequence[str] | None = None,
    channel_files: str | Sequence[str] | None = None,
    size: int | str | Sequence[int] | None = None,
    limit: int | None = None,
    seed: int | None = None,
    precision: str | None = None,
    optimizer: str | None = None,
    weight_decay: float | None = None,
    warmup: float | None = None,
    schedule: str | None = None,
    lr_horizon: int | None = None,
    views: int | None = None,
    view_size: int | Sequence[int] | None = None,
    feature_size: int | Sequence[int] | None = None,
    readout: bool | None = None,
    max_side: int | None = None,
    crop: bool | None = None,
    channels: int | None = None,
    value_range: str | Sequence[Any] | None = None,
    small_stem: bool | None = None,
    augment: Mapping[str, Any] | None = None,
    options: Mapping[str, Any] | None = None,
    assignments: Sequence[str] | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> AdviceRun:
    """Say which encoder suits these images, frozen or trained, and write that to `out`, by default "advice".

    The keywords are the options of `twoviews diagnose`. Those from `preset` to `options` are settings of `train`, and
    hold for every trial. `assignments` are texts as for --set.

    >>> import numpy as np
    >>> import twoviews as tv
    >>> images = np.random.default_rng(0).integers(256, size=(32, 8, 8, 3), dtype=np.uint8)
    >>> tv.advise(images, "first-advice", encoders="none").summary["command"]
    'twoviews train IMAGES --out advised --method simclr'
    """
    given = {name: value for name, value in locals().items() if name not in ("images", "out", "assignments")}
    settings = {name: value for text in assignments or () for name, value in parse_assignment(text).items()}
    check_settings(settings)
    if isinstance(size, str):
        given["size"] = parse_size(size)
    for name in SEVERAL:
        if isinstance(given[name], list | tuple):
            given[name] = ",".join(given[name]) or None
    for name, value in given.items():
        # An option at its default neither replaces an assignment nor appears in the advised command.
        if value is not None and (value or name not in ("pretrained", "seed")):
            settings[name] = value
    out = Path(out or "advice")
    advice = diagnose_images(images, out, report=advice_report, **settings)
    note(f"Wrote {out / REPORT}.")
    run = AdviceRun.open(out)
    run.advice = advice
    return run


def diagnose_images(
    images: ImageSource,
    out: str | Path | None = None,
    *,
    overwrite: bool = False,
    report: Callable[[Advice], str] | None = None,
    progress: Progress = progress,
    note: Callable[[str], None] = note,
    **options: Any,
) -> Advice:
    """The advice as a plain value. With `out`, the folder gets summary.json, and report.html from `report`.

    The `options` are those of `twoviews.advise`, less `assignments`.

    >>> import numpy as np
    >>> from twoviews.advice import diagnose_images
    >>> images = np.random.default_rng(0).integers(256, size=(32, 8, 8, 3), dtype=np.uint8)
    >>> advice = diagnose_images(images, method="simclr", noise="fog:2", steps=2, batch_size=4)
    >>> [trial["inject"] for trial in advice.trials], advice.command  # with no labels, they are not ranked
    ([None, 'fog:2'], None)
    """
    if out is None:
        return try_candidates(images, progress=progress, note=note, **options)
    with RunFolder(out, "advice", overwrite=overwrite, names=[REPORT] if report else []) as folder:
        advice = try_candidates(images, progress=progress, note=note, **options)
        stored = advice.shareable()
        if report:
            write_text(folder.new / REPORT, report(stored))
        summary = folder.finish(stored.to_dict())
    return replace(advice, files=summary["files"])
