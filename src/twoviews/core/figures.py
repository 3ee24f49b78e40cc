"""The figures of a report, which are also files of its run.

The page holds each figure as SVG, with the name of its file. So a figure is drawn once, and the two cannot differ.
"""

import base64
import re
from pathlib import Path

from twoviews.core.summary import REPORT

FIGURES = "figures"  # their folder in a run
_IN_THE_PAGE = re.compile(rb'data-file="([a-z0-9-]+\.svg)" src="data:image/svg\+xml;base64,([^"]*)"')


def figure_name(number: int, title: str) -> str:
    """Such as 03-the-map-by-batch.svg. It is safe on any disk, whatever the title holds."""
    words = re.findall(r"[a-z0-9]+", title.lower())
    return f"{number:02}-{'-'.join(words)[:60]}".rstrip("-") + ".svg"


def unpack_figures(run: Path) -> None:
    """Write the figures of the report in this folder, if it has one, beside it."""
    if not (run / REPORT).is_file():
        return
    for name, picture in _IN_THE_PAGE.findall((run / REPORT).read_bytes()):
        (run / FIGURES).mkdir(exist_ok=True)
        (run / FIGURES / name.decode()).write_bytes(base64.b64decode(picture))
