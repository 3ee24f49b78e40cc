"""Flow and mass cytometry: FCS files, alone or in a folder. Each file is a sample, and each row one of its events.

A channel is named by its marker, or else by its detector. The values are as stored: neither compensated nor
transformed. Time and the event's length are no features. The column `sample` is the file's name without its extension,
and a folder's rows also have `file`.
"""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError, listing, require, warn
from twoviews.core.progress import note
from twoviews.tables._matrices import MatrixReader, in_memory
from twoviews.tables._source import Layout, check_shape, check_whole, made_unique, parsing

_NO_MARKER = re.compile(r"time|(event|cell)[\W_]?(length|#|num(ber)?)|center|offset|width|residual", re.IGNORECASE)


def fcs_files(path: Path) -> list[Path]:
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [file for file in files if file.suffix.lower() == ".fcs" and not file.name.startswith(".")]


def open_fcs(path: Path, layout: Layout) -> MatrixReader:
    if layout.transpose:
        raise InputError(f"The format of {path} says which axis is the cells. Leave out --transpose.")
    files = fcs_files(path)
    check_whole(path, 2 * sum(file.stat().st_size for file in files))
    samples = [_events(file) for file in files]
    markers = [name for name in samples[0][0] if all(name in events for events, _ in samples)]
    if not markers:
        raise InputError(f"The files of {path} share no marker. Give the files of one panel.")
    if lost := sorted({name for events, _ in samples for name in events}.difference(markers)):
        warn(f"These channels are not in every file of {path}, and are left out: {listing(lost)}.")
    check_shape(path, sum(len(events) for events, _ in samples), len(markers))
    note(f"The values of {path} are taken as stored, neither compensated nor transformed.")

    described = []
    for file, (_, others) in zip(files, samples, strict=True):
        names = {"sample": file.stem, "file": file.name} if path.is_dir() else {"sample": file.stem}
        described.append(pd.DataFrame(names, others.index).join(others))
    X = np.vstack([events[markers].to_numpy() for events, _ in samples])
    return in_memory(path, X, markers, pd.concat(described, ignore_index=True))


def _events(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The channels that measure the cells, and the others."""
    flowio = require("flowio", "cells")
    with parsing(path, "FCS"), path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        data = flowio.FlowData(file, nextdata_offset=0)
        values = np.asarray(data.events).reshape(data.event_count, data.channel_count)
    if int(data.text.get("nextdata", "0")):
        warn(f"{path} holds several sets of events, and only the first is read.")
    names = []
    for detector, marker in zip(data.pnn_labels, data.pns_labels, strict=True):
        if not marker.strip() or _NO_MARKER.fullmatch(detector):
            names.append(detector)
        else:  # one marker may have an area and a height
            names.append(marker if data.pns_labels.count(marker) == 1 else f"{marker} {detector}")
    events = pd.DataFrame(values.astype(np.result_type(values, np.float32)), columns=made_unique(names)[0])
    is_marker = np.array([not _NO_MARKER.fullmatch(detector) for detector in data.pnn_labels])
    return events.loc[:, is_marker], events.loc[:, ~is_marker]
