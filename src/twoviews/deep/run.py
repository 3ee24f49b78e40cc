"""A finished run, ready to embed new images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from twoviews.core.errors import InputError
from twoviews.core.progress import Progress, no_progress
from twoviews.deep.device import choose_device
from twoviews.deep.encoder import Encoder
from twoviews.deep.training import folder as files
from twoviews.images import ImageSet, read_images
from twoviews.images.readers import Source


@dataclass
class ImageRun:
    """A trained backbone (kind "deep"), or a frozen one with a closed form on its features (kind "frozen")."""

    summary: dict[str, Any]
    encoder: Encoder
    projection: Any = None  # of a frozen run: the fitted linear embedder
    baseline: Any = None  # and PCA of the same features

    def transform(self, images: Source) -> np.ndarray:
        """images × features, float32. `images` is a path, or an array or tensor: uint8, or floats in [0, 1].

        Arrays are N × C × H × W, N × H × W × C or N × H × W, of any size. Other values are scaled as in training.
        """
        return self._embedding(self.read(images), no_progress)

    def embed(self, source: Source, progress: Progress = no_progress) -> pd.DataFrame:
        """One row for each readable image of every split: its name in "file", then z1…zk."""
        images = self.read(source)
        return embedding_frame(pd.DataFrame({"file": images.names}), self._embedding(images, progress))

    def read(self, source: Source, **choice: Any) -> ImageSet:
        """Images at the size, channels and scale of the training images."""
        reading = dict(self.encoder.reading)
        floats = isinstance(source, Tensor | np.ndarray) and "float" in str(source.dtype) and len(source) > 0
        rescaled = not reading["value_range"] or reading["value_range"][1] > 1  # else such floats are raw values
        if floats and rescaled and source.min() >= 0 and source.max() <= 1:  # type: ignore[union-attr]
            reading["value_range"] = (0, 1)
        return read_images(source, **reading, **choice)

    def _embedding(self, images: ImageSet, progress: Progress) -> np.ndarray:
        with progress("Embedding", len(images)) as advance:
            features = self.encoder.features(images, advance=advance)
        return features if self.projection is None else self.projection.transform(features)


def load_run(folder: str | Path, device: str = "auto") -> ImageRun:
    """Open the folder of a run of kind "deep" or "frozen". It computes in float32, on the GPU if there is one."""
    folder = Path(folder)
    summary = files.read_summary(folder)
    if summary["kind"] == "table":
        raise InputError(f"{folder} was fitted to a table, not to images. Open it with twoviews.load.")
    if summary["kind"] not in ("deep", "frozen"):
        raise InputError(f"{folder} holds results of kind {summary['kind']!r}, and no encoder. Open its report.html.")
    run = ImageRun(summary, Encoder.load(folder / files.MODEL).to(choose_device(device)))
    if summary["kind"] == "frozen":
        from twoviews.core.storage import load_objects

        objects, _ = load_objects(folder / files.PROJECTION)
        run.projection, run.baseline = objects["model"], objects["baseline"]
    return run


def embedding_frame(about: pd.DataFrame, embedding: np.ndarray) -> pd.DataFrame:
    columns = [f"z{number}" for number in range(1, embedding.shape[1] + 1)]
    return pd.concat([about, pd.DataFrame(embedding, columns=columns)], axis=1)
