"""Open what twoviews has saved: a model file, or the folder of a run of any kind."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from twoviews.core import storage
from twoviews.core.errors import InputError
from twoviews.core.folders_before import read_summary, refuse_newer
from twoviews.tables import Layout, Table, read_table
from twoviews.tables.frames import frame_features
from twoviews.tables.preprocess import Preprocess
from twoviews.tables.readers import file_format

FORMAT_VERSION = 1  # of a table run's summary
MODEL, REPORT, EMBEDDING = "model.safetensors", "report.html", "embedding.csv"


@dataclass
class TableRun:
    """What `twoviews fit` learned from a table."""

    features: list[str]  # the columns that it needs
    preprocess: Preprocess
    model: Any
    baseline: Any = None  # PCA of the same preprocessed rows
    layout: Layout = field(default_factory=Layout)  # what carries over to new files; `sheet` is an AnnData's layer
    n_unnamed: int | None = None  # how many columns the fitted file had, if it did not name them
    summary: dict[str, Any] = field(default_factory=dict, repr=False)

    def transform(self, X: Any) -> np.ndarray:
        """Embed raw rows as `twoviews embed` does: z1…zk, one row for each.

        X is a frame, an AnnData or the path of a table, whose columns are matched by name, or else a matrix with the
        run's features in order.
        """
        if isinstance(X, str | Path):
            chunks = self._open(Path(X)).read()
        elif isinstance(X, pd.DataFrame) or hasattr(X, "var_names"):
            chunks = frame_features(X, self.features, self.preprocess.counts, self.layout.sheet)
        else:
            chunks = iter([X])
        return np.vstack([self.model.transform(self.preprocess.transform(chunk)) for chunk in chunks])

    def save(self, path: str | Path) -> None:
        objects = {"preprocess": self.preprocess, "model": self.model, "baseline": self.baseline}
        extra = {"features": self.features, "layout": asdict(self.layout), "n_unnamed": self.n_unnamed}
        storage.save(path, objects, extra)

    def _layout_for(self, path: Path) -> Layout:
        """As much of the fitted file's layout as applies to a file of this format."""
        if file_format(path) == "h5ad":
            return Layout(sheet=self.layout.sheet)
        return Layout() if file_format(path) == "cell_ranger" else replace(self.layout, sheet=None)

    def _open(self, path: Path, layout: Layout | None = None, **options: Any) -> Table:
        layout = layout or self._layout_for(path)
        table = read_table(path, self.features, layout=layout, absent_as_zero=self.preprocess.counts, **options)
        if table.n_unnamed and self.n_unnamed and table.n_unnamed > self.n_unnamed:
            raise InputError(
                f"{path} has {table.n_unnamed:,} columns, and the fitted file had {self.n_unnamed:,}. Without names "
                "they are matched by position, so remove the extra ones."
            )
        return table


def load(path: str | Path) -> Any:
    """A saved estimator, or a run, whose `transform` embeds new raw rows or images. No stored code is run."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give the folder of a run, or a saved model.")
    if path.is_file():
        objects, extra = storage.load_objects(path)
        if "preprocess" in objects:
            layout, n_unnamed = Layout(**extra.get("layout", {})), extra.get("n_unnamed")
            preprocess, model, baseline = objects["preprocess"], objects["model"], objects["baseline"]
            return TableRun(extra["features"], preprocess, model, baseline, layout, n_unnamed)
        return objects["model"]
    summary = read_summary(path)
    if summary["kind"] != "table":
        from twoviews.deep import load_run

        return load_run(path)
    refuse_newer(path, summary["format_version"], FORMAT_VERSION)
    run = load(path / MODEL)
    if not isinstance(run, TableRun):
        raise InputError(f"{path / MODEL} does not belong to this run. Copy the folder again.")
    run.summary = summary
    return run
