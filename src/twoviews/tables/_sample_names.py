"""A sample's name, apart from what programs and people add to it."""

import pandas as pd

_DECORATIONS = (
    r"^(?:Norm\. )?Area: |\s*\(F\d+\)$",  # Compound Discoverer: Area: QC1.raw (F1)
    r"^\[\d+\] |\.(?:PG|PEP|EG|FG)\.\w*Quantity.*$",  # Spectronaut: [1] QC1.raw.PG.Quantity
    r"^datafile:|:(?:area|height)$| Peak (?:area|height)$",  # MZmine
    r"^(?:LFQ intensity|Intensity|iBAQ) | (?:MaxLFQ )?Intensity$",  # MaxQuant and FragPipe
    r"^.*[/\\](?=.*\.)",  # folders
    r"(?:\.(?:mzml|mzxml|mzdata|raw|wiff2?|htrms|d|dia|cdf|[bs]am|cel|fcs|gz))+$",
)


def stems(ids: pd.Series) -> pd.Series:
    """The ids without folders, extensions and quantities: `QC1` for `Area: QC1.raw (F1)` and for `D:/QC1.mzML`."""
    for decoration in _DECORATIONS:
        ids = ids.str.replace(f"(?i){decoration}", "", regex=True)
    return ids
