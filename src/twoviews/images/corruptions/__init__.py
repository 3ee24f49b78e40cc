"""The 19 common corruptions of Hendrycks & Dietterich (ICLR 2019), on whole batches.

Each is a function (x, draws, *strengths) in the module of its family. x is n × C × H × W on a scale of 0 to 255,
either uint8 or a float32 copy, so `x.float()` is always free to be overwritten. The result may overshoot that scale.
To keep results the same bit for bit in any batch, the functions use only operations that are exactly rounded,
tables, and the exact sums of `_filters`.

There are three published sets of strengths, and the shorter side chooses: CIFAR-10-C's up to 45 pixels,
Tiny-ImageNet-C's up to 119, and ImageNet-C's above. Only the elastic transform scales its lengths with the image, so
blurs are faint on a large photograph. Severity does not always rise: `saturate` 1 and 2 remove colour, and the elastic
transform and 32-pixel glass blur are not monotonic. The elastic transform has the original's affine step, which the
imagecorruptions packages leave out.

Snow, frost, spatter, brightness, saturate and JPEG need RGB or grey images, and grey is corrupted as RGB and converted
back by luma. Floats are read to a sixteenth of a grey level, and no gradient passes. JPEG goes through libjpeg on the
host, and everything else runs on the batch's device.

With a seed, an image's noise depends only on the seed, the corruption and the image's `index`. Another device draws the
same noise, but may round a pixel differently. The index defaults to 0…N−1, so for batches pass each image's own, or
every batch gets the same noise. `ImageSet.index` is a hash of a file's split and relative path, so adding a file
changes no other.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from twoviews.core.errors import InputError, near_misses
from twoviews.images._batches import check_batch, pieces
from twoviews.images.corruptions import _blur, _colour, _digital, _noise, _weather
from twoviews.images.corruptions._filters import truncated
from twoviews.images.corruptions._layouts import as_batch
from twoviews.images.corruptions._random import Draws, image_keys
from twoviews.images.corruptions._strengths import RESOLUTIONS, STRENGTHS

CORRUPTIONS = tuple(STRENGTHS)
BENCHMARK_CORRUPTIONS = CORRUPTIONS[:15]  # those of the mean corruption error; the other four are for validation

_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    name: getattr(family, name)
    for family in (_noise, _blur, _weather, _colour, _digital)
    for name in CORRUPTIONS
    if hasattr(family, name)
}
_NEED_COLOUR = {"snow", "frost", "spatter", "brightness", "saturate", "jpeg_compression"}
# The others keep a grey image grey, so they need not see it as RGB.
_TINT_GREY = _NEED_COLOUR | {"gaussian_noise", "shot_noise", "impulse_noise", "speckle_noise"}

Images = TypeVar("Images", Tensor, np.ndarray, Image.Image)
Index = int | Sequence[int] | np.ndarray | Tensor


def corrupt(
    images: Images,
    name: str,
    severity: int,
    *,
    seed: int | None = None,
    index: Index | None = None,
    resolution: int | None = None,
) -> Images:
    """Corrupted copies of images, of the same type, shape and device.

    images: a tensor N × C × H × W or C × H × W; a NumPy array, whose channels may come last; or a PIL image.
        uint8, or floats in [0, 1].
    name, severity: one of CORRUPTIONS, and 1 to 5.
    seed: None draws fresh noise, from PyTorch's global generator. With a seed, an image's noise depends only on the
        seed, the corruption and the image's index.
    index: one whole number an image, by default 0…N−1. With batches of a larger set, pass `ImageSet.index[rows]`.
    resolution: chooses the strengths: those of CIFAR-10-C (32), Tiny-ImageNet-C (64) or ImageNet-C (224), whichever
        is nearest in ratio. By default it is the images' shorter side.

    >>> import twoviews as tv
    >>> from twoviews.images import corrupt
    >>> pixels, _ = tv.simulate.images(8)
    >>> noisy = corrupt(pixels, "gaussian_noise", 3, seed=0)
    >>> noisy.shape, noisy.dtype
    ((8, 32, 32, 3), dtype('uint8'))
    >>> alone = corrupt(pixels[5:6], "gaussian_noise", 3, seed=0, index=[5])  # the same noise in any batch
    >>> print((alone == noisy[5:6]).all())
    True
    """
    return Corruption(name, severity, resolution)(images, seed=seed, index=index)


@dataclass(frozen=True)
class Corruption:
    """A checked name and severity. Calling it is `corrupt`.

    >>> import twoviews as tv
    >>> from twoviews.images import Corruption
    >>> pixels, _ = tv.simulate.images(8)
    >>> faint = Corruption.parse("contrast:5")
    >>> faint.name, faint.severity
    ('contrast', 5)
    >>> round(pixels.std()), round(faint(pixels).std())
    (63, 14)
    """

    name: str
    severity: int
    resolution: int | None = None

    def __post_init__(self) -> None:
        if self.name not in CORRUPTIONS:
            within = [repr(known) for known in CORRUPTIONS if self.name and str(self.name).lower() in known]
            hint = f"Did you mean {' or '.join(within)}?" if within else near_misses(str(self.name), CORRUPTIONS)
            hint = hint if hint.endswith("?") else f"There are: {', '.join(CORRUPTIONS)}."
            raise InputError(f"There is no corruption named {self.name!r}. {hint}")
        if not _is_whole(self.severity) or not 1 <= self.severity <= 5:
            raise InputError(f"The severity must be a whole number from 1 to 5, and is {self.severity!r}.")
        if self.resolution is not None and (not _is_whole(self.resolution) or self.resolution < 1):
            raise InputError(f"The resolution is a side in pixels, such as 32, 64 or 224, not {self.resolution!r}.")

    @classmethod
    def parse(cls, text: str, resolution: int | None = None) -> "Corruption":
        """From NAME:SEVERITY, as `str` writes it."""
        name, colon, severity = (part.strip() for part in text.partition(":"))
        name = cls(name.lower().replace("-", "_"), 1).name
        if not colon or not severity.isdecimal():
            raise InputError(f"{text!r} needs a severity from 1 to 5 after a colon, as in {name}:3.")
        return cls(name, int(severity), resolution)

    def __str__(self) -> str:
        return f"{self.name}:{self.severity}"

    def __call__(self, images: Images, *, seed: int | None = None, index: Index | None = None) -> Images:
        batch, restore = as_batch(images)
        places = np.arange(len(batch)) if index is None else _checked_index(index, len(batch))
        if seed is None:
            return restore(self.inject(batch, torch.default_generator))
        if not _is_whole(seed):
            raise InputError(f"The seed must be a whole number or None, and is {seed!r}.")
        return restore(self.unchecked(batch, int(seed), places))

    def inject(self, batch: Tensor, generator: torch.Generator) -> Tensor:
        """Fresh noise from a CPU generator, for `augment(..., inject=)`. The batch's range is not checked."""
        check_batch(batch)
        seed = int(torch.randint(2**62, (), generator=generator, device="cpu"))
        return self.unchecked(batch, seed, np.arange(len(batch)))

    def unchecked(self, batch: Tensor, seed: int, index: np.ndarray) -> Tensor:
        """For a batch known to be in range, since checking would make the host wait for a GPU."""
        return self._apply(batch, image_keys(seed, self.name, index))

    def accepts(self, channels: int) -> bool:
        """Whether this applies to images of so many channels."""
        return channels in (1, 3) or self.name not in _NEED_COLOUR

    def _apply(self, batch: Tensor, keys: np.ndarray) -> Tensor:
        _, channels, height, width = batch.shape
        if not self.accepts(channels):
            others = ", ".join(name for name in CORRUPTIONS if name not in _NEED_COLOUR)
            raise InputError(
                f"{self.name} needs colour: RGB or grey images, and these have {channels} channels. "
                f"Any number of channels suits {others}."
            )
        side = self.resolution or min(height, width)
        nearest = min(RESOLUTIONS, key=lambda preset: abs(math.log(preset / side)))
        strengths = STRENGTHS[self.name][nearest][self.severity - 1]
        as_rgb, whole = channels == 1 and self.name in _TINT_GREY, batch.dtype == torch.uint8
        out = torch.empty_like(batch)
        with torch.no_grad(), torch.autocast("cuda" if batch.is_cuda else "cpu", enabled=False):
            for rows in pieces(batch, (3 if as_rgb else channels) * height * width):
                x = batch[rows].contiguous()
                x = x if whole else (x.float() * (255 * 16)).round_().clamp_(0, 255 * 16).mul_(1 / 16)
                x = _FUNCTIONS[self.name](x.repeat(1, 3, 1, 1) if as_rgb else x, Draws(keys[rows], x), *strengths)
                x = x.clamp_(0, 255) if x.is_floating_point() else x
                x = truncated(x) if whole else x.float()
                x = _luma(x) if as_rgb else x
                out[rows] = x if whole else x.div_(255)
        return out


def _luma(x: Tensor) -> Tensor:
    """In Pillow's fixed point."""
    red, green, blue = x.float().split(1, 1)
    grey = (red * 19595).add_(green * 38470).add_(blue * 7471).mul_(2**-16)
    return truncated(grey.add_(0.5)) if x.dtype == torch.uint8 else grey.clamp_(max=255)


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _checked_index(index: Index, count: int) -> np.ndarray:
    places = np.atleast_1d(index.numpy(force=True) if isinstance(index, Tensor) else index)
    if places.shape != (count,) or (count and places.dtype.kind not in "iu"):
        raise InputError(
            f"The index needs one whole number for each of {count} images, not {places.dtype} of shape {places.shape}."
        )
    return places
