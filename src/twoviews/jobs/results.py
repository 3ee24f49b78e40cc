"""Runs that hold results and no model: sweeps, the papers' experiments, advice, copies of images, the demo."""

from pathlib import Path
from typing import Self

from twoviews.core.errors import InputError
from twoviews.core.summary import read_summary
from twoviews.jobs.run import Run


class ResultsRun(Run):
    """A sweep, an experiment, advice or a copy of images. It has a summary and can be saved, but holds no model.

    >>> import numpy as np
    >>> import twoviews as tv
    >>> np.save("shapes.npy", tv.simulate.images(6)[0])
    >>> _ = tv.corrupt("shapes.npy", "foggy", corruption="fog:4")
    >>> run = tv.load("foggy")
    >>> run.summary["kind"], run.summary["corruption"]
    ('copy', 'fog:4')
    """

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        return cls(read_summary(Path(folder)), Path(folder))

    def _no_model(self) -> InputError:
        summary = self.summary
        if summary["kind"] == "sweep":
            cells = summary.get("settings", {}).get("cells", "its cells")
            cells = self.folder / cells if self.folder and (self.folder / cells).is_dir() else cells
            what = f"a sweep. Its encoders are the runs in {cells}, which results.csv lists. Give one of those"
        elif summary["kind"] == "advice":
            what = f"advice, whose trials are not kept. Train an encoder: `{summary['command'] or 'twoviews train'}`"
        elif summary["kind"] == "copy":
            what = f"images that were corrupted with {summary['corruption']}, and no encoder"
        elif summary["kind"] == "demo":
            what = f"the demo's files, and no model. Fit one: `{summary['commands'][0]}`"
        else:
            what = f"the figures and tables of `twoviews reproduce {summary['study']}`, which keeps no encoder"
        return InputError(f"{self.folder} holds {what}.")

    def _about(self) -> str:
        return " ".join(self.summary[key] for key in ("kind", "study") if key in self.summary)
