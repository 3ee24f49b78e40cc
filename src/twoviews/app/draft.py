"""The next job, while the user puts it together: the options that the columns suggest, under those that were chosen."""

from dataclasses import dataclass, field
from typing import Any, Self

from twoviews.app.jobs import FLAG, JOBS, Setting, label_of
from twoviews.app.problem import Problem
from twoviews.app.reading import Reading
from twoviews.app.request import Request
from twoviews.core.errors import InputError
from twoviews.dataset.plan import FEATURE, LEFT_ALONE, NOTE
from twoviews.tables.several import FILE

TABLE, SHEET, UNUSED = "table", "sheet", "unused"  # what a file is for
IGNORE = "ignore"
_ALL_COLUMNS = ":"  # as a range of features


@dataclass
class Draft:
    files: dict[str, str] = field(default_factory=dict)  # each upload's path, and what it is for
    job: str | None = None  # until the user or the columns choose one
    chosen: dict[str, Any] = field(default_factory=dict)  # None takes a suggestion back
    suggested: dict[str, Any] = field(default_factory=dict)
    brought_back: set[str] = field(default_factory=set)  # columns that are features, though the plan doubted it
    calibration: str | None = None
    all_settings: bool = False  # whether they are shown
    is_being_read: bool = False
    plain: Reading | None = None  # of the files, before any column has a role
    planned: Reading | None = None  # with the job's options
    problem: Problem | None = None

    @classmethod
    def of(cls, request: Request) -> Self:
        """To change a request, and run it again. It takes no suggestions."""
        chosen = dict.fromkeys(JOBS[request.job].settings) | request.options
        files = dict.fromkeys(request.tables, TABLE)
        if sheet := chosen.pop("metadata", None):
            files[sheet] = SHEET
        return cls(files, request.job, chosen, calibration=request.calibration)

    @property
    def tables(self) -> list[str]:
        return [path for path, use in self.files.items() if use == TABLE]

    @property
    def reading(self) -> Reading | None:
        return self.planned or self.plain

    @property
    def settings(self) -> dict[str, Setting]:
        """Until there is a job, those that concern the file."""
        return JOBS[self.job or "predict"].settings

    @property
    def options(self) -> dict[str, Any]:
        """The job's keywords."""
        chosen = {name: value for name, value in self.chosen.items() if name in self.settings}
        taken = self._roles(chosen)
        suggested = {name: value for name, value in self.suggested.items() if str(value) not in taken}
        options = {name: value for name, value in (suggested | chosen).items() if name in self.settings}
        options = self._with_those_brought_back(options)
        options["metadata"] = next((path for path, use in self.files.items() if use == SHEET), None)
        return {name: value for name, value in options.items() if value is not None}

    def request(self) -> Request:
        assert self.job is not None
        return Request(self.job, self.tables, self.options, self.calibration if self.job == "predict" else None)

    def what_is_lacking(self) -> str | None:
        """Why the job cannot start with these options, if it cannot."""
        if self.job == "predict" and self.calibration is None:
            return "There is no calibration yet. Calibrate first, on samples with reference values."
        try:
            JOBS[self.job or "predict"].options.of(self.options)
        except InputError as error:
            return error.args[0]
        return None

    def remedies(self) -> list[Setting]:
        """The settings that the problem's message names."""
        flags = FLAG.findall(self.problem.message) if self.problem else []
        names = dict.fromkeys(flag.removeprefix("no-").replace("-", "_") for flag in flags)
        return [self.settings[name] for name in names if name in self.settings]

    def tables_at_fault(self) -> dict[str, str]:
        """Of several tables, those that the problem's message names: their paths and their names."""
        names = {path: path.rpartition("/")[2] for path in self.tables}
        message = self.problem.message if self.problem and len(names) > 1 else ""
        return {path: name for path, name in names.items() if name in message}

    def text_of(self, name: str) -> str:
        """An option's value, as its control shows it."""
        value = self.options.get(name)
        if isinstance(value, bool):
            return "yes" if value else "no"
        return ",".join(value) if isinstance(value, list) else "" if value is None else str(value)

    def use_file(self, path: str, use: str) -> None:
        if use == SHEET:  # there is only one
            self.files = {other: UNUSED if was == SHEET else was for other, was in self.files.items()}
        self.files[path] = use

    def choose(self, name: str, value: Any) -> None:
        """Set an option. A column that it names loses any other role."""
        if name not in self.settings:
            return
        if self.settings[name].is_role:
            for column in _as_list(value):
                self._free(column)
        self.chosen[name] = value

    def answer(self, options: dict[str, Any]) -> None:
        """An answer that names columns adds them to those that have the role."""
        for name, value in options.items():
            if name == IGNORE or (name in self.settings and self.settings[name].is_role):
                for column in _as_list(value):
                    self.give_role(column, name)
            else:
                self.chosen[name] = value

    # The roles of columns

    def roles_shown(self) -> dict[str, str]:
        """For each column in sight: the option that names it, or else what the plan made of it."""
        assert self.reading is not None
        roles = dict.fromkeys(self.reading.first_rows, FEATURE)
        for column in self.reading.dataset.plan.columns:
            roles[column.name] = LEFT_ALONE if column.role == LEFT_ALONE else NOTE
        named = self._roles(self.options)
        return {column: named.get(column, role) for column, role in roles.items()}

    def roles_for(self, current: str) -> list[tuple[str, str]]:
        """The roles that a column can be given, with their names in the page."""
        plain = {FEATURE: "Measurement", IGNORE: label_of(IGNORE)}
        if current in (NOTE, LEFT_ALONE):
            plain[current] = current.capitalize()
        return [*plain.items(), *((name, label_of(name)) for name, each in self.settings.items() if each.is_role)]

    def left_alone(self) -> dict[str, str]:
        """The columns that may not be measurements and have no role yet, with the reason for each."""
        doubted = self.reading.dataset.plan.left_alone if self.reading and self.job != "predict" else {}
        named = self._roles(self.options)
        return {column: why for column, why in doubted.items() if column not in {*named, *self.brought_back}}

    def give_role(self, column: str, role: str) -> None:
        """`role` is an option that names columns, FEATURE, or anything else to leave it to the plan."""
        assert self.plain is not None
        self._free(column)
        if role == FEATURE and column not in self.plain.dataset.features:
            self.brought_back.add(column)
        elif role in self.settings:
            several = self.settings[role].metavar != "COL"
            self.chosen[role] = [*_as_list(self.options.get(role)), column] if several else column

    def _with_those_brought_back(self, options: dict[str, Any]) -> dict[str, Any]:
        """The features are then all columns, less those that the plan took for none and that have no role."""
        if not (self.brought_back and self.plain and "features" in self.settings):
            return options
        not_ignored = {*self._roles(options), *self.brought_back, FILE}
        others = [column for column in self.plain.dataset.sheet if column not in not_ignored]
        return options | {"features": _ALL_COLUMNS, IGNORE: [*_as_list(options.get(IGNORE)), *others] or None}

    def _free(self, column: str) -> None:
        self.brought_back.discard(column)
        if role := self._roles(self.options).get(column):
            self.chosen[role] = [name for name in _as_list(self.options[role]) if name != column] or None

    def _roles(self, options: dict[str, Any]) -> dict[str, str]:
        naming = [name for name, setting in self.settings.items() if setting.is_role or name == IGNORE]
        return {column: name for name in naming for column in _as_list(options.get(name))}


def _as_list(value: Any) -> list[str]:
    return [] if value is None else [value] if isinstance(value, str) else list(value)
