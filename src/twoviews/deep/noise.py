"""The two ways in which noise enters: a corruption that is part of the data, and fresh noise injected into views."""

import hashlib
import math
import warnings
from dataclasses import astuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from twoviews.core.errors import DataWarning, InputError
from twoviews.deep.device import free_memory
from twoviews.deep.sheet import batch_weights
from twoviews.design import Design
from twoviews.images import Corruption, ImageSet, read_images
from twoviews.images._batches import to_device
from twoviews.images.looks import Looks
from twoviews.images.readers._ranges import for_channels

_LOOKS_A_BATCH = 256  # images on which its colour and sharpness are measured
_RESIDENT = 2**30  # the most bytes of images that are kept on an accelerator, or an eighth of a GPU's free memory


def seed_of(*parts: object) -> int:
    """63 bits that depend on all the parts. Each use of randomness names itself, so none has a state to keep."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()) >> 1


class Corrupted:
    """A set of images with a corruption that is the same on every load, whatever the run's seed."""

    def __init__(self, images: ImageSet, corruption: str | None) -> None:
        self.images = images
        self.corruption = Corruption.parse(corruption) if corruption else None
        kept = len(images) if corruption and images.in_memory else 0
        self._kept, self._done = torch.empty(kept, *images.shape, dtype=torch.uint8), np.zeros(kept, bool)
        self._resident: Tensor | None = None

    def keep_on(self, device: torch.device) -> None:
        """Move a set that is in memory to an accelerator, corrupted, so that a step sends only its row numbers."""
        if self.images.in_memory and len(self) * math.prod(self.images.shape) <= _RESIDENT * min(
            1, (free_memory(device) or 8) / 8
        ):
            self._resident = torch.empty(len(self), *self.images.shape, dtype=torch.uint8, device=device)
            for start in range(0, len(self), 1024):
                self._resident[start : start + 1024].copy_(self.batch(np.arange(start, min(start + 1024, len(self)))))

    def batch_on(self, device: torch.device, rows: np.ndarray) -> Tensor:
        if self._resident is None:
            return to_device(self.batch(rows), device)
        return self._resident.index_select(0, to_device(torch.from_numpy(rows), device))

    def __len__(self) -> int:
        return len(self.images)

    def batch(self, rows: np.ndarray) -> Tensor:
        if not len(self._kept):
            return self._read(rows)
        if len(new := np.unique(rows[~self._done[rows]])):
            self._kept[new], self._done[new] = self._read(new), True
        return self._kept[rows]

    def _read(self, rows: np.ndarray) -> Tensor:
        pixels = self.images.batch(rows)
        if self.corruption is None:
            return pixels
        return self.corruption(pixels, seed=0, index=self.images.index[rows])


class Injection:
    """From text such as "fog:2", "from:FOLDER" for the user's own dark or empty frames, or "batches".

    A corruption goes on the finished view, as in the paper. A frame goes on the whole image, where the instrument
    put it, so that cropping and resizing treat it as they treat the real noise. So does another batch's look.
    """

    def __init__(self, text: str | None, like: ImageSet, design: Design | None = None) -> None:
        self.active = bool(text)
        self.corruption = self.frames = self.looks = None
        if text == "batches":
            if design is None or not design.finest.any():
                raise InputError(
                    "--inject batches needs two batches or more. Name them with --metadata and --batch-key."
                )
            self.batch, self.looks = design.finest, _looks_of_batches(like, design)
        elif text and text.startswith("from:"):
            frames, self.gain = _read_frames(text.removeprefix("from:"), like)
            self.frames = frames
            # Their common level is the detector's offset, which the images already have.
            self.level = torch.cat([pixels.float().mean((2, 3)) for _, pixels in frames.batches(16)]).mean(0)
        elif text:
            self.corruption = Corruption.parse(text)
            self.corruption(like.batch([0]), seed=0)  # refuses the wrong channels before any work is done

    def on_image(self, images: Tensor, seed: int, places: np.ndarray, rows: np.ndarray, stay: bool = True) -> Tensor:
        """uint8 images, of these `rows`, with a frame added or in a batch's look. The seed and their places choose it.

        If an image may `stay`, its own batch is a choice too. Of two batches, both views would else take the other.
        """
        if self.looks is not None:
            count, own = len(self.looks.mean), self.batch[rows]
            steps = np.array([seed_of(seed, place) % (count - (not stay)) for place in places.tolist()])
            return self.looks.transfer(images, own, (own + 1 + steps) % count)
        if self.frames is None:
            return images
        frames = self.frames.batch([seed_of(seed, place) % len(self.frames) for place in places.tolist()])
        noise = self.gain * (frames - self.level[:, None, None])
        return (images + to_device(noise, images.device)).clamp_(0, 255).round_().byte()

    def on_view(self, views: Tensor, seed: int, places: np.ndarray) -> Tensor:
        if self.corruption is None:
            return views
        return self.corruption.unchecked(views, seed, places)


def _looks_of_batches(images: ImageSet, design: Design) -> Looks:
    """Measured on a sample of each batch, and apart from what the protected columns explain."""
    order = np.random.default_rng(0).permutation(len(images))
    turn = pd.Series(order).groupby(design.finest[order]).cumcount().to_numpy()
    sample = np.sort(order[turn < _LOOKS_A_BATCH])
    parts = [astuple(Looks.of_images(pixels)) for _, pixels in images.subset(sample).batches(32)]
    protected = {name: values[sample] for name, values in design.protected.items()}
    sampled = Design(design.role[sample], {"batch": design.finest[sample]}, protected=protected)
    return Looks(*map(np.concatenate, zip(*parts, strict=True))).pooled(batch_weights(sampled))


def _read_frames(source: str, like: ImageSet) -> tuple[ImageSet, Tensor]:
    """The frames, and each channel's factor that brings their levels to the scale of the images.

    Frames darker than the images' black would lose their noise to clipping, so they are read in a range of their own.
    """
    if not source:
        raise InputError("--inject from: needs the folder of frames straight after the colon, such as from:dark.")
    settings, channels = like.settings, like.shape[0]
    files = {"channel_files": settings["channel_files"]}
    gain = np.ones(channels)
    if settings["value_range"]:
        given = for_channels(settings["value_range"], channels)
        raised = (given[0] > 0).any()  # the images sit on an offset, and a range from 0 would be too coarse
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            scale = None if raised else "shared"
            found = read_images(source, limit=1024, size=1, channels=channels, value_range=scale, **files)
        own = for_channels(found.settings["value_range"] or settings["value_range"], channels)
        if (darker := own[0] < given[0]).any():
            room = raised * (np.ptp(given, axis=0) - np.ptp(own, axis=0)).clip(0) / 2  # for the frames' hot pixels
            own = np.where(darker, own + np.stack([-room, room]), given)
            settings, gain = settings | {"value_range": own.T.tolist()}, np.ptp(own, axis=0) / np.ptp(given, axis=0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Most images .* keep fewer than", DataWarning)  # as dark frames do
        return read_images(source, limit=1024, **settings), torch.from_numpy(gain).float()[:, None, None]
