"""The choice of a table's features: its numeric columns, less those that an option names or that raise a doubt."""

from collections import defaultdict

from twoviews.core.errors import listing, warn
from twoviews.core.progress import note
from twoviews.dataset.doubts import Reasons, doubts, ids_and_dates, measured_in_qcs, never_features, outside_the_run
from twoviews.dataset.options import ReadOptions
from twoviews.dataset.plan import Plan
from twoviews.dataset.sheet import numbers_in
from twoviews.design import Design
from twoviews.tables import Columns, Table
from twoviews.tables._typed import stored_as_text
from twoviews.tables.axis import axis_of
from twoviews.tables.columns import match_columns

ROWS_JUDGED = 2000  # the first of a table, by which its columns are judged
_MIXED = ("text", "xlsx", "parquet", "frame")  # the formats in which notes and measurements stand side by side


class Choice:
    """Names are judged before any value is read, and values afterwards. `--features` settles all doubts."""

    def __init__(self, options: ReadOptions, earlier: Plan | None) -> None:
        self._options, self._earlier = options, earlier or Plan([])
        self._predicting = "target" in options.named_columns().values()
        self.certain: Reasons = {}
        self.doubtful: Reasons = {}
        self._outside: Reasons = {}  # those that are in doubt only for their place
        self._measured: list[str] = []  # those of them that the QCs have cleared

    def columns(self) -> Columns:
        """For the reader."""
        options = self._options
        return Columns(list(options.named_columns()), options.ignore, options.features, self._measurements)

    def reconsider(self, table: Table, design: Design) -> bool:
        """Judge the features by their values, and return whether the choice has changed."""
        if self._options.features is not None or table.format not in _MIXED or table.program is not None:
            return False
        found = doubts(table.features, next(table.read())[:ROWS_JUDGED], design)
        found |= dict.fromkeys(stored_as_text(table), "it is stored as text")
        more_in_doubt = self._doubt(found)
        return self._clear(table, design) or more_in_doubt

    def _clear(self, table: Table, design: Design) -> bool:
        """Take back the named substances beside numbered peaks, if the QCs show them to be measured."""
        if self._predicting or not design.qc.any() or axis_of(table.features) is not None:
            return False
        for name in table.others.columns.intersection([name for name in self._outside if name in self.doubtful]):
            values = numbers_in(table, table.others[name])
            if values is not None and measured_in_qcs(name, values, design):
                self._measured.append(name)
                del self.doubtful[name]
        return bool(self._measured)

    def tell(self, table: Table) -> None:
        """Beside a calibration's spectrum, other numbers are usual, and need no warning."""
        by_reason = defaultdict(list)
        for name in table.others.columns.intersection(list(self.doubtful)):
            by_reason[self.doubtful[name]].append(name)
        if by_reason:
            named = "; ".join(f"{listing(names, 12)} ({reason})" for reason, names in by_reason.items())
            say = note if self._predicting else warn
            say(f"These columns may not be measurements, and are left alone: {named}. --features brings them back.")

    def _measurements(self, names: list[str]) -> list[str]:
        self.certain |= never_features(names)
        if self._options.features is None:
            known = match_columns([column.name for column in self._earlier.columns], names)
            self.certain |= dict.fromkeys(filter(None, known), "it was no feature in the earlier run")
            self._doubt(ids_and_dates([name for name in names if name not in self.certain]))
            rest = [name for name in names if name not in self.certain and name not in self.doubtful]
            self._outside = outside_the_run([name for name in rest if name not in self._measured], self._predicting)
            self._doubt(self._outside)
        return [name for name in names if name not in self.certain and name not in self.doubtful]

    def _doubt(self, found: Reasons) -> bool:
        """What an earlier run took for a feature stays one. Returns whether any doubt is new."""
        fitted = match_columns(list(found), self._earlier.features)
        new = [name for name, feature in zip(found, fitted, strict=True) if not feature and name not in self.doubtful]
        self.doubtful |= {name: found[name] for name in new}
        return bool(new)
