"""The run of `fit` on a table or on cells."""

import copy
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from twoviews.core import storage
from twoviews.core.errors import InputError, listing, near_misses, warn
from twoviews.core.files import write_text
from twoviews.core.options import Listed
from twoviews.core.summary import EMBEDDING, MODEL, REPORT
from twoviews.dataset.files import is_data
from twoviews.dataset.options import FileOptions, NuisanceOptions
from twoviews.dataset.plan import Plan
from twoviews.dataset.reading import open_new
from twoviews.dataset.sheet import labels_of, replicate_columns
from twoviews.integration.genes import Effects
from twoviews.integration.offsets import ByBatch, Moves
from twoviews.integration.reference import Classes, Reference
from twoviews.jobs.embedded import embedded_frames, value_names, with_clashing
from twoviews.jobs.options import EmbedOptions
from twoviews.jobs.placing import Placement, namesakes, planned, representation, stored
from twoviews.jobs.run import Run
from twoviews.jobs.scoring import Sample, compare
from twoviews.tables import Layout, Table, group_ids, read_table, write_table
from twoviews.tables._counts import check_counts
from twoviews.tables.columns import match_columns
from twoviews.tables.preprocess import Preprocess

_OF_CELLS = ("cells", "key", "use_rep")
_MANY_GENES = 100  # of which a query may lack a few, unlike the markers of a panel


