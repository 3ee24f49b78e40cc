"""The run of `compare`."""

from pathlib import Path

import pandas as pd

from twoviews.comparison.results import TEXTS
from twoviews.core.errors import InputError
from twoviews.core.files import write_text
from twoviews.core.summary import REPORT
from twoviews.jobs.run import Run
from twoviews.tables import write_table
from twoviews.tables._source import ESCAPED

RESULTS = "results.csv"


class CompareRun(Run):
    """The features that differ between groups. It holds results, and no model to apply to new rows.

    >>> import twoviews as tv
    >>> run = tv.compare(tv.simulate.assay(), "diet", group="group", batch_key="batch", order="order", qc="kind=qc")
    >>> list(run.summary["hits"])
    ['treated vs control']
    >>> list(tv.load("diet").results)[:7]
    ['feature', 'contrast', 'effect', 'low', 'high', 'p', 'q']
    """

    _results: pd.DataFrame | None = None  # of a run that was made in this process

    @property
    def results(self) -> pd.DataFrame:
        """A row for each feature and contrast, as in results.csv."""
        if self._results is not None:
            return self._results.copy()
        path, texts = self._stored() / RESULTS, dict.fromkeys(TEXTS, str)
        frame = pd.read_csv(path, dtype=texts, keep_default_na=False, na_values=[""])
        for name in TEXTS:
            frame[name] = frame[name].fillna("").str.replace(ESCAPED, r"\1", regex=True)
        return frame.astype(dict.fromkeys(frame.columns.difference([*TEXTS, "samples", "unreliable"]), float))

    def _write(self, folder: Path) -> None:
        if self._results is None:
            return super()._write(folder)
        write_table(self._results, folder / RESULTS)
        write_text(folder / REPORT, self.report())

    def _no_model(self) -> InputError:
        return InputError(f"A comparison has no model to apply or to save alone. Its results are in {RESULTS}.")

    def _about(self) -> str:
        return f"a comparison of {self.summary['data']['features']:,} features by {self.summary['config']['group']}"
