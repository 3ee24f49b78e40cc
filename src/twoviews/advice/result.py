"""The advice as a value."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from twoviews.core.errors import InputError
from twoviews.core.findings import CAUTION, GOOD, Status
from twoviews.core.private import without_paths
from twoviews.core.summary import SUMMARY, VERSIONS, read_summary


@dataclass(frozen=True, repr=False)
class Advice:
    """The verdict on a set of images, with all that it rests on.

    `command` is the advice: a `fit` of the frozen encoder `backbone`, or if that is None a `train`. `method` and
    `inject` are the best way of training in either case, or None if no training was ranked or advised.

    `comparison` has the frozen encoders and the last two trials, best first by the score `compared_by`, each with its
    command. `ranking` has the trials alone, by `ranked_by`, and `trials` all their scores in each of the `rounds`.
    `left_out` says what could not be tried. `confident` is whether the winner leads all others by two standard errors.

    >>> import numpy as np
    >>> from twoviews.advice import diagnose_images
    >>> images = np.random.default_rng(0).integers(256, size=(32, 3, 8, 8), dtype=np.uint8)
    >>> advice = diagnose_images(images, corruption="fog:1")
    >>> advice.backbone, advice.left_out
    (None, ['Public encoders were left out: `fit` has no setting corruption.'])
    """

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
    # Format 1 lacks these.
    backbone: str | None = None
    compared_by: str | None = None
    comparison: list[dict[str, Any]] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    @property
    def status(self) -> Status:
        return GOOD if self.confident else CAUTION

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *self.reasons, *self.left_out, *filter(None, [self.command])])

    @classmethod
    def of(cls, summary: dict[str, Any]) -> Self:
        summary = {"files": [], "backbone": None, "compared_by": None, "comparison": [], "left_out": [], **summary}
        return cls(**{each.name: summary[each.name] for each in fields(cls)})

    def shareable(self) -> Self:
        """As it is stored: absolute paths are cut to their names, in the commands too."""
        paths = [self.source, self.settings.get("metadata"), self.settings.get("init")]
        paths += [str(trial["inject"]).partition("from:")[2] for trial in self.trials]
        return self.of(without_paths(self.to_dict(), [path for path in paths if path]))

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": VERSIONS["advice"], "kind": "advice", "status": self.status, **asdict(self)}


def load_advice(folder: str | Path) -> Advice:
    """Read what `twoviews diagnose IMAGES` wrote.

    >>> import numpy as np
    >>> from twoviews.advice import diagnose_images, load_advice
    >>> images = np.random.default_rng(0).integers(256, size=(32, 8, 8, 3), dtype=np.uint8)
    >>> advice = diagnose_images(images, "kept-advice", encoders="none")
    >>> load_advice("kept-advice").command == advice.command
    True
    """
    summary = read_summary(Path(folder))
    if summary["kind"] != "advice":
        raise InputError(f"{folder} holds a run, not advice. Open it with twoviews.load.")
    try:
        return Advice.of(summary)
    except KeyError as error:
        raise InputError(f"The {SUMMARY} in {folder} is damaged: it lacks {error}. Copy it again.") from error
