"""The tables that well-known programs write, with a sample in each of some columns.

- MaxQuant: the samples are `LFQ intensity`, or else the reporter intensities, `Intensity` or `iBAQ`, and the features
  `Protein IDs`. 0 is not detected. Reverse, contaminant and site-only rows are left out.
- DIA-NN: the samples are the runs, and the features `Precursor.Id`, or else `Protein.Group`. Empty is unknown.
- MZmine: the samples are `Peak area`, or else `Peak height`, and the features are named by row id, m/z and retention
  time. 0 is not detected.
- featureCounts: the samples are the BAM files, and the features `Geneid`. The values need `--counts`.
"""

import re
from collections.abc import Iterable, Iterator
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

    def sample_ids(self, headings: list[str]) -> Iterator[list[str | None]]:
        """By each pattern, the id in each heading that it matches."""
        for pattern in self.samples:
            expression = re.compile(pattern.replace(" ", "[ ._]"), re.IGNORECASE)
            yield [found[1] if (found := expression.fullmatch(name)) else None for name in headings]

    def quantity(self, headings: list[str]) -> str | None:
        """The words that the samples' headings share, such as LFQ intensity."""
        for ids in self.sample_ids(headings):
            for heading, name in zip(headings, ids, strict=True):
                if name:
                    return heading.replace(name, "").strip(" ._") if len(self.samples) > 1 else None
        return None


def key(heading: object) -> str:
    """The same once R or a person has saved the file again, as Protein.IDs for Protein IDs."""
    return re.sub(r"[\W_]", "", str(heading)).casefold()


_FOLDER = r"(?:.*[/\\])?"
_DIANN = r"(?!(?:Protein|Precursor|N|First|Stripped|Modified) |Genes$|Proteotypic$)" + _FOLDER + "(.+)"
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
    names = set(map(key, header))
    if key("Precursor.Quantity") in names:  # DIA-NN's main report, which has a row for each precursor in each run
        return None
    return next((convention for convention in CONVENTIONS if names.issuperset(map(key, convention.header))), None)
