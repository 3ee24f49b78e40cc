"""The tables that well-known programs write. Each has its quantities in order of preference; `--quantity` picks one.

With the samples in columns:

- MaxQuant's protein groups and peptides: `LFQ intensity`, the reporter intensities, `Intensity`, `iBAQ` or SILAC's
  normalized ratios. Totals over experiments or labels are no samples. Decoys, contaminants and site-only rows go.
- DIA-NN's matrices of precursors, protein groups and genes.
- FragPipe's combined tables: `MaxLFQ Intensity`, `Intensity` or `Spectral Count`; and its TMT reports. Decoys go.
- Spectronaut's pivot: `PG.Quantity`, or the quantity of its peptides or precursors.
- Proteome Discoverer's proteins: `Abundance`, or `Abundances (Normalized)`.
- MS-DIAL's alignment, with its rows of class, order and batch, and without its averages.
- MZmine, in both layouts: the area, or the height.
- XCMS, without its counts of peaks in each class.
- Compound Discoverer: `Area`, or `Norm. Area`.
- Progenesis QI: `Normalised abundance`, or `Raw abundance`, with its row of conditions.
- featureCounts, whose values need `--counts`.

Long:

- DIA-NN's report: `PG.MaxLFQ` of each protein group, or a quantity of genes or precursors.
- Spectronaut's report: `PG.Quantity`, or a quantity of peptides, precursors or fragments.
- Skyline's reports: `Area` of each transition, or `Total Area`, `Normalized Area` or `Ratio To Standard`.
- Olink: `NPX`, or `Quantified_value`. A sample that is on several plates has a row for each. Control assays go.
  Its wide export is read too, without the last rows, such as LOD.

No row is filtered by its q-value. A peak without a name of its own is named by its id, mass and retention time. 0 is
"not detected", except in DIA-NN's matrices, Spectronaut, Proteome Discoverer, XCMS, Olink and featureCounts. Lists of
spectrum matches are refused.
"""

from collections.abc import Iterable, Sequence

from twoviews.tables._exports import Export, Header, LongExport, Quantity, RowExport, UnusableExport, WideExport
from twoviews.tables._quantities import under_banner

_FOLDER = r"(?:.*[/\\])?"
_RAW_FILE = r"\.(?:raw|d|mzml|mzxml|mzdata|wiff2?|dia|cdf)"
_TRUE = r"true|1|\+"

_MAXQUANT_QUANTITIES = (
    Quantity("LFQ intensity", "LFQ intensity (.+)"),
    Quantity("Reporter intensity corrected", r"Reporter intensity corrected (\d+ (?P<MaxQuant_experiment>.+))"),
    Quantity("Reporter intensity corrected", r"Reporter intensity corrected (\d+)"),
    Quantity("Reporter intensity", r"Reporter intensity (\d+ (?P<MaxQuant_experiment>.+))"),
    Quantity("Reporter intensity", r"Reporter intensity (\d+)"),
    Quantity("Intensity", "Intensity ([LMH] (?P<MaxQuant_experiment>.+))", needs="Ratio H/L|Intensity H"),
    Quantity("Intensity", "Intensity (.+)"),
    Quantity("iBAQ", "iBAQ ([LMH] (?P<MaxQuant_experiment>.+))", needs="Ratio H/L|iBAQ H"),
    Quantity("iBAQ", "iBAQ (?!peptides)(.+)"),
    *(Quantity(f"Ratio {a}/{b} normalized", f"Ratio {a} {b} normalized (.+)") for a, b in ("HL", "ML", "HM")),
)
_MAXQUANT_MARKS = dict.fromkeys(
    ("Reverse", "Decoy", "Potential contaminant|Contaminant", "Only identified by site"), _TRUE
)

_DIANN_RUN = rf"(?!(?:Protein|Precursor|N|First|Stripped|Modified) |Genes$|Proteotypic$){_FOLDER}(.+)"

