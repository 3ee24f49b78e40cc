"""What stopped a reading or a job, as plain data, which can pass between processes."""

import traceback
from dataclasses import dataclass, field
from typing import Any, Self

from twoviews.core.errors import InputError, Question
from twoviews.core.summary import plain


@dataclass(frozen=True)
class Problem:
    message: str  # with the command line's flags, by which the page finds the settings that can mend it
    question: str = ""
    answers: dict[str, dict[str, Any]] = field(default_factory=dict)  # the options that each gives

    @classmethod
    def of(cls, error: BaseException) -> Self:
        if isinstance(error, Question):
            return cls(error.args[0], error.question, plain(error.answers))
        if isinstance(error, InputError):
            return cls(error.args[0])
        if isinstance(error, OSError):
            return cls(str(error))
        traceback.print_exception(error)
        return cls(f"twoviews has a fault: {error!r}. The window in which the app was started shows where.")
