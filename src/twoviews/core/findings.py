"""What a job found when it tested itself. The verdict, the terminal's lines and the report's head all come from it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

Status = Literal["good", "caution", "harm"]
GOOD: Status = "good"
CAUTION: Status = "caution"  # the result may mislead, and the user can do something about it
HARM: Status = "harm"  # the result is worse than doing nothing, or is of no use
_WORST_FIRST = (HARM, CAUTION, GOOD)
MOST_REASONS = 4


@dataclass(frozen=True)
class Check:
    """One thing that was measured."""

    name: str  # for programs: a few words that do not change with the data
    status: Status
    sentence: str  # just one, which can stand alone as the verdict
    more: str = ""  # the evidence, or the remedy
    figure: float | None = None  # the number that the status rests on
    section: str | None = None  # the title of the report's section where it stands, if not in the head
    detail: bool = False  # while it is good, it stands only in that section

    @property
    def text(self) -> str:
        return f"{self.sentence} {self.more}".strip()


@dataclass
class Findings:
    """Checks in the order of their interest. The worst leads, and among equals the earliest."""

    checks: list[Check] = field(default_factory=list)

    @classmethod
    def of(cls, verdict: str, reasons: Iterable[str] = (), status: Status = GOOD) -> Self:
        """For a result that is one finding, with remarks on it."""
        return cls([Check("result", status, verdict), *(Check("remark", GOOD, reason) for reason in reasons)])

    @classmethod
    def stored(cls, summary: dict[str, Any]) -> Self:
        """From the entries of `summary`."""
        return cls([Check(**check) for check in summary["checks"]])

    def add(self, *checks: Check | None) -> None:
        """None stands for a check that did not apply."""
        self.checks += [check for check in checks if check is not None]

    @property
    def status(self) -> Status:
        return self._ranked()[0].status

    @property
    def verdict(self) -> str:
        """One sentence."""
        return self._ranked()[0].sentence

    @property
    def reasons(self) -> list[str]:
        """At most four more lines: the rest of the leading check, and then the next in rank."""
        leading, *following = self._head()
        return [*filter(None, [leading.more]), *(check.text for check in following)]

    @property
    def rest(self) -> list[Check]:
        """The checks for which the head has no room."""
        head = self._head()
        return [check for check in self._ranked() if check not in head]

    def summary(self) -> dict[str, Any]:
        """The entries of a run's summary."""
        checks = [asdict(check) for check in self.checks]
        return {"status": self.status, "verdict": self.verdict, "reasons": self.reasons, "checks": checks}

    def _ranked(self) -> list[Check]:
        return sorted(self.checks, key=lambda check: _WORST_FIRST.index(check.status))

    def _head(self) -> list[Check]:
        leading, *others = self._ranked()
        room = MOST_REASONS - bool(leading.more)
        following = [check for check in others if check.status != GOOD or not check.detail]
        return [leading, *following[:room]]
