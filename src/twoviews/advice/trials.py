"""Short runs that can be paused and measured. All that the advice uses of the training code is here."""

import copy
import itertools
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from twoviews.advice.candidates import Candidate
from twoviews.advice.scores import Measurement, measurement
from twoviews.core.errors import InputError
from twoviews.core.progress import Advance
from twoviews.deep.device import free_memory
from twoviews.deep.training import presets
from twoviews.deep.training.batches import Batches
from twoviews.deep.training.loop import Trainer
from twoviews.deep.training.readout_fit import fit_readout, sample_size
from twoviews.deep.training.session import prepare
from twoviews.images import View
from twoviews.images.readers import ImageSource

LEAST_ITEMS = 16
_SAMPLE, _VIEWS, _AT_ONCE = 1024, 3, 128
_COMMON = View(crop_scale=(0.2, 1.0), brightness=0.4, contrast=0.4, saturation=0.4, hue=0.1, blur=0.0)


@dataclass
class Trial:
    """The first `done` steps of `twoviews train --steps length`."""

    candidate: Candidate
    trainer: Trainer
    length: int
    done: int = 0

    def train_until(self, step: int, advance: Advance = lambda _: None) -> None:
        for batch in itertools.islice(self.trainer.batches.steps(self.done, self.length), step - self.done):
            self.trainer.step(batch, self.done, self.length)
            self.done += 1
            advance(1)


class Trials:
    """Starts and measures trials. They share the images, and those of one method start from the same weights."""

    def __init__(
        self, images: ImageSource, candidates: Sequence[Candidate], settings: Mapping[str, Any], device: torch.device
    ) -> None:
        memory = free_memory(device)
        configs = {method: presets.choose({**settings, "method": method}, memory)[0] for method, _ in candidates}
        self.untrained: dict[str, Trainer] = {}
        read: dict[str, Any] = {}
        for method, config in configs.items():
            self.untrained[method], self.about = prepare(images, config, device, memory > 0)
            batches = self.untrained[method].batches
            batches.data = read.setdefault(self.about["fingerprint"], batches.data)
        if batches.items < LEAST_ITEMS:
            raise InputError(f"Trials need at least {LEAST_ITEMS} different items, and there are {batches.items}.")
        self.images, self.per_epoch, self.seed = batches.data.images, batches.per_epoch, config.seed
        # Making these refuses an injection that does not suit the images.
        self._drawing = {candidate: self._batches(candidate) for candidate in candidates}

        order = np.random.default_rng(self.seed).permutation(batches.items)
        self._sample = batches.rows(order[:_SAMPLE], "advice", _VIEWS)
        pairs = batches.rows(order, "advice", 2)
        self._replicates = pairs[pairs[:, 0] != pairs[:, 1]][: _SAMPLE // 2]

    def start(self, candidate: Candidate, length: int) -> Trial:
        untrained = self.untrained[candidate.method]
        method, encoder = copy.deepcopy((untrained.method, untrained.batches.encoder))  # together: they share a net
        config = replace(untrained.config, inject=candidate.inject)
        return Trial(candidate, Trainer(method, self._batches(candidate, encoder), config), length)

    def measure(self, trial: Trial, labelled: np.ndarray) -> Measurement | None:
        """None if the trial has diverged, or gives all images the same features."""
        own = trial.trainer.batches

        def whole(rows: np.ndarray) -> np.ndarray:
            return own.encoder.features(own.data, rows.ravel()).reshape(*rows.shape, -1)

        features = whole(np.concatenate([self._sample[:, 0], labelled]))
        if not np.isfinite(features).all() or features.std(0).max() <= 1e-5 * np.abs(features).max():
            return None
        method, size = trial.candidate.method, own.views[0].size
        every = [batches for candidate, batches in self._drawing.items() if candidate.method == method]
        common = [replace(_COMMON, size=size)]
        views = {
            "own": self._views(trial, [own], [view for view in own.views if view.size == size]),
            "common": self._views(trial, [self._drawing[Candidate(method, None)]], common),
            "noisy": self._views(trial, every, common),
        }
        if len(self._replicates) >= LEAST_ITEMS:
            views["replicates"] = whole(self._replicates)
        return measurement(features[: len(self._sample)], features[len(self._sample) :], views)

    def finish(self, trial: Trial, labelled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """End a trial as `train` ends a run. Returns its features of a sample, and of the labelled images."""
        own = trial.trainer.batches
        if trial.trainer.config.readout:
            own.encoder.readout = fit_readout(own, sample_size(own, trial.length))
        return own.encoder.features(own.data, self._sample[:, 0]), own.encoder.features(own.data, labelled)

    def timings(self, labelled: np.ndarray) -> tuple[float, float]:
        """The seconds that a step takes, on average over the candidates, and those of a measurement."""
        trial = self.start(next(iter(self._drawing)), 1)
        trial.trainer.seconds_a_step(0)  # so that corrupting these images is not timed
        a_step = np.mean([self.start(candidate, 1).trainer.seconds_a_step(0) for candidate in self._drawing])
        began = time.perf_counter()
        self.measure(trial, labelled)
        return float(a_step), time.perf_counter() - began

    def _batches(self, candidate: Candidate, encoder: Any = None) -> Batches:
        untrained = self.untrained[candidate.method]
        plain, config = untrained.batches, replace(untrained.config, inject=candidate.inject)
        return Batches(plain.data, plain.described, encoder or plain.encoder, config)

    def _views(self, trial: Trial, sources: Sequence[Batches], views: Sequence[View]) -> np.ndarray:
        """items × views × features of the sample, from draws that training never makes. The sources take turns."""
        own, turns, parts = trial.trainer.batches, itertools.cycle(sources), []
        for start in range(0, len(self._sample), _AT_ONCE):
            rows = self._sample[start : start + _AT_ONCE]
            features = []
            for number, pixels in enumerate(own.pixels(rows)):
                view, key = views[number % len(views)], ("advice", start, number)
                drawn = next(turns).batch(rows[:, [number]], [pixels], [view], key, np.arange(len(rows)))
                features.append(own.encoder.forward(drawn.views[0]))
            parts.append(torch.stack(features, 1).cpu().numpy())
        return np.concatenate(parts)
