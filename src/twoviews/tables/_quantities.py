"""Headings that hold a quantity as well as a sample, such as `S1 Area` and `S1 RT`, in a table of no known program."""

import re
from collections import defaultdict
from collections.abc import Sequence

_SEPARATOR = r"[\W_]"
_QUALIFIER = r"norm|normali[sz]ed|raw|max\W?lfq|lfq|peak|scaled|unique|total|razor|spectral|expected|avg|detection"
_AMOUNT = (
    r"areas?|heights?|intensity|intensities|abundances?|quantity|amount|conc|concentration|response|signal|counts?"
    r"|tpm|[fr]pkm|cpm|ibaq|ratio|beta"
)
_PROPERTY = r"rt|retention\W?time|s/n|[pq]\W?val(?:ue)?"  # of a measurement, which some exports give beside each
AMOUNT = rf"(?:(?:{_QUALIFIER}){_SEPARATOR}*)*(?:{_AMOUNT})"
QUANTITY = rf"(?:(?:{_QUALIFIER}){_SEPARATOR}*)*(?:{_AMOUNT}|{_PROPERTY})"
_ALONE = re.compile(QUANTITY, re.IGNORECASE)
_BEFORE = re.compile(rf"(?P<quantity>{QUANTITY}){_SEPARATOR}+(?P<sample>.+)", re.IGNORECASE)
_AFTER = re.compile(rf"(?P<sample>.+?){_SEPARATOR}+(?P<quantity>{QUANTITY})[)\]]?", re.IGNORECASE)
_FILLER = re.compile(r"(X(\.\d+)?|Unnamed: \d+.*)?")  # what R and pandas put in an empty heading
SAMPLE = re.compile(r"\d|qc|blank|pool", re.IGNORECASE)


def quantities_in(headings: Sequence[str]) -> dict[str, dict[int, str]]:
    """For each quantity that is named in two headings or more: the places of those headings, and their samples."""
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for place, heading in enumerate(headings):
        if _ALONE.search(heading) and (parts := _BEFORE.fullmatch(heading) or _AFTER.fullmatch(heading)):
            found[parts["quantity"]][place] = parts["sample"]
    return {quantity: samples for quantity, samples in found.items() if len(samples) > 1}


def rival_quantities(headings: Sequence[str]) -> list[str]:
    """The quantities that the headings hold for the same samples, if there are several."""
    samples = {quantity: set(names.values()) for quantity, names in quantities_in(headings).items()}
    most = max(samples.values(), key=len, default=set())
    if 2 * sum(bool(SAMPLE.search(name)) for name in most) <= len(most):
        return []  # `cell area` and `nucleus area` are features
    rivals = [quantity for quantity, names in samples.items() if 2 * len(names & most) > len(most)]
    rivals.sort(key=lambda quantity: not re.fullmatch(AMOUNT, quantity, re.IGNORECASE))
    return rivals if len(rivals) > 1 else []


def is_banner(cells: Sequence[str]) -> bool:
    """Whether this row names a quantity above the first column of each block of samples."""
    words = [cell.strip() for cell in cells[1:] if not _FILLER.fullmatch(cell.strip())]
    return bool(words) and _ALONE.fullmatch(words[0]) is not None


def under_banner(headings: Sequence[str], above: Sequence[Sequence[str]]) -> list[str]:
    """The headings, each with the quantity before it that a row above gives to its block of columns."""
    banner = next(filter(is_banner, above), None)
    if banner is None:
        return list(headings)
    blocks: dict[str, list[int]] = defaultdict(list)
    quantity = None
    for place in range(1, len(headings)):
        if place < len(banner) and not _FILLER.fullmatch(banner[place].strip()):
            quantity = banner[place].strip()
        if quantity:
            blocks[quantity].append(place)
    # Nothing marks the end of the last block, but it has as many samples as the first.
    n_samples = len(next(iter(blocks.values()), []))
    if len({frozenset(headings[place] for place in places[:n_samples]) for places in blocks.values()}) > 1:
        return list(headings)  # columns were moved, and the banner no longer shows which belong together
    qualified = list(headings)
    for quantity, places in blocks.items():
        for place in places[:n_samples]:
            qualified[place] = f"{quantity} {headings[place]}"
    return qualified
