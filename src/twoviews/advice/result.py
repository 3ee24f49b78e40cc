"""The advice as a value."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from twoviews.core.errors import InputError
from twoviews.core.summary import SUMMARY, VERSIONS, read_summary


@dataclass(frozen=True, repr=False)
class Advice:
    """docs/advice.md describes each field. `method`, `inject` and `command` are None if nothing could be ranked."""

    verdict: str
    reasons: list[str]
    confident: bool
    method: str | None
    inject: str | None
    command: str | None
    ranked_by: str | None
    labels: int
    ranking: list[dict[str, Any]]
    trials: list[dict[str, Any]]
    rounds: list[dict[str, int]]
    steps: int
    seconds: float
    source: str | None
    settings: dict[str, Any]
    data: dict[str, Any]
    device: str
    versions: dict[str, str]
    files: list[str] = field(default_factory=list)  # beside its summary, once it is stored

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *self.reasons, *filter(None, [self.command])])

    @classmethod
    def of(cls, summary: dict[str, Any]) -> Self:
        summary = {"files": [], **summary}
        return cls(**{each.name: summary[each.name] for each in fields(cls)})

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": VERSIONS["advice"], "kind": "advice", **asdict(self)}


def load_advice(folder: str | Path) -> Advice:
    """Read what `twoviews diagnose IMAGES` wrote."""
    summary = read_summary(Path(folder))
    if summary["kind"] != "advice":
        raise InputError(f"{folder} holds a run, not advice. Open it with twoviews.load.")
    try:
        return Advice.of(summary)
    except KeyError as error:
        raise InputError(f"The {SUMMARY} in {folder} is damaged: it lacks {error}. Copy it again.") from error
