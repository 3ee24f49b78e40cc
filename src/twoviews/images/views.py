"""Augmentation a batch at a time, with independent parameters for each image.

    generator = torch.Generator().manual_seed(0)
    batches = [augment(images, view, generator) for view in preset_views("simclr", 32)]

The parameters are drawn on the host and the pixels stay on their device, which is never waited for.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from twoviews.core.errors import InputError, near_misses
from twoviews.images import _geometry, _jitter
from twoviews.images._batches import check_batch, check_range, pieces, send

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

# Under a microscope up and down mean nothing, while size and colour do: changes to any `View`.
MICROSCOPY: dict[str, Any] = {"rotate": 180.0, "vertical_flip": 0.5, "crop_scale": (0.5, 1.0), "grey": 0.0, "hue": 0.03}

Injection = Callable[[Tensor, torch.Generator], Tensor]


@dataclass(frozen=True)
class View:
    """How to draw one view: rotation, crop, flips, colour jitter, grey, blur, solarise. The defaults are SimCLR's.

    Saturation, hue and grey apply to three channels only, since other channels are not colours.

    For a microscope, where up and down mean nothing and the colours do:

    >>> import torch
    >>> from twoviews.images import View, augment
    >>> view = View(size=24, crop_scale=(0.5, 1), vertical_flip=0.5, jitter=0, grey=0)
    >>> green = torch.zeros(8, 3, 32, 32) + torch.tensor([0.0, 1.0, 0.0])[:, None, None]
    >>> augment(green, view, torch.Generator()).mean((0, 2, 3))
    tensor([0., 1., 0.])
    """

    size: int | tuple[int, int] | None = None  # of the output, (height, width); None keeps the input's
    crop_scale: tuple[float, float] | None = (0.08, 1.0)  # share of the area; None takes the whole image
    crop_ratio: tuple[float, float] = (3 / 4, 4 / 3)  # width over height
    interpolation: str = "bilinear"  # or "bicubic"
    flip: float = 0.5  # probability, left to right
    vertical_flip: float = 0.0  # probability
    jitter: float = 0.8  # probability of the next four, in random order
    brightness: float = 0.8  # factor within 1 ± this
    contrast: float = 0.8
    saturation: float = 0.8
    hue: float = 0.2  # turns of the colour circle, within ± this
    grey: float = 0.2  # probability
    blur: float = 0.5  # probability
    blur_sigma: tuple[float, float] = (0.1, 2.0)  # pixels of the output
    solarize: float = 0.0  # probability
    solarize_before_blur: bool = False
    rotate: float = 0.0  # degrees, within ± this, before the crop. The corners are filled by mirroring

    def __post_init__(self) -> None:
        limits = dict.fromkeys(("flip", "vertical_flip", "jitter", "grey", "blur", "solarize"), 1.0)
        limits |= {"hue": 0.5, "rotate": 180.0} | dict.fromkeys(("brightness", "contrast", "saturation"), np.inf)
        for name, most in limits.items():
            if not 0 <= getattr(self, name) <= most:
                raise InputError(f"A view's {name} must lie in [0, {most:g}], and is {getattr(self, name)}.")
        for name, most in {"crop_scale": 1.0, "crop_ratio": np.inf, "blur_sigma": np.inf}.items():
            pair = getattr(self, name)
            if pair is None and name == "crop_scale":
                continue
            if np.shape(pair) != (2,) or not 0 < pair[0] <= pair[1] <= most:
                raise InputError(f"A view's {name} must be (low, high) with 0 < low ≤ high ≤ {most:g}, and is {pair}.")
        if self.interpolation not in ("bilinear", "bicubic"):
            raise InputError(f"A view's interpolation is 'bilinear' or 'bicubic', not {self.interpolation!r}.")
        if self.size is not None:
            height_and_width(self.size)


def preset_views(method: str, size: int | tuple[int, int] = 224) -> list[View]:
    """The views of "simclr", "byol", "vicreg", "dino" or "mae", distributed as lightly's defaults are.

    DINO has two global views, then six local ones of 96/224 the side. Change any with `dataclasses.replace`.

    >>> from twoviews.images import preset_views
    >>> [view.size for view in preset_views("dino", 224)]
    [224, 224, (96, 96), (96, 96), (96, 96), (96, 96), (96, 96), (96, 96)]
    """
    height, width = height_and_width(size)
    simclr = View(size)
    mild = replace(simclr, brightness=0.4, contrast=0.4, saturation=0.2, hue=0.1)
    dino = replace(mild, crop_scale=(0.4, 1.0), interpolation="bicubic")
    local_size = max(1, round(height * 96 / 224)), max(1, round(width * 96 / 224))
    local = replace(dino, size=local_size, crop_scale=(0.05, 0.4))
    presets = {
        "simclr": [simclr] * 2,
        "byol": [replace(mild, blur=1.0), replace(mild, blur=0.1, solarize=0.2)],
        "vicreg": [replace(mild, blur_sigma=(0.2, 2.0), solarize=0.1, solarize_before_blur=True)] * 2,
        "dino": [replace(dino, blur=1.0), replace(dino, blur=0.1, solarize=0.2), *[local] * 6],
        "mae": [View(size, crop_scale=(0.2, 1.0), interpolation="bicubic", jitter=0.0, grey=0.0, blur=0.0)],
    }
    if method not in presets:
        raise InputError(f"There are no preset views for {method!r}. {near_misses(method, presets)}")
    return presets[method]


def augment(
    images: Tensor,
    view: View,
    generator: torch.Generator,
    *,
    inject: Injection | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
) -> Tensor:
    """One view of each image: N × C × H × W, uint8 or float in [0, 1], to float32 on the same device.

    All randomness comes from `generator`, a CPU generator whatever the images' device, so saving its state is
    enough to resume. `inject(batch, generator)` gets the finished view in [0, 1] and returns it with fresh noise;
    `Corruption.parse("fog:2").inject` is such a function. `mean` and `std`, if given, normalise after that.

    >>> import torch
    >>> import twoviews as tv
    >>> from twoviews.images import Corruption, View, augment, read_images
    >>> batch = read_images(tv.simulate.images(8)[0]).batch(slice(None))
    >>> generator, fog = torch.Generator().manual_seed(0), Corruption.parse("fog:2")
    >>> first, second = (augment(batch, View(24), generator, inject=fog.inject) for _ in range(2))
    >>> first.shape, first.dtype, torch.equal(first, second)
    (torch.Size([8, 3, 24, 24]), torch.float32, False)
    """
    check_batch(images)
    if images.device.type == "cpu":
        check_range(images)
    if generator.device.type != "cpu":
        raise InputError("Views draw their parameters on the host. Pass torch.Generator(), whatever the device.")
    n, channels, height, width = images.shape
    size = (height, width) if view.size is None else height_and_width(view.size)
    uniform = torch.rand(n, _geometry.CROP_DRAWS + 15, generator=generator, dtype=torch.float64, device="cpu").numpy()
    out = images.new_empty((n, channels, *size), dtype=torch.float32)
    with torch.no_grad(), torch.autocast("cuda" if images.is_cuda else "cpu", enabled=False):
        for rows in pieces(images, channels * max(height * width, size[0] * size[1])):
            _draw(images[rows], view, uniform[rows], out[rows])
        if inject is not None:
            out = inject(out, generator)
    return out if mean is None and std is None else normalize(out, mean, std)


def normalize(images: Tensor, mean: Sequence[float] | None, std: Sequence[float] | None) -> Tensor:
    """(images − mean) / std in float32, with one value a channel on the scale of [0, 1]. uint8 is scaled first.

    >>> import torch
    >>> from twoviews.images import normalize
    >>> black_and_white = torch.tensor([[[[0, 255]]]], dtype=torch.uint8)
    >>> normalize(black_and_white, mean=[0.5], std=[0.25])
    tensor([[[[-2.,  2.]]]])
    """
    check_batch(images)
    channels = images.shape[1]
    shift = np.zeros(channels) if mean is None else np.asarray(mean, float)
    scale = np.ones(channels) if std is None else np.asarray(std, float)
    if shift.shape != (channels,) or scale.shape != (channels,) or not (scale > 0).all():
        raise InputError(f"Give a mean and a positive std for each of the {channels} channels, not {mean} and {std}.")
    white = 255 if images.dtype == torch.uint8 else 1
    offset, factor = send(np.stack([white * shift, 1 / (white * scale)]), images, torch.float32)[..., None, None]
    return (images.float() - offset).mul_(factor)


def height_and_width(size: int | Sequence[int]) -> tuple[int, int]:
    """A size given as one side or as two."""
    sides = np.asarray(size)
    if sides.shape not in ((), (2,)) or sides.dtype.kind not in "iu" or sides.min() < 1:
        raise InputError(f"A size is a positive whole number of pixels, or (height, width), not {size!r}.")
    height, width = np.broadcast_to(sides, 2).tolist()
    return height, width


def _draw(images: Tensor, view: View, uniform: np.ndarray, out: Tensor) -> None:
    """Write into `out` the views that the rows of `uniform` stand for."""
    n, channels, height, width = images.shape
    # Jitter wants its images first, sorted by the place of the hue among their four steps.
    jittered, steps = uniform[:, 0] < view.jitter, uniform[:, 1:5].argsort(1)
    order = np.where(jittered, (steps == _jitter.HUE).argmax(1), 4).argsort(kind="stable")
    strengths, flips, switches, crops = np.split(uniform[order, 5:], [4, 6, 10], axis=1)
    greyed, blurred, solarized, sigma = switches.T
    rows = send(order, images)

    x = images.index_select(0, rows).float()
    if images.dtype == torch.uint8:
        x.mul_(1 / 255)
    if view.rotate:  # the later digits of a draw serve as one more, so that views which do not rotate stay as they are
        turns = uniform[order, 0] * 2**24 % 1
        x = _geometry.rotated(x, np.radians(view.rotate) * (2 * turns - 1))
    if view.crop_scale is None:
        boxes = np.tile([0, 0, height, width], (n, 1))
    else:
        boxes = _geometry.crop_boxes(crops, height, width, view.crop_scale, view.crop_ratio)
    flipped = flips < [view.vertical_flip, view.flip]
    x = _geometry.resized_crop(x, boxes, flipped, (out.shape[2], out.shape[3]), view.interpolation == "bicubic")
    x.clamp_(0, 1)

    if count := int(jittered.sum()):
        spread = np.array([view.brightness, view.contrast, view.saturation if channels == 3 else 0])
        low, high = [*np.maximum(1 - spread, 0), -view.hue], [*(1 + spread), view.hue]
        _jitter.jitter_(x[:count], low + strengths[:count] * np.subtract(high, low), steps[order[:count]])
    if channels == 3:
        _change_(x, greyed < view.grey, lambda some: _jitter.grey(some).expand_as(some))
    if view.solarize_before_blur:
        _change_(x, solarized < view.solarize, _solarize)
    sigma = np.interp(sigma[blurred < view.blur], (0, 1), view.blur_sigma)
    _change_(x, blurred < view.blur, lambda some: _geometry.blur(some, sigma))
    if not view.solarize_before_blur:
        _change_(x, solarized < view.solarize, _solarize)
    torch.index_select(x.clamp_(0, 1), 0, send(order.argsort(), x), out=out)


def _change_(x: Tensor, chosen: np.ndarray, change: Callable[[Tensor], Tensor]) -> None:
    if chosen.any():
        rows = send(np.flatnonzero(chosen), x)
        x.index_copy_(0, rows, change(x.index_select(0, rows)))


def _solarize(x: Tensor) -> Tensor:
    return torch.minimum(x, 1 - x)