@dataclass(repr=False)
class TableRun(Run):
    """What `fit` learned from a table. New data is a path, a frame or an AnnData, whose columns are matched by name.

    >>> import twoviews as tv
    >>> run = tv.fit(tv.simulate.spectra(), replicates="sample", label="protein", ignore="instrument", k=3)
    >>> run.embed(tv.simulate.spectra(2, seed=1)).round(1)  # new samples, on both instruments
       sample instrument  protein   z1   z2   z3
    0  S1-001          A     13.0  0.5  0.2  0.2
    1  S1-001          B     13.0  0.4  0.2  0.2
    2  S1-002          A     13.7 -1.5 -0.2  0.1
    3  S1-002          B     13.7 -1.5 -0.1  0.1
    """

    plan: Plan  # by which it reads new files
    preprocess: Preprocess
    model: Any
    baseline: Any = None  # PCA of the same preprocessed rows
    summary: dict[str, Any] = field(default_factory=dict)
    offsets: ByBatch | None = None  # of the fitted batches
    reference: Reference | None = None  # what new batches are mapped on to
    cells: bool = False  # whether it was fitted on an AnnData or a Cell Ranger matrix
    key: str = "twoviews"  # the name of its entries in an AnnData
    use_rep: str | None = None  # the entry of `obsm` that holds its features
    adata: Any = field(default=None, init=False, compare=False)  # what `cells.embed` wrote to
    _names: Any = field(default=None, init=False, compare=False)  # of its cells at that time
    _kept_labels: tuple[str, ...] = field(default=(), init=False, compare=False)  # while it is being saved
    # What a run that was fitted without a folder holds in its place.
    _frame: pd.DataFrame | None = field(default=None, init=False, compare=False)
    _effects: Effects | None = field(default=None, init=False, compare=False)
    _shares: np.ndarray | None = field(default=None, init=False, compare=False)

    def __post_init__(self) -> None:
        for step in (self.preprocess, self.model, self.baseline):
            if hasattr(step, "set_output"):
                step.set_output(transform="default")  # arrays, whatever scikit-learn's global setting

    @property
    def features(self) -> list[str]:
        """The columns that it needs."""
        return self.plan.features

    @property
    def embedding(self) -> pd.DataFrame:
        """The fitted rows, as in embedding.csv: their non-feature columns, then z1…zk."""
        if self._frame is not None:
            return self._frame
        table = read_table(self._stored() / EMBEDDING, value_names(self, False))
        return table.others.join(pd.DataFrame(table.matrix(), table.others.index, table.features))

    def transform(self, X: Any) -> np.ndarray:
        """z1…zk for each raw row by itself: the linear map, less the offsets of its batch if the run knows that.

        X can also be a matrix with the run's features in order.
        """
        if not is_data(X):
            return self.model.transform(self.preprocess.transform(X))
        table = self._open(X, FileOptions())
        placement, start = stored(self, table.others), 0
        parts, coordinates = [], []
        for raw in table.read():
            rows = self.preprocess.transform(raw)
            parts.append(placement.final(self, rows, start))
            start += raw.shape[0]
            if isinstance(self.offsets, Moves) and placement.covariates is not None:
                coordinates.append(self.offsets.coordinates(rows).astype(np.float32))
        if coordinates and (others := namesakes(self.offsets, placement.covariates, np.vstack(coordinates))):
            warn(
                f"These batches have the names of fitted ones but other effects: {listing(others)}. They get the old "
                "offsets here. `embed` and `map` correct them as new batches."
            )
        return np.vstack(parts)

    def map(self, query: Any, batch_key: Any = None, label: str | None = None) -> Any:
        """Correct the query's batches against the fitted rows, which do not move, and compare it with them.

        An AnnData is returned with `obsm["X_twoviews"]`, and with `novel` in `obs`: whether the fitted rows lack a
        cell's type. `label` names a column of the fitted rows, and adds LABEL_predicted and LABEL_confidence. Other
        data give a frame with those columns. `batch_key` defaults to the run's, and without it the query is one batch.
        """
        options = EmbedOptions.of({"batch_key": batch_key, "label": label})
        table = self._open(query, options)
        placement = self._placement(table, options, anew=True)
        if not hasattr(query, "obsm"):
            return indexed_as(query, pd.concat(embedded_frames(self, table, placement)), table.layout)
        assert placement.findings is not None
        query.obsm[f"X_{self.key}"] = placement.Z
        for name, column in with_clashing(placement.findings, query.obs).items():
            query.obs[name] = column.values
        return query

    def embed(
        self,
        X: Any,
        /,
        *,
        corrected: bool = False,
        flag_unusual: bool = False,
        batch_key: Listed = (),
        label: str | None = None,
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
        device: str = "auto",
    ) -> pd.DataFrame:
        """The frame that `twoviews embed` writes, with that command's options."""
        options = EmbedOptions.of(_keywords(locals()))
        table = self._open(X, options)
        frames = embedded_frames(
            self, table, self._placement(table, options), corrected=options.corrected, flag=options.flag_unusual
        )
        return indexed_as(X, pd.concat(frames), table.layout)

    def evaluate(
        self,
        X: Any,
        /,
        label: str | None = None,
        replicates: Listed | None = None,
        *,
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
    ) -> dict[str, Any]:
        """Scores of the run and of its PCA on new rows. The label and the replicates default to the run's."""
        table = self._open(X, FileOptions.of(_keywords(locals(), "label", "replicates")))
        config = self.summary.get("config", {})
        design = {name: config.get(name) for name in ("replicates", "replicates_pattern")}
        options = NuisanceOptions.of({"replicates": replicates} if replicates else design)
        label, nuisance = label or config.get("label"), {}
        if columns := replicate_columns(options, table.others):
            nuisance["replicates"] = group_ids(table.others, columns, options.replicates_pattern)
        if (batch_key := config.get("batch_key")) and all(match_columns(batch_key, table.others.columns)):
            batch = group_ids(table.others, batch_key)
            nuisance |= {"batch": batch} if batch.nunique() > 1 else {}
        if label is None and not nuisance:
            raise InputError("There is nothing to score against. Name a column with --label, or with --replicates.")
        labels = labels_of(table, label)
        sample = Sample(len(table), len(self.preprocess.kept_), nuisance.get("replicates"))
        deque(embedded_frames(self, table, planned(self, table), sample=sample), maxlen=0)
        return {"rows": len(sample.positions), "label": label, "scores": compare(self, sample, labels, nuisance)}

    def save(self, path: str | Path, overwrite: bool = False, labels: Listed = ()) -> None:
        """Write the whole run as a folder, or its model alone if `path` ends in .safetensors. `load` opens either.

        A folder can `map` any column of its embedding.csv. A model holds only the fit's label, and these `labels`.
        """
        if labels and self.reference is None:
            raise InputError("This run keeps no reference to map on to, so it has no use for labels.")
        self._kept_labels = tuple(labels.split(",") if isinstance(labels, str) else labels)
        try:
            super().save(path, overwrite)
        finally:
            self._kept_labels = ()

    @classmethod
    def restored(cls, objects: dict[str, Any], extra: dict[str, Any]) -> Self:
        """From the contents of model.safetensors."""
        later = {name: extra[name] for name in _OF_CELLS if name in extra}  # format 1 has none
        return cls(Plan.restored(extra), **objects, **later)

    def _is_model_file(self, path: Path) -> bool:
        """Any name that ends as a file's does, such as map.bin, and any name at all if there is only a model."""
        return not (self.summary and path.is_dir()) and (path.suffix[1:].isalpha() or not self.summary)

    def _save_model(self, path: Path) -> None:
        objects = {name: getattr(self, name) for name in ("preprocess", "model", "baseline", "offsets")}
        objects["reference"] = reference = copy.copy(self.reference)
        if reference is not None:
            reference.labels_ = reference.labels_ | {name: self._classes(name) for name in self._kept_labels}
        extra = {"plan": self.plan.stored()}
        storage.save(path, objects, extra | {name: getattr(self, name) for name in _OF_CELLS})

    def _write(self, folder: Path) -> None:
        if self._page is None:
            return super()._write(folder)
        self._save_model(folder / MODEL)
        write_text(folder / REPORT, self.report())
        if self._frame is not None:
            write_table(self._annotated(self._frame), folder / EMBEDDING)

    def _open(self, data: Any, options: FileOptions) -> Table:
        data, genes = representation(data, self.use_rep) if self.use_rep else data, self.cells and not self.use_rep
        padded = self.preprocess.counts or (genes and len(self.features) >= _MANY_GENES)
        design = self.offsets.columns_ if self.offsets else self.summary.get("config", {}).get("batch_key") or ()
        design = [*design, *getattr(options, "batch_key", ())]
        table = open_new(data, options, self.plan, absent_as_zero=padded, design=design)
        if self.preprocess.counts:
            check_counts(next(table.read()))
        return table

    def _placement(self, table: Table, options: EmbedOptions, anew: bool = False) -> Placement:
        label, fitted = options.label, self.summary.get("config", {}).get("label")
        if anew and label is None and self.reference and fitted in self.reference.labels_:
            label = fitted
        return planned(self, table, options.batch_key, label, anew)

    def _classes(self, label: str) -> Classes:
        """A column of the fitted rows: from the model if it keeps it, or else from the cells or the embedding."""
        assert self.reference is not None
        if label in self.reference.labels_:
            return self.reference.labels_[label]
        if self._frame is None and self.folder is None:
            raise InputError(
                f"This model holds no column of classes {label!r}. Use the run's folder, or save the model with "
                f"labels={label!r}. {near_misses(label, self.reference.labels_)}"
            )
        columns = self._annotated(self.embedding).drop(columns=value_names(self, False))
        classes = self.reference.classes(columns[label]) if label in columns else None
        if classes is None:
            others = [name for name in columns if name != label]
            raise InputError(f"The fitted rows have no column of classes {label!r}. {near_misses(label, others)}")
        return classes

    def _annotated(self, embedding: pd.DataFrame) -> pd.DataFrame:
        """With the cells' `obs` as it now is. Cells are usually annotated after the fit, and some dropped."""
        if self.adata is None:
            return embedding
        obs, values = self.adata.obs.rename(columns=str), value_names(self, False)
        if not obs.index.equals(self._names):
            if not obs.index.is_unique:
                return embedding
            obs = obs.reindex(self._names)
        obs = obs.drop(columns=values, errors="ignore").set_axis(embedding.index)
        earlier = embedding.drop(columns=[*values, *obs.columns], errors="ignore")
        return pd.concat([earlier, obs, embedding[values]], axis=1)

    def _about(self) -> str:
        method = self.summary.get("method", type(self.model).__name__)
        return f"{method}, {len(self.features):,} features to {len(self.model.eigenvalues_)}"


def _keywords(arguments: dict[str, Any], *without: str) -> dict[str, Any]:
    """A method's options, from the `locals()` of its first line."""
    return {name: value for name, value in arguments.items() if name not in ("self", "X", *without)}


def indexed_as(data: Any, frame: pd.DataFrame, layout: Layout, kept: np.ndarray | None = None) -> pd.DataFrame:
    """With the index of the user's frame, or of its rows that were `kept`, so that the two join."""
    if not isinstance(data, pd.DataFrame) or layout.transpose:
        return frame
    return frame.set_axis(data.index if kept is None else data.index[kept])
