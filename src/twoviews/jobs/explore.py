"""A finished run beside the table that it was made from: any feature, any sample, and the map by any column."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from twoviews.core.errors import InputError
from twoviews.core.matrices import dense
from twoviews.core.options import split_conditions
from twoviews.dataset.reading import Dataset
from twoviews.dataset.sheet import labels_of, sample_names
from twoviews.design.kinds import Kind, kind_of, numbers_of
from twoviews.jobs.compare_run import CompareRun
from twoviews.jobs.correct_run import CorrectRun
from twoviews.jobs.run import Run
from twoviews.jobs.table_run import TableRun
from twoviews.report import explore as figures
from twoviews.report.correct_figures import run_axis
from twoviews.tables import rows_where
from twoviews.tables._source import Chunk
from twoviews.tables.axis import axis_of

MOST_VALUES = 200_000_000  # of a dense table, which is held in memory
_MOST_MAPPED = 10_000_000  # values. Of a larger table, evenly spaced features make the map
_MOST_DRAWN = 5_000  # samples
_FEWEST_OTHERS, _MOST_OTHERS = 10, 200  # samples behind the one that is picked


class Exploration:
    """`dataset` is the run's input, read with the run's options. Features and samples go by their names.

    >>> import twoviews as tv
    >>> from twoviews.jobs.explore import Exploration
    >>> data = tv.read(tv.simulate.assay(), batch_key="batch", order="order", qc="kind=qc")
    >>> exploration = Exploration(tv.correct(data, check=False), data)
    >>> exploration.feature("m01").shape, list(exploration.feature("m01"))
    ((164, 2), ['before', 'after'])
    >>> exploration.plot_feature("m01", colour="batch").savefig("m01.svg")
    """

    def __init__(self, run: Run, dataset: Dataset) -> None:
        table = dataset.table
        if not sparse.issparse(next(table.read())) and len(table) * len(table.features) > MOST_VALUES:
            raise InputError(f"A table of more than {MOST_VALUES:,} values cannot be explored here. See the report.")
        if len(table) != run.summary["data"]["rows"]:
            raise InputError(f"{dataset.name} has changed since this run was made. Run it again, or see the report.")
        self.run, self.dataset, self.sheet = run, dataset, dataset.sheet
        self.features = dataset.features
        self.samples = sample_names(self.sheet, [dataset.options.order, *dataset.options.batch_key, *self._targets])
        self._row_of = {name: row for row, name in enumerate(self.samples)}
        self._stages: dict[str, Chunk] = {"as measured": dataset.values}
        if isinstance(run, CorrectRun):
            self._stages = {"before": self._stages["as measured"], "after": run.values}
        self._results = run.results if isinstance(run, CompareRun) else None

    # What there is to look at

    @cached_property
    def suspects(self) -> dict[str, str]:
        """The samples that the run found odd, with its reason for each."""
        summary = self.run.summary
        found = summary.get("suspects") or (summary.get("scores") or {}).get("suspects") or []
        return {
            self.samples[each["row"] - 1]: " ".join(filter(None, [each.get("target"), each["reason"]]))
            for each in found
        }

    @cached_property
    def colours(self) -> list[str]:
        """The columns that are no ids, and so can colour a plot."""
        return [
            name
            for name, column in self._columns.items()
            if column.nunique() > 1 and (column.nunique() <= len(column) / 2 or kind_of(column) is Kind.QUANTITY)
        ]

    @cached_property
    def contrasts(self) -> list[str]:
        """Of a comparison: those that have an effect."""
        return [] if self._results is None else list(self._results.dropna(subset="effect")["contrast"].unique())

    def has(self, what: str, name: str) -> bool:
        """Whether there is such a colour, contrast, feature or sample."""
        known = {"colour": self.colours, "contrast": self.contrasts, "feature": self.features, "sample": self.samples}
        return name in known[what]

    def first_picks(self) -> dict[str, str]:
        """The colour, contrast, feature and sample to begin with. The first two are empty if there are none."""
        options, contrast = self.dataset.options, next(iter(self.contrasts), "")
        telling = [getattr(options, "group", None), *self._targets, options.label, *options.batch_key, *self.colours]
        return {
            "colour": next((name for name in telling if name in self.colours), ""),
            "contrast": contrast,
            "feature": self.strongest(contrast)["feature"].iloc[0] if contrast else self.features[0],
            "sample": next(iter(self.suspects), self.samples[0]),
        }

    def strongest(self, contrast: str) -> pd.DataFrame:
        """A comparison's results for one contrast, by rising p."""
        assert self._results is not None
        return self._results[self._results["contrast"] == contrast].sort_values("p", kind="stable")

    def exclusion(self, sample: str) -> tuple[str, int]:
        """The COL=VALUE for `exclude` that picks this sample with the fewest other rows, and how many rows it picks.

        It is empty if no column comes near to naming the sample.
        """
        row, counts = self._row_of[sample], {}
        for name in self._naming_columns:
            value = self.sheet[name].iloc[row : row + 1].astype("string").fillna("").iloc[0]
            condition = f"{name}={value}"
            if value and split_conditions(f"{condition},{condition}") == [(name, value)] * 2:
                counts[condition] = int(rows_where(self.sheet, condition).sum())
        condition = min(counts, key=counts.__getitem__, default="")
        return (condition, counts[condition]) if condition else ("", 0)

    # The numbers

    def feature(self, name: str) -> pd.DataFrame:
        """Its value in each sample: as measured, or before and after a correction."""
        column = [self.features.index(name)]
        return pd.DataFrame({stage: dense(X[:, column]).ravel() for stage, X in self._stages.items()})

    @cached_property
    def maps(self) -> dict[str, pd.DataFrame]:
        """Two coordinates for each sample: the run's embedding, or else the principal components at each stage."""
        if isinstance(self.run, TableRun):
            embedding = self.run.embedding.iloc[:, -len(self.run.model.eigenvalues_) :]
            return {"the embedding": embedding.reset_index(drop=True).assign(row=range(len(embedding))).iloc[:, :2]}
        return {stage: self._components(X) for stage, X in self._stages.items()}

    # The figures. `colour` names a column, and `sample` is ringed

    def plot_feature(self, name: str, colour: str = "", sample: str = "") -> Figure:
        """Along the run. In a comparison it is also shown by the column."""
        places, label = run_axis(self.dataset.design, self.dataset.options.order)
        run = pd.Series(places, name=label)
        values, points = self.feature(name), self._points(colour, sample)
        return figures.feature_figure(name, values, run, points, self._in_logs, by_colour=self._results is not None)

    def plot_map(self, colour: str = "", sample: str = "") -> Figure:
        return figures.map_figure(self.maps, self._points(colour, sample))

    def plot_volcano(self, contrast: str, feature: str = "") -> Figure:
        raw = self.run.summary["config"].get("scale") == "raw"
        return figures.volcano_figure(self.strongest(contrast), raw, feature)

    def plot_sample(self, name: str) -> Figure:
        """Its spectrum among those of its batch. Features that are no spectrum stand in the order of their medians."""
        X, row = list(self._stages.values())[-1], self._row_of[name]
        batch, is_other = self.dataset.design.finest, np.arange(X.shape[0]) != row
        in_its_batch = is_other & (batch == batch[row])
        by_batch = _FEWEST_OTHERS <= in_its_batch.sum() < is_other.sum()
        rows, label = np.flatnonzero(in_its_batch if by_batch else is_other), "its batch" if by_batch else "the others"
        others, own = dense(X[rows[:: 1 + len(rows) // _MOST_OTHERS]]), dense(X[[row]]).ravel()
        if self.dataset.plan.spectrum:
            axis = axis_of(self.features)
            return figures.spectrum_figure(name, np.arange(len(own)) + 1 if axis is None else axis, own, others, label)
        if self.dataset.plan.scale == "counts":  # whose zeros are values
            return figures.profile_figure(name, own + 1, others + 1, label, in_logs=True)
        return figures.profile_figure(name, own, others, label, self._in_logs)

    @property
    def _targets(self) -> tuple[str, ...]:
        return getattr(self.dataset.options, "target", ())

    @property
    def _in_logs(self) -> bool:
        scale = self.run.summary["config"].get("scale") or self.dataset.plan.scale
        return scale == "raw" and not self.dataset.plan.spectrum

    @cached_property
    def _columns(self) -> pd.DataFrame:
        """The sheet, with words such as NA as missing values."""
        columns = {name: labels_of(self.dataset.table, name) for name in self.sheet}
        return pd.DataFrame(columns, self.sheet.index).reset_index(drop=True)

    @cached_property
    def _naming_columns(self) -> list[str]:
        """Those with a value for every few rows, but for measured ones. Text comes first."""
        numbers = {name: numbers_of(column) for name, column in self._columns.items() if name not in self._targets}
        texts = [name for name, values in numbers.items() if values is None]
        whole = [name for name, values in numbers.items() if values is not None and not np.nansum(values % 1)]
        fewest = min(len(self.sheet) / 3, 10)
        return [name for name in texts + whole if self.sheet[name].nunique() >= fewest]

    def _points(self, colour: str, sample: str) -> figures.Points:
        n_samples, picked = len(self.samples), self._row_of.get(sample)
        drawn = np.random.default_rng(0).permutation(n_samples) < _MOST_DRAWN
        drawn[[] if picked is None else picked] = True
        column = self._columns[colour] if colour else None
        return figures.Points(np.array(self.samples, object), column, self.dataset.design.qc, drawn, picked)

    def _components(self, X: Chunk) -> pd.DataFrame:
        """Of the study rows, so that failed QCs and blanks do not turn the axes.

        Each feature has the same weight, unless they are a spectrum. A missing value counts as the mean.
        """
        study = self.dataset.design.study
        values = pd.DataFrame(dense(X[:, :: 1 + X.shape[0] * X.shape[1] // _MOST_MAPPED]))
        if self._in_logs:
            values = np.log(values.where(values > 0))
        values = values - values[study].mean()
        if not self.dataset.plan.spectrum:
            values = values / values[study].std()
        Z = np.nan_to_num(values.to_numpy(float), posinf=0, neginf=0)
        Z = np.pad(Z, [(0, 0), (0, 1)])  # so that there are two components
        _, singular, loadings = randomized_svd(Z[study], 2, random_state=0)
        shares = singular**2 / max(np.sum(Z[study] ** 2), np.finfo(float).tiny)
        return pd.DataFrame(Z @ loadings.T, columns=[f"PC{i + 1}, {share:.0%}" for i, share in enumerate(shares)])


def first_rows_of(path: Path, n_rows: int = 200) -> dict[str, list[str]]:
    """The columns of a CSV file that a job wrote, as text, with its predictions rounded."""
    frame = pd.read_csv(path, nrows=n_rows, dtype=str, keep_default_na=False)
    for name, column in frame.items():
        if (numbers := numbers_of(column)) is not None and column.str.contains(r"\.\d{5}").any():
            frame[name] = ["" if np.isnan(number) else f"{number:.4g}" for number in numbers]
    return frame.to_dict("list")
