"""What a report shows of an encoder, as plain arrays.

The spectrum is the correlation between two views of an image along each of the features' most stable directions: the
eigenvalues of the augmentation graph that the network has reached. The directions are found on half of a sample and
measured on the other half, on views never trained on, and from the test split if there is one. One direction is
measured for every 16 sampled images, up to 64.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from twoviews.deep.encoder import Encoder
from twoviews.deep.training.monitor import Monitor
from twoviews.evaluate.representation import view_spectrum

SHOWN = 6  # images in a figure


@dataclass
class Exhibits:
    """Images are uint8, … × C × H × W."""

    images: np.ndarray  # a sample of the data
    labels: list[str]  # of those; "" for none
    features: np.ndarray  # of those
    panels: dict[str, np.ndarray]  # for the first few: each view, by its caption
    code: str  # loads the backbone without twoviews
    spectrum: np.ndarray  # correlation between views along each direction, largest first
    spectrum_of: str  # the images that it was measured on
    curves: pd.DataFrame = field(default_factory=pd.DataFrame)
    reconstructions: dict[str, np.ndarray] = field(default_factory=dict)
    batches: list[str] = field(default_factory=list)  # of the sample, if the images have any
    plain: np.ndarray | None = None  # the sample's features before they were hardened


def exhibits_of(monitor: Monitor, curves: pd.DataFrame, held_out: Monitor | None) -> Exhibits:
    batches, rows = monitor.batches, monitor.rows[:, 0]
    encoder, method = batches.encoder, monitor.method
    batch = monitor.batch(np.arange(min(SHOWN, len(rows))))
    images = thumbnails(batches.data, rows)
    panels = {f"view {number}": _as_bytes(view, encoder) for number, view in enumerate(batch.views, 1)}
    views = (held_out or monitor).view_features()
    exhibits = Exhibits(
        images,
        batches.described["label"].iloc[rows].tolist(),
        encoder.features(batches.data, rows),
        {"image": images[:SHOWN], **panels},
        encoder.code(),
        view_spectrum(views) if len(views) >= 4 else np.zeros(0),
        f"new views of {len(views):,} {'test' if held_out else 'training'} images",
        curves,
        batches=batch_names(batches.described, rows),
    )
    reconstruct: Any = getattr(method.eval(), "reconstruct", None)
    if reconstruct:
        with torch.no_grad():
            stages = zip(("view", "visible", "predicted"), (batch.views[0], *reconstruct(batch)), strict=True)
        exhibits.reconstructions = {caption: _as_bytes(stage, encoder) for caption, stage in stages}
    return exhibits


def batch_names(described: pd.DataFrame, rows: np.ndarray) -> list[str]:
    return described["batch_key"].iloc[rows].tolist() if "batch_key" in described else []


def thumbnails(data: Any, rows: np.ndarray) -> np.ndarray:
    """These images, thinned until no side is much over 128 pixels."""
    parts = (data.batch(some).numpy() for some in np.split(rows, range(32, len(rows), 32)))
    return np.concatenate([part[..., :: (step := max(1, max(part.shape[2:]) // 128)), ::step] for part in parts])


def _as_bytes(view: Tensor, encoder: Encoder) -> np.ndarray:
    mean, std = np.array([encoder.mean, encoder.std])[..., None, None]
    return (255 * (view.float().cpu().numpy() * std + mean)).round().clip(0, 255).astype(np.uint8)