_FRAGPIPE_QUANTITIES = (
    Quantity("MaxLFQ Intensity", "(.+) MaxLFQ Intensity"),
    Quantity("Intensity", "(.+)(?<! MaxLFQ)(?<! Unique)(?<! Total)(?<! Razor) Intensity"),
    Quantity("Razor Intensity", "(.+) Razor Intensity"),
    Quantity("Spectral Count", "(?!Combined )(.+)(?<! Unique)(?<! Total)(?<! Razor) Spectral Count"),
)

# Spectronaut's quantities, with the columns that name the features of each.
_PRECURSOR = ("EG.PrecursorId|EG.ModifiedSequence|EG.ModifiedPeptide", "FG.Charge")
_FRAGMENT = (*_PRECURSOR, "F.FrgIon", "F.Charge", "F.FrgLossType")
_PROTEIN_GROUP = ("PG.ProteinGroups|PG.ProteinAccessions|PG.UniProtIds|PG.ProteinNames|PG.Genes",)
_SPECTRONAUT = {
    **dict.fromkeys(("PG.Quantity", "PG.MS2Quantity", "PG.MS1Quantity"), _PROTEIN_GROUP),
    "PEP.Quantity": ("PEP.GroupingKey|PEP.StrippedSequence",),
    **dict.fromkeys(("EG.TotalQuantity (Settings)", "FG.Quantity"), _PRECURSOR),
    **dict.fromkeys(("F.NormalizedPeakArea", "F.PeakArea"), _FRAGMENT),
}
_NUMBERED_RUN = r"(?:X?\W\d+\W\W)?(.+)"  # [1] run.raw, which R turns into X.1..run.raw

_ANALYTE = (
    "Peptide Modified Sequence|Modified Sequence|Peptide Sequence|Peptide|Molecule Name|Molecule",
    "Protein Name|Protein|Molecule List Name|Molecule List",
)
_ION = (*_ANALYTE, "Precursor Charge", "Precursor Adduct", "Precursor Mz", "Isotope Label Type")
_TRANSITION = (*_ION, "Fragment Ion", "Product Charge", "Product Adduct", "Product Mz")
_REPLICATE = "Replicate Name|Replicate|File Name"

_NO_XCMS_SAMPLE = (
    "ms level|peakidx|isotopes|adduct|pcgroup|anova|metlin|row ID|annotation network number|best ion|identified by n "
    "|partners|neutral M mass|correlation group ID|auto MS2 verify"
)
_NO_PROGENESIS_SAMPLE = (
    "Accepted .*|Adducts|Formula|(?:Fragmentation )?Score|(?:Mass|Retention Time) Error.*|Isotope Similarity"
    "|Compound Link|.?CCS.*"
)
_GENE_COLUMNS = ("Geneid", "Chr", "Start", "End", "Strand", "Length")
_MZMINE_ROW = ("row ID", "row m/z", "row retention time")

LOGARITHMS = ("NPX", "PCNormalizedNPX")  # the quantities that are so by definition

