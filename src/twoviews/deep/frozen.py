"""An encoder that is used as it is, without training, and the copies of images that show it their nuisance."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from twoviews.core.errors import InputError
from twoviews.deep.encoder import Encoder
from twoviews.deep.networks.backbones import Backbone
from twoviews.deep.noise import Corrupted, Injection, seed_of
from twoviews.deep.sheet import design_of, protected_groups
from twoviews.deep.training.presets import enlarged
from twoviews.deep.weights import new_encoder
from twoviews.design import Design
from twoviews.images import ImageSet, read_images
from twoviews.images.readers import ImageSource
from twoviews.images.views import MICROSCOPY, View, augment, height_and_width

MOST_PIXELS = 224**2  # that a backbone is shown, unless the user says

Copy = Callable[[Tensor, np.ndarray], Tensor]  # from the pixels of some rows, and those rows, to their copies


def frozen_encoder(
    source: ImageSource, backbone: str, size: Any, pretrained: bool, init: Path | None, limit: int | None, seed: int
) -> tuple[ImageSet, Encoder]:
    """With a `size`, images are cropped to it, as in published protocols. Without one they are read as `fit` does."""
    if size:
        images = read_images(source, split="train", max_side=max(height_and_width(size)), crop=True, limit=limit)
    else:
        images = read_fitted(source, limit)
    return images, encoder_for(images, backbone, size, pretrained, init, seed)


def read_fitted(
    source: ImageSource, limit: int | None, size: Any = None, channel_files: Any = None, metadata: Any = None
) -> ImageSet:
    """The training images, whole: at `size`, or else in their own proportions."""
    files = {"channel_files": channel_files, "metadata": metadata}
    return read_images(source, split="train", size=size, max_pixels=MOST_PIXELS, limit=limit, **files)


def encoder_for(
    images: ImageSet, backbone: str, size: Any, pretrained: bool, init: Path | None, seed: int, centre: bool = False
) -> Encoder:
    shown = height_and_width(size) if size else None
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed_of(seed, "weights"))
        spec = Backbone(backbone, images.shape[0], shown or enlarged(backbone, images.shape[1:]), centre=centre)
        return new_encoder(spec, Corrupted(images, None), shown, pretrained, init)


def dimensions(width: int, images: int) -> int:
    """Of a map that does not keep every feature, unless the user says."""
    return max(1, min(64, width, images // 2))


def default_injection(design: Design) -> str | None:
    """Batches are measured by their looks, unless real replicates say more."""
    return "batches" if design.finest.any() and design.item is None else None


def copies_for(images: ImageSet, design: Design, inject: str | None, preset: str | None, seed: int) -> dict[str, Copy]:
    """Each kind of copy that an image is paired with, by its caption."""
    if preset not in (None, "microscopy"):
        raise InputError(f"The only --preset of fit is microscopy, and not {preset!r}.")
    noisy, copies = noisy_copy(images, inject, seed, design), {}
    if inject:
        copies["in another batch" if inject == "batches" else "noisy copy"] = noisy
    if preset:
        copies["rotated"] = lambda pixels, rows: _rotated(noisy(pixels, rows), images.index[rows], seed)
    return copies


def noisy_copy(images: ImageSet, inject: str | None, seed: int, design: Design | None = None) -> Copy:
    """An image's noise does not depend on which others were read."""
    injection, key = Injection(inject, images, design), seed_of(seed, "copy")

    def noisy(pixels: Tensor, rows: np.ndarray) -> Tensor:
        places = images.index[rows]
        return injection.on_view(injection.on_image(pixels, key, places, rows, stay=False), key, places)

    return noisy


def _rotated(pixels: Tensor, places: np.ndarray, seed: int) -> Tensor:
    """Each image at another angle and magnification."""
    ratio = pixels.shape[3] / pixels.shape[2]
    view = View(**MICROSCOPY, crop_ratio=(ratio, ratio), jitter=0, blur=0)
    generators = (torch.Generator().manual_seed(seed_of(seed, "rotation", place)) for place in places.tolist())
    views = [augment(image[None], view, generator) for image, generator in zip(pixels, generators, strict=True)]
    return torch.cat(views).mul_(255).round_().byte()


def removes_batch_means(design: Design, inject: str | None) -> bool:
    """Whether all that differs between the batches' means counts as nuisance.

    Batches often hold the classes in different shares, and removing their means then removes some of the classes. So
    where their looks are injected, the means are removed only once the user has said what must stay.
    """
    return bool(design.batches) and (inject != "batches" or bool(design.protected))


def nuisance_of(described: pd.DataFrame, views: int, inject: str | None = None) -> dict[str, np.ndarray]:
    """The keywords of an estimator's `fit`, for the features of these images and then of each kind of copy."""
    design, nuisance = design_of(described), {}
    if views > 1 or design.item is not None:
        nuisance["replicates"] = design.items
    if removes_batch_means(design, inject):
        nuisance["batch"] = described["batch_key"].to_numpy(str)
        if design.protected:
            nuisance["protect"] = protected_groups(design)
    return {name: np.tile(ids, views) for name, ids in nuisance.items()}
