"""Which columns of a transposed table are its samples."""

import re
from collections import Counter
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pandas as pd

from twoviews.core.errors import InputError, Question, listing, near_misses, warn
from twoviews.tables._exports import Header, WideExport, chosen_quantity
from twoviews.tables._numbers import MISSING
from twoviews.tables._quantities import SAMPLE, quantities_in, rival_quantities
from twoviews.tables._source import Layout

_UNIT = r"\W*([(\[].*[)\]]|nm|cm-1)?"
AXIS = re.compile(rf"(wave[\W_]?(length|number)s?|(raman|chemical)[\W_]?shift|nm|cm-1|1/cm|ppm){_UNIT}", re.IGNORECASE)
_STATISTIC = r"(mean|average|avg|median|stdev|r?sd|cv)"
_KIND_OF_SAMPLE = r"(qc|pool|blank|sample)s?"
# What people work out in columns beside the samples. SD_1 may be a rat, so only the longer words take any ending.
_COMPUTED = re.compile(
    rf"({_KIND_OF_SAMPLE}[\W_]*)?%? ?{_STATISTIC}{_UNIT}|%? ?{_STATISTIC}[\W_]*(in |of )?{_KIND_OF_SAMPLE}{_UNIT}"
    r"|(mean|average|median|stdev|(adj[\W_]?)?[pq][\W_]?val(ue)?|padj|fdr|log2?[\W_]?fc"
    rf"|(log2?[\W_]?)?fold[\W_]?change)([\W_].*)?|(basemean|total|sum){_UNIT}",
    re.IGNORECASE,
)
_ANNOTATION = re.compile(
    r"((row|protein|alignment|average|avg|gene|effective|calc|exact|neutral|mol|entrez|adj|peak|feature)[\W_]*)*"
    r"(m[/_.]?z(med|min|max)?|rt(med|min|max)?|ri|retention.*|mass|mw|weight|ccs|charge|length|width|start|end|stop"
    r"|pos(ition)?|chr(om(osome)?)?|strand|gc|no|nr|number|index|id|entrez|score|fc|n?[\W_]?peptides|npeaks|#"
    rf"|{_COMPUTED.pattern}){_UNIT}|{AXIS.pattern}",
    re.IGNORECASE,
)
_MEAN, _SPREAD = ("average", "mean"), ("stdev", "sd")
_MOST_CLASSES = 1000


@dataclass
class Probe:
    """What the first rows show of each column."""

    headings: list[str]
    annotation: np.ndarray  # the cells of the rows above the values, less the header
    body: np.ndarray  # the cells of the first rows of values
    numeric: np.ndarray  # it may be a sample, having little text and not being the names' column
    is_text: np.ndarray
    has_numbers: np.ndarray
    described: np.ndarray  # some row of annotation has a cell for it


@dataclass
class Samples:
    places: np.ndarray
    ids: list[str]
    quantity: str | None = None
    offered: list[str | None] = field(default_factory=list)  # all the quantities that the file has
    parts: dict[str, list[str]] = field(default_factory=dict)  # of the ids, such as the experiment
    first_block: int = 0  # the place of the first column of any quantity
    unused: list[str] = field(default_factory=list)  # the ids of those that `beside` names


@dataclass
class _Block:
    """The columns of one quantity."""

    quantity: str | None
    ids: dict[int, str]  # by place
    parts: dict[int, dict[str, str]] = field(default_factory=dict)


def choose_samples(
    path: Path, probe: Probe, qualified: list[str], layout: Layout, export: WideExport | None
) -> Samples:
    """By the options, or else by the program's convention, or else by the look of the columns.

    `qualified` are the headings, each with any quantity that a row above gives it.
    """
    if export:
        blocks = _blocks_of_export(probe, qualified if export.banner else probe.headings, export)
    else:
        named = quantities_in(qualified) if layout.quantity else {}
        blocks = [_Block(quantity, ids) for quantity, ids in named.items()]
    offered = [block.quantity for block in blocks]
    block = blocks[chosen_quantity(layout.quantity, offered, path)] if blocks or layout.quantity else None

    if layout.samples:
        places = _matching(path, probe.headings, block, layout)
        candidates = [block, *blocks] if block else []
        block = next((each for each in candidates if each.ids.keys() >= set(places)), None)
    elif block:
        places = list(block.ids)
        if text := [probe.headings[j] for j in places if probe.is_text[j] and probe.has_numbers[j]]:
            warn(f"These columns hold mostly text, and are no samples: {listing(text)}.")
        places = [j for j in places if probe.numeric[j]]
        if computed := [j for j in places if _COMPUTED.fullmatch(block.ids[j])]:
            warn(
                f"These columns are taken for results, and are no samples: {listing(block.ids[j] for j in computed)}. "
                "If that is wrong, pick the samples with --samples GLOB."
            )
        places = [j for j in places if j not in computed]
    else:
        refuse_rival_quantities(path, qualified)
        places = _by_their_look(path, probe, layout)

    block = block or _Block(None, {j: probe.headings[j] for j in places})
    unused = [j for j in places if probe.headings[j] in layout.beside or block.ids[j] in layout.beside]
    places = [j for j in places if j not in unused]
    if not places:
        raise InputError(
            f"{path} has no samples among its columns: {listing(probe.headings)}. Name them with --samples GLOB, "
            "or if the samples are in the rows, use --no-transpose."
        )
    parts = {name: [block.parts[j][name] for j in places] for name in block.parts.get(places[0], ())}
    ids = [block.ids[j] for j in places]
    first_block = min(min(each.ids, default=places[0]) for each in (block, *blocks))
    return Samples(np.array(places), ids, block.quantity, offered, parts, first_block, [block.ids[j] for j in unused])


