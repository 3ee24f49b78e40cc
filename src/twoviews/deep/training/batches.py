"""Which images each step sees, and their views. Both follow from the seed and the step alone.

So a run resumes exactly from its step number, and any number of ranks draws what one would.
"""

import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from twoviews.core.errors import InputError
from twoviews.deep.distributed import rank, world_size
from twoviews.deep.encoder import Encoder
from twoviews.deep.methods import Batch, find_method
from twoviews.deep.noise import Corrupted, Injection, seed_of
from twoviews.deep.sheet import design_of, label_numbers
from twoviews.deep.training.config import Config
from twoviews.design.coding import combined
from twoviews.images._batches import to_device
from twoviews.images.views import View, augment, preset_views

_TOGETHER = 32  # items of one batch that enter a step together, so that each has negatives among many batches


def views_of(config: Config) -> list[View]:
    height, width = config.view_size
    views = preset_views(find_method(config.method).views, (height, width))
    if config.views is not None:
        views = [views[place % min(2, len(views))] for place in range(config.views)]
    # Crops keep the images' own proportions, give or take the usual third.
    changes: dict[str, Any] = {"crop_ratio": (3 / 4 * width / height, 4 / 3 * width / height), **config.augment}
    return [replace(view, **changes) for view in views]


class Batches:
    """An epoch is one pass over the items. An item is an image, or all the replicates that share its number."""

    def __init__(self, data: Corrupted, described: pd.DataFrame, encoder: Encoder, config: Config) -> None:
        self.data, self.described, self.encoder, self.seed = data, described, encoder, config.seed
        design = design_of(described)
        self.labels, items = label_numbers(described)[0], design.items
        self.batch_of = design.finest if design.finest.any() else None  # each image's site, plate or day
        self.views = views_of(config)
        self.injection = Injection(config.inject, data.images, design)
        rows = np.flatnonzero(self.labels >= 0) if find_method(config.method).needs_labels else np.arange(len(data))
        self._rows = rows[np.argsort(items[rows], kind="stable")]
        _, self._starts, self._counts = np.unique(items[self._rows], return_index=True, return_counts=True)
        self.items = len(self._starts)
        self.size = min(config.batch_size, self.items // world_size() * world_size())
        if self.size < 2:
            raise InputError(f"Training needs at least {max(2, world_size())} different items, and has {self.items}.")
        if self.size % world_size():
            raise InputError(f"The batch size, {self.size}, must be a multiple of the {world_size()} processes.")
        self.per_epoch = self.items // self.size
        self._order = functools.lru_cache(1)(self._shuffled)

    def _shuffled(self, epoch: int) -> np.ndarray:
        """The items in the order of this epoch. With batches, they come in runs of one batch."""
        random = self._random("order", epoch)
        order = random.permutation(self.items)
        if self.batch_of is None:
            return order
        batch = self.batch_of[self._rows[self._starts[order]]]
        length = max(2, min(_TOGETHER, self.size // 4))
        run = combined(batch, pd.Series(batch).groupby(batch).cumcount().to_numpy() // length)
        return order[np.argsort(random.permutation(run.max() + 1)[run], kind="stable")]

    def steps(self, start: int, stop: int) -> Iterator[Batch]:
        """This rank's batches. Images that are not in memory are decoded a step ahead."""
        share = self.size // world_size()
        places = np.arange(share) + rank() * share

        def read(step: int) -> tuple[np.ndarray, list[Tensor]]:
            epoch, position = divmod(step, self.per_epoch)
            rows = self.rows(self._order(epoch)[position * self.size :][: self.size], step, len(self.views))[places]
            return rows, self.pixels(rows)

        with ThreadPoolExecutor(1) as pool:
            ahead = None
            for step in range(start, stop):
                rows, pixels = ahead.result() if ahead else read(step)
                ahead = None if self.data.images.in_memory else pool.submit(read, step + 1)
                yield self.batch(rows, pixels, self.views, step, places, step / stop)

    def rows(self, items: np.ndarray, key: object, count: int) -> np.ndarray:
        """items × count: the image behind each view. Views differ in acquisition for as long as an item has more."""
        counts = self._counts[items, None]
        first, stride = self._random("replicates", key).random((2, len(items), 1))
        stride = 1 + (stride * (counts - 1)).astype(int)
        turn = np.arange(count) * np.where((np.gcd(stride, counts) == 1) | (count == 2), stride, 1)
        return self._rows[self._starts[items, None] + ((first * counts).astype(int) + turn) % counts]

    def pixels(self, rows: np.ndarray) -> list[Tensor]:
        """The images of each column of `rows`. Each is read once."""
        distinct, where = np.unique(rows, return_inverse=True)
        images = self.data.batch_on(self.encoder.device, distinct)
        columns = to_device(torch.from_numpy(where.reshape(rows.shape).T.copy()), images.device)
        return [images.index_select(0, column) for column in columns]

    def batch(
        self,
        rows: np.ndarray,
        pixels: list[Tensor],
        views: list[View],
        key: object,
        places: np.ndarray,
        progress: float = 0.0,
    ) -> Batch:
        """`places` are the images' places in the whole batch, of which this may be a share."""
        device = self.encoder.device

        def draw(view: View, inject: bool = True) -> dict[int, Tensor]:
            """All the views of this kind, by their number. Drawn as one batch, they take half the time."""
            numbers = [number for number, other in enumerate(views) if other == view]
            seed = seed_of(self.seed, "view", key, numbers[0])
            generator = torch.Generator().manual_seed(seed)
            slots = (places[:, None] * len(numbers) + np.arange(len(numbers))).ravel()
            if slots[0]:  # use up the draws of the ranks before this one
                augment(torch.zeros(int(slots[0]), 1, 1, 1), View(jitter=0, blur=0), generator)
            images = torch.stack([pixels[number] for number in numbers], 1).flatten(0, 1)
            if inject:
                images = self.injection.on_image(images, seed, slots, rows[:, numbers].ravel())
            x = augment(images, view, generator)
            x = self.encoder.normalized(self.injection.on_view(x, seed, slots) if inject else x)
            return {number: x[turn :: len(numbers)] for turn, number in enumerate(numbers)}

        def uniform(count: int) -> Tensor:
            numbers = self._random("method", key).random((places[-1] + 1, count), np.float32)[places]
            return to_device(torch.from_numpy(numbers), device)

        found = {number: x for view in dict.fromkeys(views) for number, x in draw(view).items()}
        drawn = [found[number] for number in range(len(views))]
        labels = to_device(torch.from_numpy(self.labels[rows[:, 0]]), device)
        noisy = self.injection.active
        batches = None if self.batch_of is None else to_device(torch.from_numpy(self.batch_of[rows[:, 0]]), device)
        return Batch(drawn, labels, progress, uniform, lambda: draw(views[0], False)[0] if noisy else drawn[0], batches)

    def _random(self, *purpose: object) -> np.random.Generator:
        return np.random.default_rng(seed_of(self.seed, *purpose))
