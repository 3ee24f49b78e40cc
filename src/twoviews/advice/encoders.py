"""Frozen public encoders, as they are and hardened. Each candidate is the very map that `fit --backbone` would fit."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.utils.flop_counter import FlopCounterMode

from twoviews.advice.candidates import Frozen
from twoviews.core.errors import InputError
from twoviews.core.progress import Advance
from twoviews.deep.encoder import Encoder
from twoviews.deep.frozen import (
    default_injection,
    dimensions,
    encoder_for,
    noisy_copy,
    nuisance_of,
    read_fitted,
    removes_batch_means,
)
from twoviews.deep.hardening import Hardening
from twoviews.deep.sheet import PROTECTED, design_of
from twoviews.images import ImageSet
from twoviews.images.readers import ImageSource
from twoviews.linear import JointEmbedding

FEWEST, MOST = 256, 4096  # images that a map is fitted on, if there are so many
_A_MINUTE = {False: 2.4e12, True: 2e14}  # operations: two fifths of what two cores do, and a little of what a GPU does
_NOT_OF_FIT = ("corruption", "channels", "value_range", "crop")  # these change the images, and only `train` has them


def fitted_map(
    clean: np.ndarray, copies: np.ndarray | None, sheet: pd.DataFrame, seed: int, inject: str | None = None
) -> JointEmbedding | Hardening:
    """From the features of the images and of their copies. With neither those nor a sheet's columns, PCA."""
    views, design = np.stack([clean] if copies is None else [clean, copies]), design_of(sheet)
    if inject == "batches":
        return Hardening().fit(views, design, removes_batch_means(design, inject))
    model = JointEmbedding(dimensions(clean.shape[1], len(clean)), random_state=seed)
    return model.fit(np.concatenate(list(views)), **nuisance_of(sheet, len(views)))


class Encoders:
    """Those that can be loaded and that take these images. `left_out` says why each of the others is not here."""

    def __init__(
        self, source: ImageSource, every: ImageSet, names: Sequence[str], settings: Mapping[str, Any], just_one: bool
    ) -> None:
        """`every` holds all the images that the advice is for, at any size. `just_one` spares the other downloads."""
        self.source, self.every, self.seed = source, every, settings.get("seed", 0)
        self.limit: int | None = settings.get("limit")
        self._given_limit = self.limit
        self._files = {name: settings.get(name) for name in ("channel_files", "metadata")}
        self.left_out: list[str] = []
        self._loaded: dict[str, Encoder] = {}
        if names and (changing := [name for name in _NOT_OF_FIT if settings.get(name, "none") != "none"]):
            self.left_out += [f"Public encoders were left out: `fit` has no setting {changing[0]}."]
        elif names:
            self.images = read_fitted(source, min(len(every), 16), **self._files)
            for name in names:
                if just_one and self._loaded:
                    break
                try:
                    self._loaded[name] = self._load(name)
                except InputError as error:
                    cause = type(error.__cause__ or error).__name__
                    self.left_out += [f"{name} was left out: it could not be loaded ({cause}). Its weights are "
                                      "downloaded once, so check the connection."]  # fmt: skip
        self.names = list(self._loaded)

    def read(self, copies: int, minutes: float, device: torch.device) -> int:
        """Read as many images as the time allows, by a count that no clock enters. Returns the passes to come."""
        with FlopCounterMode(display=False) as counter:
            for encoder in self._loaded.values():
                encoder.features(self.images, np.arange(1))
        passes = 2 + copies  # the labelled images may be others than the fitted ones
        affordable = int(minutes * _A_MINUTE[device.type != "cpu"] / (passes * max(1, counter.get_total_flops())))
        if (count := min(MOST, max(FEWEST, affordable))) < len(self.every):
            self.limit = count
        shape, self.images = self.images.settings, read_fitted(self.source, self.limit, **self._files)
        for name in self.names:  # the first few images may have been of another size or range
            self._loaded[name] = (self._loaded[name] if shape == self.images.settings else self._load(name)).to(device)
        return len(self.names) * (1 + copies) * len(self.images)

    def embeddings(
        self, candidates: Sequence[Frozen], described: pd.DataFrame, labelled: np.ndarray, advance: Advance
    ) -> Iterator[tuple[Frozen, np.ndarray, np.ndarray]]:
        """Each candidate's embedding of the fitted images and of the labelled ones. `described` is for `every`."""
        wanted = np.array(self.every.names, object)[labelled]
        sheet = described.iloc[pd.Index(self.every.names).get_indexer(self.images.names)]
        places, others = pd.Index(self.images.names).get_indexer(wanted), None
        if (outside := places < 0).any():
            others = self._loaded[self.names[0]].read(
                self.source, split="train", limit=self._given_limit, memory=0, metadata=self._files["metadata"]
            )
            others = others.subset(labelled[outside])
        for name, encoder in self._loaded.items():
            clean = encoder.features(self.images, advance=advance)
            known = clean[places]
            if others:
                known[outside] = encoder.features(others)
            for one in (one for one in candidates if one.backbone == name):
                own = _columns_of(sheet, one)
                design = design_of(own)
                inject = one.inject or default_injection(design)
                try:
                    noisy = noisy_copy(self.images, inject, self.seed, design)
                    copies = encoder.features(self.images, change=noisy, advance=advance) if inject else None
                    model = fitted_map(clean, copies, own, self.seed, inject)
                except InputError as error:
                    self.left_out.append(f"Left out {one}. {error}")
                    continue
                yield one, model.transform(clean), model.transform(known)

    def _load(self, name: str) -> Encoder:
        return encoder_for(self.images, name, None, True, None, self.seed)


def _columns_of(sheet: pd.DataFrame, candidate: Frozen) -> pd.DataFrame:
    """What the candidate takes from the sheet. Protected columns go with the batches."""
    protected = [name for name in sheet if name.startswith(PROTECTED) and "batch_key" in candidate.columns]
    return sheet[["label", *candidate.columns, *protected]]
