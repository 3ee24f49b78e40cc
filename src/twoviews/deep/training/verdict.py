"""What a finished training says of its encoder."""

from typing import Any

import pandas as pd

from twoviews.core.findings import GOOD, HARM, Check, Findings
from twoviews.deep.methods import find_method

_LOSS = 0.05  # of accuracy, beyond what the sample's chance gives
_WORSE = (
    "By this score, training did harm. Compare it with a run of --steps 0, and check in the views below that what "
    "tells your classes apart survives."
)
_READOUT = (
    "The scores, curves and spectrum here are of the network's last layer. The neighbours, the map and twoviews embed "
    "use the readout of all its layers, which usually scores higher."
)


def training_findings(summary: dict[str, Any], curves: pd.DataFrame) -> Findings:
    """From a run's summary, and its scores since the first step."""
    config, images = summary["config"], summary["data"]["images"]
    work = (
        f"{find_method(config['method']).__name__} trained {config['backbone']} on {images:,} images for "
        f"{summary['epochs']:.3g} epochs: {summary['views_seen']:,} views in {summary['seconds']:,.0f} seconds."
    )
    findings = Findings([_outcome(summary, curves.iloc[0]), Check("work", GOOD, work)])
    if config.get("readout"):
        findings.add(Check("readout", GOOD, _READOUT))
    return findings


def _outcome(summary: dict[str, Any], start: pd.Series) -> Check:
    scores = summary["scores"]
    if summary["collapsed"]:
        remedy = find_method(summary["config"]["method"]).remedy
        return Check("collapse", HARM, "The embedding collapsed, so do not use this encoder.", remedy)
    if "knn" not in scores:
        sentence = f"The features' effective rank went from {start['rankme']:.0f} to {scores['rankme']:.0f}."
        more = "There are no labels to score it by. Judge it by the nearest neighbours below."
        return Check("rank", GOOD, sentence, more, scores["rankme"])
    sentence = f"Nearest-neighbour accuracy went from {start['knn']:.0%} to {scores['knn']:.0%}."
    if scores["knn"] < start["knn"] - _LOSS:
        return Check("accuracy", HARM, sentence, _WORSE, scores["knn"])
    more = "The accuracy is on a sample of the training images. twoviews evaluate gives one on test images."
    if summary["config"].get("batch_key"):
        more = "That is within the batches that it was trained on. twoviews evaluate holds each one out."
    return Check("accuracy", GOOD, sentence, more, scores["knn"])
