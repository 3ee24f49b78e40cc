"""`twoviews diagnose` on images: short trials, then advice with its report."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from twoviews.advice.diagnosis import check_settings, try_candidates
from twoviews.advice.result import Advice, load_advice
from twoviews.core.files import write_text
from twoviews.core.folder import RunFolder
from twoviews.core.progress import note
from twoviews.core.summary import REPORT
from twoviews.deep.training.config import parse_assignment, parse_size
from twoviews.images.readers import ImageSource
from twoviews.jobs.results import ResultsRun
from twoviews.report.advice import advice_report, ranking, score_table


class AdviceRun(ResultsRun):
    def text(self) -> str:
        """The ranking, the verdict and the command, as `diagnose` prints them."""
        advice = Advice.of(self.summary)
        header, *rows = ranking(advice) if advice.ranking else score_table(advice)
        table = pd.DataFrame(rows, columns=header).to_string(index=False, float_format="{:.3f}".format)
        return f"{table}\n\n{advice}"


def advise(
    images: ImageSource, out: str | Path | None = None, *, assignments: Sequence[str] | None = None, **options: Any
) -> AdviceRun:
    """Say which method and which injected noise suit these images, and write that to `out`, by default "advice".

    `options` are those of `twoviews diagnose`, and any setting of `train`. `assignments` are texts as for --set.

        advise("photos", noise="fog", minutes=10).summary["command"]
    """
    settings = {name: value for text in assignments or () for name, value in parse_assignment(text).items()}
    check_settings(settings)
    if isinstance(options.get("size"), str):
        options["size"] = parse_size(options["size"])
    if isinstance(options.get("replicates"), list | tuple):
        options["replicates"] = ",".join(options["replicates"]) or None
    for name, value in options.items():
        # An option at its default neither replaces an assignment nor appears in the advised command.
        if value is not None and (value or name not in ("pretrained", "seed")):
            settings[name] = value
    out = Path(out or "advice")
    diagnose_images(images, out, report=advice_report, **settings)
    note(f"Wrote {out / REPORT}.")
    return AdviceRun.open(out)


def diagnose_images(
    images: ImageSource,
    out: str | Path | None = None,
    *,
    overwrite: bool = False,
    report: Callable[[Advice], str] | None = None,
    **options: Any,
) -> Advice:
    """The advice as a plain value. With `out`, the folder gets summary.json, and report.html from `report`."""
    if out is None:
        return try_candidates(images, **options)
    with RunFolder(out, "advice", overwrite=overwrite, names=[REPORT] if report else []) as folder:
        advice = try_candidates(images, **options)
        if report:
            write_text(folder.new / REPORT, report(advice))
        folder.finish(advice.to_dict())
        return load_advice(out)
