"""The report on an image encoder, trained or frozen."""

from typing import Any

import numpy as np

from twoviews.core.findings import GOOD, Check, Findings
from twoviews.deep.checks import BATCHES
from twoviews.deep.findings import SHOWN, Exhibits
from twoviews.deep.training.config import flatten
from twoviews.evaluate.representation import nearest
from twoviews.report import deep_figures as figures
from twoviews.report.page import Section, render


def deep_report(summary: dict[str, Any], findings: Exhibits) -> str:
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
    said = Findings.stored(summary)
    if not trained and summary["config"]["inject"] not in (None, "batches"):
        said.add(Check("injection", GOOD, _FROZEN_CAUTION))
    if skipped := len(summary["skipped"]):
        said.add(Check("skipped", GOOD, f"Files that could not be read: {skipped:,}.", "summary.json lists them."))
    sections = [_curves(findings)] if summary.get("steps") else []
    sections.append(Section("Views", _VIEWS if trained else _COPIES, [figures.grid(findings.panels)]))
    if findings.reconstructions:
        sections.append(Section("Reconstructions", _RECONSTRUCTIONS, [figures.grid(findings.reconstructions)]))
    points = figures.map_points(findings.features)
    sections += [_neighbours(findings), _map(findings, points)]
    if len(set(findings.batches)) > 1:
        sections.append(_batches(findings, points))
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
    return render(f"twoviews: {summary['source'] or 'images'}", said, sections)


_VIEWS = (
    "What the network is shown of each image. Whatever differs between views, it learns to ignore, so check that "
    "what you care about survives in them."
)
_COPIES = "Some of the images. If noise is injected, the embedding is fitted to ignore how their copies differ."
_RECONSTRUCTIONS = (
    "The network sees only the visible patches. The autoencoder draws the whole image from them. MAE predicts the "
    "pattern of each hidden patch, drawn at its true brightness and contrast unless options.normalize is false."
)
_CODE = "Run this in the run's folder."
_FROZEN_CODE = (
    f"{_CODE} It gives the backbone's own features, before the fitted projection that twoviews embed applies."
)
_FROZEN_CAUTION = (
    "Injection helps most when a classifier is fitted on clean images and used on noisy ones. If its own training "
    "images are as noisy, expect little gain over PCA: twoviews evaluate --probe-on corrupted measures that case."
)


def _curves(exhibits: Exhibits) -> Section:
    plots = [({"loss": "loss"}, "loss"), ({"rankme": "RankMe", "lidar": "LiDAR"}, "effective rank")]
    if "knn" in exhibits.curves:
        plots.insert(1, ({"knn": "kNN"}, "kNN accuracy"))
    text = (
        "RankMe counts the directions that the features use, and LiDAR those that tell images apart despite their "
        "views. Neither needs labels, and a fall towards 1 is collapse. Losses of different methods are not comparable."
    )
    return Section("Training", text, [figures.curve(exhibits.curves, *plot) for plot in plots])


def _neighbours(exhibits: Exhibits) -> Section:
    found = nearest(exhibits.features, k=min(5, len(exhibits.features) - 1))[0][:SHOWN]
    columns = {"image": exhibits.images[:SHOWN]}
    columns |= {f"{place}.": exhibits.images[rows] for place, rows in enumerate(found.T, 1)}
    text = (
        f"Each image, then those nearest to it among {len(exhibits.images):,}, by cosine. They should share its "
        "content rather than its noise."
    )
    return Section("Nearest neighbours", text, [figures.grid(columns)])


def _map(exhibits: Exhibits, points: np.ndarray) -> Section:
    text = "The same sample, laid out so that near points have similar features. Long distances mean little."
    return Section("Map", text, [figures.feature_map(points, exhibits.labels)])


def _batches(exhibits: Exhibits, points: np.ndarray) -> Section:
    maps = [figures.feature_map(points, exhibits.batches, "this run")]
    if exhibits.plain is not None:
        maps.append(figures.feature_map(figures.map_points(exhibits.plain), exhibits.batches, "plain features"))
    text = "The map again, by batch. Batches that hold the same kinds of image should lie on top of each other."
    return Section(BATCHES, text, maps)


def _spectrum(exhibits: Exhibits) -> Section:
    values = exhibits.spectrum
    intact, shared = int(np.sum(values > 0.9)), int(np.sum(values > 0.5))
    if shared == len(values):
        reading = "Every direction measured survives, so there may be more: a larger sample measures more, up to 64."
    elif shared < 2:
        reading = "Hardly anything survives: the views are too strong, or the network has not yet learned."
    else:
        reading = "If you expect many more kinds of image than that, train longer or augment less."
    text = (
        f"The eigenvalues of the augmentation graph that these features reach, on {exhibits.spectrum_of}. Each is the "
        "correlation between two views along one direction, and estimates a lower bound on the graph's own. "
        f"Of the {len(values)} measured, the augmentation leaves {shared} mostly shared (above 0.5), and {intact} of "
        f"those nearly intact (above 0.9). {reading}"
    )
    return Section("Spectrum", text, [figures.spectrum(values)])
