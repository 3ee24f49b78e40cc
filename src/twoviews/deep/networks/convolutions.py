"""A shortcut for small images, which reach a network's last layers as maps of one or two pixels a side."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode


class SkipPadding(TorchFunctionMode):
    """Within this context, a convolution with one output pixel is a matrix product with the taps that meet the input.

    The other taps, up to 8 in 9, meet only padding, and a CPU's backward pass would compute them all.
    """

    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _convolve(*args) if func is F.conv2d and len(args) == 7 else func(*args, **(kwargs or {}))


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, padding: Any, *rest: Any) -> Tensor:
    plain = isinstance(stride, tuple) and isinstance(padding, tuple) and rest == ((1, 1), 1) and x.ndim == 4
    if not plain or not all(
        pad < kernel and 0 <= side + 2 * pad - kernel < step
        for side, kernel, step, pad in zip(x.shape[2:], weight.shape[2:], stride, padding, strict=True)
    ):
        return F.conv2d(x, weight, bias, stride, padding, *rest)
    taps = weight[:, :, padding[0] :, padding[1] :][:, :, : x.shape[2], : x.shape[3]]
    met = x[:, :, : taps.shape[2], : taps.shape[3]]
    return F.linear(met.movedim(1, 3).flatten(1), taps.movedim(1, 3).flatten(1), bias)[..., None, None]
