"""The report on an image encoder, trained or frozen."""

from typing import Any

import numpy as np

from twoviews.deep.findings import SHOWN, Findings
from twoviews.deep.methods import find_method
from twoviews.deep.training.config import flatten
from twoviews.evaluate.representation import nearest
from twoviews.report import deep_figures as figures
from twoviews.report.page import Section, render


def deep_report(summary: dict[str, Any], findings: Findings) -> str:
    """The report of a run on images, as one self-contained HTML page. `twoviews.deep.train` writes it only if asked.

    >>> import twoviews as tv
    >>> from twoviews.deep import train
    >>> from twoviews.report.deep import deep_report
    >>> pixels, _ = tv.simulate.images(12)
    >>> summary = train(pixels, "encoder", backbone="small-cnn", steps=0, readout=False, report=deep_report)
    >>> "report.html" in summary["files"]
    True
    """
    trained = summary["kind"] == "deep"
    cautions = summary.get("reasons", []) + ([_FROZEN_CAUTION] if summary["config"]["inject"] else [])
    verdict, reasons = _outcome(summary, findings) if trained else (summary["verdict"], cautions)
    if summary["skipped"]:
        reasons.append(f"Files that could not be read: {len(summary['skipped']):,}. summary.json lists them.")
    sections = [_curves(findings)] if summary.get("steps") else []
    sections.append(Section("Views", _VIEWS if trained else _COPIES, [figures.grid(findings.panels)]))
    if findings.reconstructions:
        sections.append(Section("Reconstructions", _RECONSTRUCTIONS, [figures.grid(findings.reconstructions)]))
    sections += [_neighbours(findings), _map(findings)]
    if len(findings.spectrum):
        sections.append(_spectrum(findings))
    origins = summary.get("origins", {})
    settings = [
        [
            name,
            ", ".join(map(str, value)) if isinstance(value, tuple) else str(value),
            *([origins[name]] if origins else []),
        ]
        for name, value in flatten(summary["config"]).items()
        if value is not None
    ]
    header = ["setting", "value", *(["origin"] if origins else [])]
    sections += [
        Section("The backbone without twoviews", _CODE if trained else _FROZEN_CODE, code=[findings.code]),
        Section("Settings", "All that is needed to repeat the run.", table=[header, *settings]),
    ]
    return render(f"twoviews: {summary['source'] or 'images'}", verdict, reasons, sections)


_VIEWS = (
    "What the network is shown of each image. Whatever differs between views, it learns to ignore, so check that "
    "what you care about survives in them."
)
_COPIES = "Some of the images. If noise is injected, the embedding is fitted to ignore how their copies differ."
_RECONSTRUCTIONS = (
    "The network sees only the visible patches. The autoencoder draws the whole image from them. MAE predicts the "
    "pattern of each hidden patch, drawn at its true brightness and contrast unless options.normalize is false."
)
_READOUT = (
    "The scores, curves and spectrum here are of the network's last layer. The neighbours, the map and twoviews embed "
    "use the readout of all its layers, which usually scores higher."
)
_WORSE = (
    "By this score, training did harm. Compare it with a run of --steps 0, and check in the views below that what "
    "tells your classes apart survives."
)
_CODE = "Run this in the run's folder."
_FROZEN_CODE = (
    f"{_CODE} It gives the backbone's own features, before the fitted projection that twoviews embed applies."
)
_FROZEN_CAUTION = (
    "Injection helps most when a classifier is fitted on clean images and used on noisy ones. If its own training "
    "images are as noisy, expect little gain over PCA: twoviews evaluate --probe-on corrupted measures that case."
)


def _outcome(summary: dict[str, Any], findings: Findings) -> tuple[str, list[str]]:
    config, scores, data = summary["config"], summary["scores"], summary["data"]
    method, start = find_method(config["method"]), findings.curves.iloc[0]
    reasons = [
        f"{method.__name__} trained {config['backbone']} on {data['images']:,} images for {summary['epochs']:.3g} "
        f"epochs: {summary['views_seen']:,} views in {summary['seconds']:,.0f} seconds."
    ]
    if config.get("readout"):
        reasons.append(_READOUT)
    if summary["collapsed"]:
        return "The embedding collapsed, so do not use this encoder.", [method.remedy, *reasons]
    if "knn" not in scores:
        reasons.append("There are no labels to score it by. Judge it by the nearest neighbours below.")
        return f"The features' effective rank went from {start['rankme']:.0f} to {scores['rankme']:.0f}.", reasons
    if scores["knn"] < start["knn"] - 0.05:
        reasons.insert(0, _WORSE)
    reasons.append("The accuracy is on a sample of the training images. twoviews evaluate gives one on test images.")
    return f"Nearest-neighbour accuracy went from {start['knn']:.0%} to {scores['knn']:.0%}.", reasons


def _curves(findings: Findings) -> Section:
    plots = [({"loss": "loss"}, "loss"), ({"rankme": "RankMe", "lidar": "LiDAR"}, "effective rank")]
    if "knn" in findings.curves:
        plots.insert(1, ({"knn": "kNN"}, "kNN accuracy"))
    text = (
        "RankMe counts the directions that the features use, and LiDAR those that tell images apart despite their "
        "views. Neither needs labels, and a fall towards 1 is collapse. Losses of different methods are not comparable."
    )
    return Section("Training", text, [figures.curve(findings.curves, *plot) for plot in plots])


def _neighbours(findings: Findings) -> Section:
    found = nearest(findings.features, k=min(5, len(findings.features) - 1))[0][:SHOWN]
    columns = {"image": findings.images[:SHOWN]}
    columns |= {f"{place}.": findings.images[rows] for place, rows in enumerate(found.T, 1)}
    text = (
        f"Each image, then those nearest to it among {len(findings.images):,}, by cosine. They should share its "
        "content rather than its noise."
    )
    return Section("Nearest neighbours", text, [figures.grid(columns)])


def _map(findings: Findings) -> Section:
    text = "The same sample, laid out so that near points have similar features. Long distances mean little."
    return Section("Map", text, [figures.feature_map(findings.features, findings.labels)])


def _spectrum(findings: Findings) -> Section:
    values = findings.spectrum
    intact, shared = int(np.sum(values > 0.9)), int(np.sum(values > 0.5))
    if shared == len(values):
        reading = "Every direction measured survives, so there may be more: a larger sample measures more, up to 64."
    elif shared < 2:
        reading = "Hardly anything survives: the views are too strong, or the network has not yet learned."
    else:
        reading = "If you expect many more kinds of image than that, train longer or augment less."
    text = (
        f"The eigenvalues of the augmentation graph that these features reach, on {findings.spectrum_of}. Each is the "
        "correlation between two views along one direction, and estimates a lower bound on the graph's own. "
        f"Of the {len(values)} measured, the augmentation leaves {shared} mostly shared (above 0.5), and {intact} of "
        f"those nearly intact (above 0.9). {reading}"
    )
    return Section("Spectrum", text, [figures.spectrum(values)])