# The first that fits a header is taken.
CONVENTIONS: list[Export] = [
    LongExport(
        "DIA-NN",
        ("Run|File.Name", "Protein.Group|Precursor.Id"),
        sample=("Run|File.Name", "Channel"),
        quantities={
            **dict.fromkeys(("PG.MaxLFQ", "PG.Normalised", "PG.Quantity"), ("Protein.Group",)),
            **dict.fromkeys(("Genes.MaxLFQ", "Genes.MaxLFQ.Unique"), ("Genes",)),
            **dict.fromkeys(
                ("Precursor.Normalised", "Precursor.Quantity"), ("Modified.Sequence|Precursor.Id", "Precursor.Charge")
            ),
        },
        missing=("0",),
        left_out={"Decoy": _TRUE},
        remark="No row is filtered by its q-value.",
    ),
    LongExport(
        "Spectronaut",
        ("R.FileName|R.Label",),
        sample=("R.FileName|R.Label",),
        quantities=_SPECTRONAUT,
        missing=("Filtered",),
        left_out={"EG.IsDecoy": _TRUE},
    ),
    LongExport(
        "Olink",
        ("SampleID",),
        sample=("SampleID",),
        quantities=dict.fromkeys(("NPX", "Quantified_value", "PCNormalizedNPX"), ("OlinkID|Assay",)),
        repeats=("PlateID", "WellID|Index"),
        panel="Panel",
        left_out={"AssayType": ".*ctrl"},
        remark="Values below the limit of detection are kept.",
    ),
    LongExport(
        "Skyline",
        (_REPLICATE, "Protein Name|Protein|Molecule List Name|Molecule List|Fragment Ion|Precursor Mz"),
        sample=(_REPLICATE,),
        quantities={
            "Area": _TRANSITION,
            **dict.fromkeys(("Total Area", "Total Area Fragment", "Total Area MS1"), _ION),
            **dict.fromkeys(("Normalized Area", "Ratio To Standard"), _ANALYTE),
        },
        repeats=("File Name",),
        missing=("0",),
        left_out={"Is Decoy": _TRUE},
    ),
    RowExport(
        "Olink",
        ("OlinkID",),
        sample="SampleID",
        features=r"OID\d+",
        other_names="Assay",
        footers=r".*\b(LOD|[LU]LOQ)|Missing Data freq.*|Normali[sz]ation|Assay warning|\w+ quantifiable level",
        missing=("No Data",),
        remark="Values below the limit of detection are kept.",
    ),
    UnusableExport(
        "Proteome Discoverer",
        ("Spectrum File|File ID", "First Scan", "Sequence|Annotated Sequence"),
        holds="spectrum matches (PSMs)",
        instead="its export of Proteins, with the Abundance columns",
    ),
    UnusableExport(
        "MaxQuant",
        ("Raw file", "Modified sequence", "Charge"),
        holds="single peptide ions or spectra",
        instead="proteinGroups.txt or peptides.txt",
    ),
    UnusableExport(
        "FragPipe",
        ("Spectrum", "Spectrum File", "Peptide"),
        holds="spectrum matches (PSMs)",
        instead="combined_protein.tsv or combined_peptide.tsv",
    ),
    *(
        WideExport(
            "MaxQuant",
            known_by,
            names=known_by[:1],
            quantities=_MAXQUANT_QUANTITIES,
            missing=("0",),
            left_out=_MAXQUANT_MARKS,
            ragged=True,
        )
        for known_by in (("Protein IDs", "Majority protein IDs"), ("Sequence", "Leading razor protein"))
    ),
    *(
        WideExport("DIA-NN", known_by, names=known_by[:1], quantities=(Quantity(None, _DIANN_RUN),), ragged=True)
        for known_by in (
            ("Precursor.Id", "Protein.Group", "Genes"),
            ("Protein.Group", "Genes", "Protein.Names"),
            ("Genes", "N.Sequences"),
        )
    ),
    WideExport(
        "DIA-NN", ("Genes",), names=("Genes",), quantities=(Quantity(None, f"{_FOLDER}(.+{_RAW_FILE})"),), ragged=True
    ),
    *(
        WideExport(
            "FragPipe",
            (names[0], "Protein ID", "Entry Name"),
            names=names,
            quantities=_FRAGPIPE_QUANTITIES,
            missing=("0",),
            left_out={"Protein": "rev_.*"},
            ragged=True,
            remark="Contaminants are kept.",
        )
        for names in (("Modified Sequence|Peptide Sequence", "Charge"), ("Protein",))
    ),
    WideExport(
        "FragPipe",
        ("Index", "ReferenceIntensity"),
        names=("Index",),
        quantities=(Quantity(None, "(?!RefD?Int )(.+)"),),
        after="ReferenceIntensity",
    ),
    # The finest level first, since a table of precursors repeats the quantities of their proteins.
    *(
        WideExport(
            "Spectronaut",
            names[:1],
            names=names,
            quantities=tuple(Quantity(name, f"{_NUMBERED_RUN} {pattern}") for name, pattern in quantities.items()),
            missing=("Filtered",),
        )
        for names, quantities in (
            (_PRECURSOR, {"EG.TotalQuantity": "EG TotalQuantity.*", "FG.Quantity": "FG Quantity"}),
            (_SPECTRONAUT["PEP.Quantity"], {"PEP.Quantity": "PEP Quantity"}),
            (_PROTEIN_GROUP, {f"PG.{level}Quantity": f"PG {level}Quantity" for level in ("", "MS2", "MS1")}),
        )
    ),
    WideExport(
        "Proteome Discoverer",
        ("Accession",),
        names=("Accession",),
        quantities=(
            Quantity("Abundance", r"Abundance +(F\d+ .*)"),
            Quantity("Abundances (Normalized)", r"Abundances +Normalized +(F\d+ .*)"),
        ),
        left_out={"Contaminant": _TRUE},
    ),
    WideExport(
        "MS-DIAL",
        ("Alignment ID", "MS/MS spectrum|EI spectrum"),
        names=("Alignment ID", "Metabolite name", "Average Mz|Quant mass", "Average Rt(min)"),
        short_name="Metabolite name",
        quantities=(Quantity(None, "(.+)"),),
        after="MS/MS spectrum|EI spectrum",
        summaries=True,
        missing=("0",),
    ),
    WideExport(
        "MZmine",
        _MZMINE_ROW,
        names=_MZMINE_ROW,
        quantities=(Quantity("Peak area", "(.+) Peak area"), Quantity("Peak height", "(.+) Peak height")),
        missing=("0",),
    ),
    WideExport(
        "MZmine",
        ("id",),
        names=("id", "mz", "rt"),
        quantities=(Quantity("area", "datafile (.+) area"), Quantity("height", "datafile (.+) height")),
        missing=("0",),
    ),
    WideExport(
        "XCMS",
        ("mzmin", "mzmax", "rtmin", "rtmax", "npeaks"),
        names=("name|Row.names|feature_id", "mzmed|mz", "rtmed|rt"),
        quantities=(Quantity(None, f"(?!(?:{_NO_XCMS_SAMPLE})$)(.+)"),),
        after="npeaks",
        counts_of="npeaks",
    ),
    WideExport(
        "Compound Discoverer",
        ("RT [min]|Calc. MW|Molecular Weight|Name",),
        names=("Name", "Calc. MW|Molecular Weight|m/z", "RT [min]"),
        short_name="Name",
        quantities=(
            Quantity("Area", r"Area +(.+?) {1,2}F\d+ ?"),
            Quantity("Norm. Area", r"Norm +Area +(.+?) {1,2}F\d+ ?"),
        ),
        missing=("0",),
    ),
    WideExport(
        "Progenesis",
        ("Compound|Accession|Sequence",),
        names=("Compound|Accession", "Sequence", "Modifications", "Charge"),
        short_name="Compound|Accession",
        quantities=(
            Quantity("Normalised abundance", f"Normali[sz]ed abundance (?!(?:{_NO_PROGENESIS_SAMPLE})$)(.+)"),
            Quantity("Raw abundance", f"Raw abundance (?!(?:{_NO_PROGENESIS_SAMPLE})$)(.+)"),
        ),
        banner=True,
        missing=("0",),
    ),
    WideExport(
        "featureCounts",
        _GENE_COLUMNS,
        names=("Geneid",),
        quantities=(Quantity(None, rf"(?!(?:{'|'.join(_GENE_COLUMNS)})$){_FOLDER}(.+?)(?:\.[bs]am)?"),),
        remark="The values are counts, for --counts.",
    ),
]


def recognise(headings: Iterable[object], above: Sequence[Sequence[str]] = ()) -> Export | None:
    """The export that has this header, with these rows above it."""
    header = Header(headings)
    for export in CONVENTIONS:
        if not header.has(*export.known_by):
            continue
        has_banner = isinstance(export, WideExport) and export.banner
        if export.fits(Header(under_banner(header.headings, above)) if has_banner else header):
            return export
    return None
