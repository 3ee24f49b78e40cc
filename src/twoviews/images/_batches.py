"""What every operation on a batch of images shares."""

import numpy as np
import torch
from torch import Tensor

from twoviews.core.errors import InputError

LUMA = (0.299, 0.587, 0.114)


def check_batch(images: Tensor) -> None:
    """Refuse a wrong shape or type. The values are not read, so a GPU is not made to wait."""
    if images.ndim != 4 or 0 in images.shape[1:]:
        raise InputError(f"Expected a batch of shape N × C × H × W, and got {tuple(images.shape)}.")
    if images.dtype != torch.uint8 and not images.is_floating_point():
        raise InputError(f"Images must be uint8, or floats in [0, 1], and these are {images.dtype}. Convert them.")


def check_range(batch: Tensor) -> None:
    """Refuse floats outside [0, 1]. This reads the values."""
    if batch.is_floating_point() and len(batch):
        low, high = (float(value) for value in batch.detach().aminmax())
        if not -1e-3 <= low <= high <= 1 + 1e-3:
            raise InputError(
                f"Float images must lie in the range [0, 1], and these span [{low:g}, {high:g}]. "
                "Divide by 255, or normalise afterwards."
            )


def pieces(images: Tensor, values_each: int) -> list[slice]:
    """Runs of images to work on together: what a CPU's caches hold, or enough to keep a GPU busy."""
    budget = 2**19 * torch.get_num_threads() if images.device.type == "cpu" else 2**26
    step = max(1, budget // values_each)
    return [slice(start, start + step) for start in range(0, len(images), step)]


def send(values: np.ndarray, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Host values on the device of `like`."""
    return to_device(torch.as_tensor(np.ascontiguousarray(values), dtype=dtype), like.device)


def to_device(values: Tensor, device: torch.device) -> Tensor:
    """Without waiting on CUDA, which has taken its copy when the call returns. MPS may read the source later."""
    return values.to(device, non_blocking=device.type == "cuda")


def transposed(x: Tensor) -> Tensor:
    """`x.mT.contiguous()`. On a CPU, shuffling channels that come last does the same, three times as fast."""
    if x.device.type != "cpu" or not x.is_contiguous() or x.mT.is_contiguous():
        return x.mT.contiguous()
    height, width = x.shape[-2:]
    shuffled = torch.channel_shuffle(x.view(1, -1, 1, height * width).permute(0, 3, 1, 2), height)
    return shuffled.permute(0, 2, 3, 1).reshape(*x.shape[:-2], width, height)
