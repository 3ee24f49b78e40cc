"""What a sweep asks of its folder, beyond what any run does: no finished result is lost without --overwrite."""

import json
from collections.abc import Sequence

from twoviews.core.errors import InputError
from twoviews.core.files import write_text
from twoviews.core.folder import SWEEP_MARK, RunFolder
from twoviews.core.summary import VERSIONS
from twoviews.studies.sweep.cells import Cell


def refuse_losses(folder: RunFolder, title: str, cells: Sequence[Cell]) -> None:
    """Refuse to replace results that this study would not give again."""
    out, earlier = folder.path, folder.summary
    if folder.overwrite or not earlier:
        return
    remedy = "Choose another --out, or add --overwrite to replace its tables and report. Its cells are kept either way."
    if earlier.get("title") != title:
        raise InputError(f"{out} holds the results of `{earlier.get('title')}`. {remedy}")
    if lost := set(earlier.get("finished", ())) - {cell.key for cell in cells}:
        raise InputError(
            f"{out} holds results that this study lacks ({len(lost):,}, such as {min(lost).partition('/')[0]}), so "
            f"the settings, the images or the preset have changed. {remedy}"
        )


def mark(folder: RunFolder) -> None:
    """Before the first cell starts, so that the folder of a killed sweep is known for one."""
    if SWEEP_MARK not in folder.files:
        write_text(folder.path / SWEEP_MARK, json.dumps({"format_version": VERSIONS["sweep"], "kind": "sweep"}) + "\n")
        folder.files.add(SWEEP_MARK)
