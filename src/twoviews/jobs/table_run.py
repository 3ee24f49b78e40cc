"""The run of `fit` on a table or on cells."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from twoviews.core import storage
from twoviews.core.errors import InputError
from twoviews.core.files import write_text
from twoviews.core.summary import EMBEDDING, MODEL, REPORT
from twoviews.jobs.embedded import embedded_frames, value_names
from twoviews.jobs.options import EmbedOptions, FileOptions, NuisanceOptions, flag
from twoviews.jobs.prepared import labels_of, replicate_columns
from twoviews.jobs.reading import is_data, open_new, with_progress
from twoviews.jobs.run import Run
from twoviews.jobs.scoring import Sample, compare
from twoviews.tables import Layout, Table, group_ids, read_table, write_table
from twoviews.tables.columns import match_columns
from twoviews.tables.preprocess import Preprocess


@dataclass(repr=False)
class TableRun(Run):
    """What `fit` learned from a table. New data is a path, a frame or an AnnData, whose columns are matched by name."""

    features: list[str]  # the columns that it needs
    preprocess: Preprocess
    model: Any
    baseline: Any = None  # PCA of the same preprocessed rows
    layout: Layout = field(default_factory=Layout)  # what carries over to new files; `sheet` is an AnnData's layer
    n_unnamed: int | None = None  # how many columns the fitted file had, if it did not name them
    summary: dict[str, Any] = field(default_factory=dict)
    # What a run that was fitted without a folder holds in its place.
    _frame: pd.DataFrame | None = field(default=None, init=False, compare=False)
    _page: Callable[[], str] | None = field(default=None, init=False, compare=False)

    @property
    def embedding(self) -> pd.DataFrame:
        """The fitted rows, as in embedding.csv: their non-feature columns, then z1…zk."""
        if self._frame is not None:
            return self._frame
        table = read_table(self._stored() / EMBEDDING, value_names(self, False))
        return table.others.join(pd.DataFrame(table.matrix(), table.others.index, table.features))

    def transform(self, X: Any) -> np.ndarray:
        """z1…zk for each raw row. X can also be a matrix with the run's features in order."""
        chunks = self._open(X, FileOptions()).read() if is_data(X) else [X]
        return np.vstack([self.model.transform(self.preprocess.transform(chunk)) for chunk in chunks])

    def embed(self, X: Any, /, **given: Any) -> pd.DataFrame:
        """The frame that `twoviews embed` writes, with that command's options."""
        options = EmbedOptions.of(given)
        table = self._open(X, options)
        frames = embedded_frames(self, table, corrected=options.corrected, flag=options.flag_unusual)
        return indexed_as(X, pd.concat(frames), table.layout)

    def evaluate(self, X: Any, /, label: str | None = None, replicates: Any = None, **given: Any) -> dict[str, Any]:
        """Scores of the run and of its PCA on new rows. The label and the replicates default to the run's."""
        for name in given.keys() & {"corruption", "probe_on", "limit", "device"}:
            raise InputError(f"{flag(name)} is for images, and this run embeds a table.")
        config, table = self.summary.get("config", {}), self._open(X, FileOptions.of(given))
        design = {name: config.get(name) for name in ("replicates", "replicates_pattern")}
        options = NuisanceOptions.of({"replicates": replicates} if replicates else design)
        label, nuisance = label or config.get("label"), {}
        if columns := replicate_columns(options, table.others):
            nuisance["replicates"] = group_ids(table.others, columns, options.replicates_pattern)
        if (batch_key := config.get("batch_key")) and all(match_columns(batch_key, table.others.columns)):
            nuisance["batch"] = group_ids(table.others, batch_key)
        if label is None and not nuisance:
            raise InputError("There is nothing to score against. Name a column with --label, or with --replicates.")
        labels, start = labels_of(table, label), 0
        sample = Sample(len(table), len(self.preprocess.kept_), nuisance.get("replicates"))
        with with_progress(table, "Embedding") as read:
            for raw in read():
                sample.collect(start, self.preprocess.transform(raw))
                start += raw.shape[0]
        return {"rows": len(sample.positions), "label": label, "scores": compare(self, sample, labels, nuisance)}

    def report(self) -> str:
        return self._page() if self._page else super().report()

    @classmethod
    def restored(cls, objects: dict[str, Any], extra: dict[str, Any]) -> Self:
        """From the contents of model.safetensors."""
        layout, n_unnamed = Layout(**extra.get("layout", {})), extra.get("n_unnamed")
        return cls(extra["features"], objects["preprocess"], objects["model"], objects["baseline"], layout, n_unnamed)

    def _is_model_file(self, path: Path) -> bool:
        """Any name that ends as a file's does, such as map.bin, and any name at all if there is only a model."""
        return not (self.summary and path.is_dir()) and (path.suffix[1:].isalpha() or not self.summary)

    def _save_model(self, path: Path) -> None:
        objects = {"preprocess": self.preprocess, "model": self.model, "baseline": self.baseline}
        extra = {"features": self.features, "layout": asdict(self.layout), "n_unnamed": self.n_unnamed}
        storage.save(path, objects, extra)

    def _write(self, folder: Path) -> None:
        if self._page is None:
            return super()._write(folder)
        self._save_model(folder / MODEL)
        write_text(folder / REPORT, self._page())
        if self._frame is not None:
            write_table(self._frame, folder / EMBEDDING)

    def _open(self, data: Any, options: FileOptions) -> Table:
        counts = self.preprocess.counts
        return open_new(data, options, self.features, self.layout, self.n_unnamed, absent_as_zero=counts)

    def _about(self) -> str:
        method = self.summary.get("method", type(self.model).__name__)
        return f"{method}, {len(self.features):,} features to {len(self.model.eigenvalues_)}"


def indexed_as(data: Any, frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """With the index of the user's frame, so that the two join."""
    return frame.set_axis(data.index) if isinstance(data, pd.DataFrame) and not layout.transpose else frame
