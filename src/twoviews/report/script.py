"""The one script that a page may run. The page's policy names it by its hash, and so allows no other."""

import base64
import hashlib
from dataclasses import dataclass
from importlib import resources


@dataclass(frozen=True)
class Script:
    code: str

    @property
    def digest(self) -> str:
        return base64.b64encode(hashlib.sha256(self.code.encode()).digest()).decode()


def sorting_script() -> Script:
    return Script(resources.files("twoviews.report").joinpath("sort.js").read_text(encoding="utf-8"))
