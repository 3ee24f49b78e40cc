"""The tables that well-known programs write, with a sample in each of some columns."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Convention:
    program: str
    header: set[str]  # the columns by which it is known
    names: tuple[str, ...]  # those that together name a feature
    samples: tuple[str, ...]  # the first pattern that matches any column picks the samples; its group is their id
    missing: tuple[str, ...] = ()
    marks: tuple[str, ...] = ()  # a row with + in one of these is no feature
    ragged: bool = False  # rows may lack their last empty cells
    remark: str = ""


_FOLDER = r"(?:.*[/\\])?"
_DIANN = r"(?!(?:Protein|Precursor|N|First|Stripped|Modified)\.|Genes$|Proteotypic$)" + _FOLDER + "(.+)"
_MAXQUANT = ("LFQ intensity (.+)", r"Reporter intensity corrected (\d.*)", "Intensity (.+)", "iBAQ (?!peptides)(.+)")
_DECOYS = ("Reverse", "Potential contaminant", "Contaminant", "Only identified by site")
_GENES = ("Geneid", "Chr", "Start", "End", "Strand", "Length")
_BAMS = rf"(?!(?:{'|'.join(_GENES)})$){_FOLDER}(.+?)(?:\.[bs]am)?"
_PEAKS = ("row ID", "row m/z", "row retention time")
CONVENTIONS = [
    Convention("MaxQuant", {"Protein IDs", "Majority protein IDs"}, ("Protein IDs",), _MAXQUANT, ("0",), _DECOYS, True),
    Convention("DIA-NN", {"Protein.Group", "Genes", "Precursor.Id"}, ("Precursor.Id",), (_DIANN,), ragged=True),
    Convention("DIA-NN", {"Protein.Group", "Genes", "Protein.Names"}, ("Protein.Group",), (_DIANN,), ragged=True),
    Convention("MZmine", set(_PEAKS), _PEAKS, ("(.+) Peak area", "(.+) Peak height"), ("0",)),
    Convention("featureCounts", set(_GENES), ("Geneid",), (_BAMS,), remark="The values are counts, for --counts."),
]


def recognise(header: Iterable[object]) -> Convention | None:
    names = {str(name).strip() for name in header}
    if "Precursor.Quantity" in names:  # DIA-NN's main report, which has a row for each precursor in each run
        return None
    return next((convention for convention in CONVENTIONS if convention.header <= names), None)
