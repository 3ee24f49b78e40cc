"""The advice as a value, and its folder."""

import json
import os
from contextlib import nullcontext
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from twoviews.core.errors import InputError
from twoviews.core.folders_before import SUMMARY, atomic, is_other_work, read_summary, refuse_existing, refuse_newer

FORMAT_VERSION = 1
KIND, REPORT = "advice", "report.html"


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

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *self.reasons, *filter(None, [self.command])])

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, "kind": KIND, **asdict(self)}


def load_advice(folder: str | Path) -> Advice:
    """Read what `twoviews diagnose IMAGES` wrote."""
    summary = read_summary(Path(folder))
    if summary["kind"] != KIND:
        raise InputError(f"{folder} holds a run, not advice. Open it with twoviews.load.")
    refuse_newer(folder, summary["format_version"], FORMAT_VERSION)
    try:
        return Advice(**{field.name: summary[field.name] for field in fields(Advice)})
    except KeyError as error:
        raise InputError(f"The {SUMMARY} in {folder} is damaged: it lacks {error}. Copy it again.") from error


def check_out(out: Path, overwrite: bool) -> None:
    """Refuse a folder that cannot take the advice. Even `overwrite` replaces only earlier advice."""
    if is_other_work(out) or ((out / SUMMARY).exists() and read_summary(out)["kind"] != KIND):
        raise InputError(f"{out} exists, and is not earlier advice. Choose another --out.")
    refuse_existing(out, overwrite)
    nearest = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{nearest} is not a folder that you can write in. Choose another --out.")


def save(advice: Advice, out: Path, page: str | None) -> None:
    """A new folder appears whole. In one that exists, other files stay."""
    summary = json.dumps(advice.to_dict(), indent=2, allow_nan=False) + "\n"
    with nullcontext(out) if out.is_dir() else atomic(out) as folder:
        for name, text in [(REPORT, page), (SUMMARY, summary)]:
            if text is None:
                (folder / name).unlink(missing_ok=True)  # it would describe the earlier advice
                continue
            with atomic(folder / name) as scratch:
                scratch.write_text(text, encoding="utf-8", errors="replace")
