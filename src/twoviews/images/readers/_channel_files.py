"""Images whose channels lie in separate files, grouped by parts of their names or by columns of a sample sheet."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from twoviews.core.errors import InputError, listing, warn
from twoviews.images.readers._catalogue import Catalogue
from twoviews.images.readers._decode import ChannelFiles
from twoviews.images.readers._folders import list_files
from twoviews.tables import read_sheet

Groups = list[list[str]]  # for each image, the file of each channel
_USUAL = re.compile(r"(?<![a-z])(?:w|ch)\d+", re.IGNORECASE)  # as MetaMorph, Harmony and Leica's software name them


def list_channel_files(root: Path, names: list[str], given: Sequence[str], sheet: str | Path | None) -> Catalogue:
    """`given` names a column of the sheet for each channel, or else the part of a path that marks it.

    In a mark, ? stands for any one character. An image has the name of its first channel's file.
    """
    table = read_sheet(Path(sheet)).rename(columns=str.casefold) if sheet else None
    columns = [name.casefold() for name in given]
    if table is not None and set(columns) <= set(table):
        channels = list(given)
        groups, skipped = _by_sheet(names, table[columns].fillna("").astype(str).to_numpy().tolist())
    else:
        channels = _expanded(given, names)
        groups, skipped = _by_marks(names, channels)
    if not groups:
        raise InputError(
            f"No image in {root} has a file for each of {listing(channels)}. "
            f"{listing(f'{name} ({why})' for name, why in skipped.items()) if skipped else 'Check --channel-files'}."
        )
    groups.sort()
    # A folder that holds one channel is not a class.
    catalogue = list_files(root, [_without_folder(files[0], channels[0]) for files in groups])
    pictures = [ChannelFiles(tuple(root.absolute() / name for name in files)) for files in groups]
    firsts = [files[0] for files in groups]
    return replace(catalogue, names=firsts, pictures=pictures, channel_files=tuple(channels), incomplete=skipped)


def warn_if_channels(names: list[str], where: object) -> None:
    """Say so if every file seems to be one channel of an image."""
    found = [_USUAL.findall(name.rpartition("/")[2]) for name in names[:2000]]
    if not all(found) or not 1 < len(marks := sorted({each[-1] for each in found})) <= 8:
        return
    groups, _ = _by_marks(names, marks)
    if len(groups) * len(marks) >= 0.9 * len(names):
        warn(
            f"Each file in {where} is read as an image of its own. If they are channels, "
            f"add --channel-files {','.join(marks)}."
        )


def _pattern(mark: str) -> str:
    """So that ch1 is not found in ch10."""
    return re.escape(mark).replace(r"\?", "[^/]") + (r"(?!\d)" if mark[-1].isdigit() else "")


def _expanded(marks: Sequence[str], names: list[str]) -> list[str]:
    channels: list[str] = []
    for mark in marks:
        pattern = re.compile(_pattern(mark))
        found = {matches[-1] for name in names if (matches := pattern.findall(name))}
        if not found:
            raise InputError(
                f"--channel-files has {mark!r}, which is in no file's name, such as {names[0]}. "
                "If it is a column of a sample sheet, give the sheet with --metadata."
            )
        channels += sorted(found)
    return list(dict.fromkeys(channels))


def _by_marks(names: list[str], marks: list[str]) -> tuple[Groups, dict[str, str]]:
    """The last mark in a path says which channel it is. Also returns why any image is left out."""
    any_mark = re.compile("|".join(_pattern(mark) for mark in sorted(marks, key=len, reverse=True)))
    images: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name in names:
        if matches := list(any_mark.finditer(name)):
            last = matches[-1]
            images[_without_folder(name[: last.start()], last[0]), name[last.end() :]][last[0]] = name
    groups, skipped = [], {}
    for files in images.values():
        if lacking := [mark for mark in marks if mark not in files]:
            skipped[min(files.values())] = f"no file for {listing(lacking)}"
        else:
            groups.append([files[mark] for mark in marks])
    return groups, skipped


def _by_sheet(names: list[str], rows: list[list[str]]) -> tuple[Groups, dict[str, str]]:
    """A path in the sheet may have more leading folders than the file's name, or fewer."""
    ending_in: dict[str, list[str]] = defaultdict(list)
    for name in names:
        for ending in _endings(name):
            ending_in[ending].append(name)
    whole = set(names)

    def file_for(cell: str) -> str | None:
        endings = _endings(cell.strip().replace("\\", "/"))
        if longest := next((ending for ending in endings if ending in whole), None):
            return longest
        found = ending_in.get(endings[0], [])
        if len(found) > 1:
            raise InputError(f"The sheet's {cell} fits {listing(found, 3)}. Write the full paths.")
        return found[0] if found else None

    groups, skipped = [], {}
    for cells in dict.fromkeys(map(tuple, rows)):
        files = [file_for(cell) for cell in cells]
        present = [name for name in files if name]
        if len(present) == len(files):
            groups.append(present)
        elif present:
            lacking = [repr(cell) for cell, name in zip(cells, files, strict=True) if not name]
            skipped[present[0]] = f"no file {listing(lacking)}"
    return groups, skipped


def _endings(path: str) -> list[str]:
    """The path, then the same without its first folder, and so on."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _without_folder(path: str, folder: str) -> str:
    *folders, file = path.split("/")
    return "/".join([*(name for name in folders if name != folder.strip("/")), file])