def refuse_rival_quantities(path: Path, headings: list[str]) -> None:
    if rivals := rival_quantities(headings):
        answers: dict[str, dict[str, object]] = {name: {"quantity": name} for name in rivals}
        raise Question(
            f"The columns of {path} seem to hold several quantities for each sample: {listing(rivals)}. Say which to "
            f"take, as in --quantity {rivals[0]!r}, or pick the columns with --samples GLOB. If each row is a sample, "
            "--no-transpose confirms it.",
            "Which quantity do you want for each sample?",
            answers | {"None: each row is a sample": {"transpose": False}},
        )


def _blocks_of_export(probe: Probe, headings: list[str], export: WideExport) -> list[_Block]:
    header = Header(headings)
    possible = ~_summaries(probe)
    for place in header.places([export.after] if export.after else []):
        possible[: place + 1] = False
    for place in header.places([export.counts_of] if export.counts_of else []):
        possible[place : _end_of_counts(probe, place)] = False
    ends_in_a_sample = len(probe.annotation) and all(cell.lower() not in MISSING for cell in probe.annotation[:, -1])
    if export.summaries and possible[-1] and not ends_in_a_sample and (count := _repeated_at_the_end(headings)):
        possible[-count:] = False
        warn(f"The last {count} columns are taken for each class's mean and deviation: {listing(headings[-count:])}.")

    blocks = []
    for quantity in export.offered(header):
        found = {j: match for j, match in enumerate(quantity.matches(headings)) if match and possible[j]}
        ids = {j: match[1] for j, match in found.items()}
        if len(set(ids.values())) < len({headings[j] for j in ids}):  # as for files of one name in several folders
            ids = {j: headings[j] for j in ids}
        blocks.append(_Block(quantity.name, ids, {j: match.groupdict() for j, match in found.items()}))
    return blocks


def _summaries(probe: Probe) -> np.ndarray:
    """A mask of the columns that a row of annotation calls a mean or a standard deviation, if it has both."""
    for row in probe.annotation:
        words = pd.Index(row).str.strip().str.lower()
        if words.isin(_MEAN).any() and words.isin(_SPREAD).any():
            return words.isin([*_MEAN, *_SPREAD])
    return np.zeros(len(probe.headings), bool)


def _repeated_at_the_end(headings: list[str]) -> int:
    """How many of the last headings are one list given twice, as the classes are for their means and deviations."""

    # R and pandas add .1, .2 and so on to a name that is repeated.
    known = set(headings)
    headings = [name if (base := re.sub(r"\.\d$", "", name)) not in known else base for name in headings]
    for length in range(min(len(headings) // 3, _MOST_CLASSES), 0, -1):
        first, second = headings[-2 * length : -length], headings[-length:]
        if first == second:
            return 2 * length
    return 0


def _end_of_counts(probe: Probe, total: int) -> int:
    """The place after the columns of whole numbers that follow the column `total`, and add up to no more than it."""

    def numbers(place: int) -> np.ndarray:
        return pd.to_numeric(pd.Series(probe.body[:, place]).str.replace(",", "."), errors="coerce").to_numpy(float)

    left, place = numbers(total), total + 1
    while place < len(probe.headings):
        counts = numbers(place)
        left = left - counts
        if not ((counts % 1 == 0) & (left >= 0)).all():
            break
        place += 1
    return place


def _matching(path: Path, headings: list[str], block: _Block | None, layout: Layout) -> list[int]:
    """The places of the columns that `--samples` names: by their ids within the quantity, or else by their headings."""
    places: set[int] = set()
    for glob in layout.samples:
        for names in (block.ids if block else {}, dict(enumerate(headings))):
            if found := [j for j, name in names.items() if name == glob or fnmatchcase(name, glob)]:
                break
        else:
            raise InputError(f"No column of {path} matches --samples {glob!r}. {near_misses(glob, headings)}")
        places.update(found)
    return sorted(places)


def _by_their_look(path: Path, probe: Probe, layout: Layout) -> list[int]:
    """The longest run of numeric columns, less those whose names are those of annotation."""
    names = np.array(probe.headings, object)
    allowed = ~pd.Index(names).isin(layout.beside)
    chosen = probe.numeric & allowed & ~_summaries(probe) & [not _ANNOTATION.fullmatch(name) for name in names]
    chosen &= np.maximum.accumulate(chosen & probe.has_numbers) & (probe.has_numbers | (names != ""))
    if (chosen & probe.described).any():
        chosen &= np.maximum.accumulate(chosen & probe.described)
    runs = np.cumsum(probe.is_text)
    longest, size = (Counter(runs[chosen]).most_common(1) or [(0, 0)])[0]
    if 0 < size <= chosen.sum() / 2:
        raise InputError(
            f"Columns of text, such as {names[probe.is_text][-1]!r}, lie among the numeric columns of {path}. "
            "Say which are the samples with --samples GLOB."
        )
    chosen &= runs == longest
    _warn_of_doubts(list(names[chosen]), list(names[probe.numeric & probe.has_numbers & allowed & ~chosen]))
    return np.flatnonzero(chosen).tolist()


def _warn_of_doubts(samples: list[str], others: list[str]) -> None:
    remedy = "If that is wrong, pick the samples with --samples GLOB."
    if others:
        warn(f"These numeric columns are taken to describe the features: {listing(others, 20)}. {remedy}")
    odd = [name for name in samples if not SAMPLE.search(name)]
    if len(odd) < len(samples) / 4 and {samples[0], samples[-1]} & set(odd):
        warn(f"These columns are taken as samples, though named unlike the rest: {listing(odd)}. {remedy}")
