"""What the paragraphs of all jobs share: lists, counts, preprocessing and references."""

from collections.abc import Iterable
from typing import Any

# Each is listed under a paragraph that holds its key.
_REFERENCES = {
    "Barnes et al. 1989": "Barnes RJ, Dhanoa MS, Lister SJ (1989). Standard normal variate transformation and "
    "de-trending of near-infrared diffuse reflectance spectra. Applied Spectroscopy 43:772–777.",
    "Benjamini and Hochberg 1995": "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical "
    "and powerful approach to multiple testing. Journal of the Royal Statistical Society B 57:289–300.",
    "Broadhurst et al. 2018": "Broadhurst D, et al. (2018). Guidelines and considerations for the use of system "
    "suitability and quality control samples in mass spectrometry assays applied in untargeted clinical metabolomic "
    "studies. Metabolomics 14:72.",
    "Dieterle et al. 2006": "Dieterle F, Ross A, Schlotterbeck G, Senn H (2006). Probabilistic quotient normalization "
    "as robust method to account for dilution of complex biological mixtures. Analytical Chemistry 78:4281–4290.",
    "HaoChen et al. 2021": "HaoChen JZ, Wei C, Gaidon A, Ma T (2021). Provable guarantees for self-supervised deep "
    "learning with spectral contrastive loss. arXiv:2106.04156.",
    "Savitzky and Golay 1964": "Savitzky A, Golay MJE (1964). Smoothing and differentiation of data by simplified "
    "least squares procedures. Analytical Chemistry 36:1627–1639.",
    "Smyth 2004": "Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential expression in "
    "microarray experiments. Statistical Applications in Genetics and Molecular Biology 3, article 3.",
    "Van Assel et al. 2025": "Van Assel H, Ibrahim M, Biancalani T, Regev A, Balestriero R (2025). Joint embedding vs "
    "reconstruction. arXiv:2505.12477.",
}
PQN = "probabilistic quotient normalisation (Dieterle et al. 2006)"
_STEPS = {
    "log2": "log2 transformation",
    "log10": "log10 transformation",
    "arcsinh": "arcsinh transformation",
    "median": "median normalisation",
    "pqn": PQN,
    "snv": "the standard normal variate (Barnes et al. 1989)",
    "msc": "multiplicative scatter correction",
    "emsc": "extended multiplicative scatter correction",
    "baseline": "baseline correction by asymmetric least squares",
    "savgol": "a Savitzky–Golay filter",
    "standardised": "scaling to unit variance",
}
_ARGUMENTS = {"arcsinh": ["cofactor"], "emsc": ["order"], "savgol": ["window", "order", "derivative"]}
_FILLS = {
    "estimate": "were estimated from the sample's other features",
    "low": "were set to half of the feature's lowest value",
    "marked": "were set to half of the feature's lowest value if marked as not detected, and otherwise estimated",
    "mean": "were set to the feature's mean",
}


def references_in(paragraph: str) -> list[str]:
    return [reference for key, reference in _REFERENCES.items() if key in paragraph]


def joined(parts: Iterable[object]) -> str:
    """As in a, b and c. Empty parts are left out."""
    *first, last = [str(part) for part in parts if part] or [""]
    return f"{', '.join(first)} and {last}" if first else last


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(summary: dict[str, Any]) -> str:
    """Of the table."""
    rows, features = summary["data"]["rows"], summary["data"]["features"]
    n_features = features if isinstance(features, int) else len(features)
    return f"{counted(rows, 'measurement')} of {counted(n_features, 'feature')}"


def excluded(config: dict[str, Any]) -> str:
    return f"Measurements with {config['exclude']} were excluded from the fit." if config.get("exclude") else ""


def steps_in_words(steps: Iterable[str]) -> str:
    """From the steps of `--preprocess`, such as snv and savgol:15:2:1."""
    described = []
    for step in steps:
        name, *values = step.strip().split(":")
        details = ", ".join(map(" ".join, zip(_ARGUMENTS.get(name, ()), values, strict=False)))
        details = "; ".join(filter(None, [details, "Savitzky and Golay 1964" * (name == "savgol")]))
        described.append(_STEPS.get(name, step) + f" ({details})" * bool(details))
    return joined(described)


def preprocessing(summary: dict[str, Any]) -> list[str]:
    """The sentences for the options that `fit` and `calibrate` share."""
    config, sentences = summary["config"], []
    if config["max_missing"] is not None:
        sentences.append(f"Features that lacked more than {config['max_missing']:.0%} of their values were removed.")
    if config["counts"]:
        most = config["genes"] or 2000
        sentences.append(
            f"Counts were scaled to the median total and transformed by log(1 + x), and up to {most:,} of the most "
            "variable genes were kept."
        )
    if config["preprocess"]:
        sentences.append(f"The values were preprocessed by {steps_in_words(config['preprocess'])}.")
    if n_missing := summary["data"].get("missing_values"):
        sentences.append(f"Missing values ({n_missing:,}) {_FILLS[config['fill']]}.")
    return sentences


def nuisance_sources(config: dict[str, Any]) -> str:
    """What the options say the unwanted variation is, as a list of noun phrases."""
    return joined(
        [
            has_replicates(config) and f"the differences between replicates{of(config['replicates'])}",
            config["batch_key"] and f"the differences between batches{of(config['batch_key'])}",
            config["order"] and f"the drift along the run{of([config['order']])}",
            config["qc"] and f"the variation of the quality controls ({config['qc']})",
            config["background"] and f"the variation of the blanks ({config['background']})",
            config.get("augment") and f"simulated noise{of(config['augment'])}",
        ]
    )


def has_replicates(config: dict[str, Any]) -> bool:
    return bool(config["replicates"] or config["replicates_pattern"])


def of(columns: Iterable[str]) -> str:
    """The columns in brackets, after a space, if there are any."""
    return f" ({names})" if (names := ", ".join(columns)) else ""
