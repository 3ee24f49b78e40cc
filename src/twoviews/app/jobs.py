"""The jobs in the user's words. Their settings are the options that they declare."""

import inspect
import re
from collections.abc import Callable
from dataclasses import Field, dataclass, fields
from functools import cached_property
from typing import Any, get_args

from twoviews.core.errors import InputError
from twoviews.core.options import Options
from twoviews.dataset.options import FileOptions
from twoviews.jobs.calibrate import calibrate
from twoviews.jobs.calibrate_options import CalibrateOptions
from twoviews.jobs.compare import compare
from twoviews.jobs.compare_options import CompareOptions
from twoviews.jobs.correct import correct
from twoviews.jobs.correct_options import CorrectOptions
from twoviews.jobs.fit import fit
from twoviews.jobs.options import BackboneOptions, FitOptions
from twoviews.jobs.predict import predict

FLAG = re.compile(r"(?<![^\s(])--([a-z][a-z-]*)")  # an option, as a message names it
# The sheet is one of the files. The others are for images, or would reach beyond this machine.
_NOT_OFFERED = {"metadata", "scheduler", *(each.name for each in fields(BackboneOptions))}
_LABELS = {
    "background": "Blank rows",
    "batch_key": "Batch",
    "covariates": "Adjust for",
    "exclude": "Excluded rows",
    "group": "Groups to compare",
    "groups": "Lot or year",
    "ignore": "Not used",
    "label": "Known class or value",
    "like": "Earlier run",
    "long": "Columns of a long table",
    "max_d_ratio": "Largest D-ratio",
    "max_missing": "Largest share missing",
    "max_rsd": "Largest RSD in QCs",
    "metadata": "Sample sheet",
    "min_blank_ratio": "Least ratio to blanks",
    "missing": "Marks of missing cells",
    "order": "Run order",
    "pairs": "Paired subject",
    "protect": "Biology to keep",
    "qc": "QC rows",
    "reference": "Reference group",
    "replicates": "Id of replicates",
    "sheet": "Worksheet or layer",
    "target": "Value to predict",
    "transpose": "Samples are in columns",
    "validate": "Validation rows",
}


def label_of(option: str) -> str:
    return _LABELS.get(option, option.replace("_", " ").capitalize())


@dataclass(frozen=True)
class Setting:
    """An option, as a control."""

    declared: Field[Any]

    @property
    def name(self) -> str:
        return self.declared.name

    @property
    def help(self) -> str:
        return self.declared.metadata["help"].replace("`", "")

    @property
    def metavar(self) -> str:
        return self.declared.metadata["metavar"] or ""

    @property
    def is_role(self) -> bool:
        """Whether it gives whole columns their role."""
        return self.metavar in ("COL", "COL,COL")

    @property
    def is_optional(self) -> bool:
        """Whether the job decides, unless it is given."""
        return self.declared.default is None

    @property
    def kind(self) -> type:
        """The type of what the user gives."""
        declared = {self.declared.type, *get_args(self.declared.type)}
        return next((each for each in (str, bool, int, float) if each in declared), str)

    def parsed(self, text: str) -> Any:
        """The option's value from a control's. None stands for the default."""
        if not text.strip():
            return None
        if self.kind is bool:
            return text == "yes"
        if self.metavar == "COL,COL":
            return [text]  # the name itself may hold a comma
        try:
            return self.kind(text)
        except ValueError as error:
            wanted = "a whole number" if self.kind is int else "a number"
            raise InputError(f"{label_of(self.name)} takes {wanted}, and not {text!r}.") from error


@dataclass(frozen=True)
class Job:
    title: str
    gives: str
    kind: str  # of its run
    function: Callable[..., Any]
    options: type[Options]
    first: tuple[str, ...]  # the settings that are shown without being asked for

    @cached_property
    def settings(self) -> dict[str, Setting]:
        """The options that its function takes."""
        parameters = inspect.signature(self.function).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        declared = {each.name: each for each in fields(self.options) if takes_all or each.name in parameters}
        own_first = [name for group in self.options.__mro__ for name in inspect.get_annotations(group)]
        return {name: Setting(declared[name]) for name in own_first if name in declared and name not in _NOT_OFFERED}


_RUN = ("batch_key", "order", "qc")
JOBS = {
    "fit": Job(
        "Map",
        "See which samples are alike, without batch or instrument.",
        "table",
        fit,
        FitOptions,
        ("label", "replicates", *_RUN),
    ),
    "correct": Job(
        "Correct",
        "Get your table back without batch effects and drift.",
        "correction",
        correct,
        CorrectOptions,
        (*_RUN, "protect", "validate", "background"),
    ),
    "compare": Job(
        "Compare groups",
        "Find the features that differ between groups.",
        "comparison",
        compare,
        CompareOptions,
        ("group", "reference", "replicates", *_RUN),
    ),
    "calibrate": Job(
        "Calibrate",
        "Learn to predict a reference value from spectra.",
        "calibration",
        calibrate,
        CalibrateOptions,
        ("target", "replicates", "batch_key"),
    ),
    "predict": Job("Predict", "Apply one of your calibrations to new samples.", "prediction", predict, FileOptions, ()),
}
