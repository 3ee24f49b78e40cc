"""An encoder that is used as it is, without training."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from twoviews.deep.encoder import Encoder
from twoviews.deep.networks.backbones import Backbone
from twoviews.deep.noise import Corrupted, Injection, seed_of
from twoviews.deep.sheet import design_of
from twoviews.deep.training.presets import enlarged
from twoviews.deep.weights import new_encoder
from twoviews.images import ImageSet, read_images
from twoviews.images.readers import ImageSource
from twoviews.images.views import height_and_width


def frozen_encoder(
    source: ImageSource, backbone: str, size: Any, pretrained: bool, init: Path | None, limit: int | None, seed: int
) -> tuple[ImageSet, Encoder]:
    """The backbone is shown `size`: by default the images' own, within 64 to 224, or what the run `init` was shown."""
    images = read_fitted(source, size, limit)
    return images, encoder_for(images, backbone, size, pretrained, init, seed)


def read_fitted(source: ImageSource, size: Any, limit: int | None) -> ImageSet:
    return read_images(source, split="train", max_side=max(height_and_width(size or 224)), limit=limit)


def encoder_for(images: ImageSet, backbone: str, size: Any, pretrained: bool, init: Path | None, seed: int) -> Encoder:
    shown = height_and_width(size) if size else None
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed_of(seed, "weights"))
        spec = Backbone(backbone, images.shape[0], shown or enlarged(backbone, images.shape[1:]))
        return new_encoder(spec, Corrupted(images, None), shown, pretrained, init)


def dimensions(width: int, images: int) -> int:
    """Of the map, unless the user says."""
    return max(1, min(64, width, images // 2))


def noisy_copy(images: ImageSet, inject: str | None, seed: int) -> Callable[[Tensor, np.ndarray], Tensor]:
    """From the pixels of some rows to their copies. An image's noise does not depend on which others were read."""
    injection, key = Injection(inject, images), seed_of(seed, "copy")

    def noisy(pixels: Tensor, rows: np.ndarray) -> Tensor:
        return injection.on_view(injection.on_image(pixels, key, images.index[rows]), key, images.index[rows])

    return noisy


def nuisance_of(described: pd.DataFrame, copies: int) -> dict[str, np.ndarray]:
    """The keywords of an estimator's `fit`, for the features of these images and then of any noisy copies."""
    nuisance = {}
    if copies > 1 or "replicates" in described:
        nuisance["replicates"] = np.tile(design_of(described).items, copies)
    if "batch_key" in described:
        nuisance["batch"] = np.tile(described["batch_key"].to_numpy(str), copies)
    return nuisance
