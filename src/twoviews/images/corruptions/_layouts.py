"""Tensors, NumPy arrays and PIL images to a batch N × C × H × W, and back."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from twoviews.core.errors import InputError
from twoviews.images._batches import check_batch, check_range
from twoviews.images.readers._decode import from_pillow
from twoviews.images.readers._ranges import to_bytes


def as_batch(images: object) -> tuple[Tensor, Callable[[Tensor], Any]]:
    """The checked batch, and the function that gives a batch the form that `images` had."""
    if isinstance(images, Image.Image):
        return to_bytes(from_pillow(images), None)[None], lambda batch: to_pillow(batch[0])
    if isinstance(images, np.ndarray):
        return _from_numpy(images)
    if not isinstance(images, Tensor):
        raise InputError(f"Images are a tensor, a NumPy array or a PIL image, not {type(images).__name__}.")
    shape = tuple(images.shape)
    if images.ndim not in (2, 3, 4) or (images.ndim > 2 and shape[-1] in (1, 3, 4) and shape[-3] > 4 and shape[-2] > 4):
        raise InputError(
            f"A tensor of images has the shape N × C × H × W or C × H × W, and this is {shape}. "
            "If its channels come last, move them with .movedim(-1, -3)."
        )
    return _checked(images.as_subclass(Tensor)[(None,) * (4 - images.ndim)]), lambda batch: batch.view(shape)


def to_pillow(image: Tensor) -> Image.Image:
    return Image.fromarray(image.permute(1, 2, 0).squeeze(2).numpy())


def _from_numpy(images: np.ndarray) -> tuple[Tensor, Callable[[Tensor], np.ndarray]]:
    shape = images.shape
    if images.dtype not in (np.uint8, np.float16, np.float32, np.float64):
        raise InputError(f"Images must be uint8, or floats in [0, 1], and these are {images.dtype}. Convert them.")
    if images.ndim not in (2, 3, 4) or (images.ndim == 3 and shape[2] > 4 and shape[0] not in (1, 3)):
        raise InputError(
            f"An array of images has the shape H × W, H × W × C (C ≤ 4), N × H × W × C or N × C × H × W, and this is "
            f"{shape}. Write images[..., None] for a batch of grey images, or image[None] for one of many channels."
        )
    batch = torch.from_numpy(np.require(images, requirements=["C", "W"]))[(None,) * (4 - images.ndim)]
    if images.ndim == 2 or (batch.shape[3] > 4 and batch.shape[1] <= batch.shape[3]):
        return _checked(batch), lambda out: out.numpy().reshape(shape)
    return _checked(batch.permute(0, 3, 1, 2)), lambda out: out.permute(0, 2, 3, 1).numpy().reshape(shape)


def _checked(batch: Tensor) -> Tensor:
    check_batch(batch)
    check_range(batch)
    return batch
