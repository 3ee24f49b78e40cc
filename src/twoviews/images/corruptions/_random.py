"""Counter-based random numbers: each is a hash of the seed, the corruption, the image's index and its own place."""

import hashlib
import math
from functools import cache, lru_cache

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from twoviews.core.hashing import GOLDEN, mix
from twoviews.images._batches import send

# Normal fields come in steps of 1/16 with this deviation, so that they fit 12 bits and can be filtered exactly.
FIELD_STD = 48


def image_keys(seed: int, name: str, index: np.ndarray) -> np.ndarray:
    digest = hashlib.blake2b(f"{seed} {name}".encode(), digest_size=8).digest()
    return mix(mix(index.astype(np.uint64)) ^ np.uint64(int.from_bytes(digest)))


class Draws:
    """The random numbers of some images. Every call gives new ones, with a first axis for the images."""

    def __init__(self, keys: np.ndarray, like: Tensor) -> None:
        self._keys, self._like, self._calls = keys, like, 0

    def parameters(self, count: int) -> np.ndarray:
        """A few uniform numbers in [0, 1), on the host."""
        return (mix(self._next_keys()[:, None] + _steps(count)) >> np.uint64(11)) * 2.0**-53

    def bits(self, *shape: int) -> Tensor:
        """Uniform int32 in [0, 65536). Two rounds of multiplying and folding give two such numbers."""
        count = math.prod(shape)
        keys = send(self._next_keys().view(np.int32).reshape(-1, 2), self._like)
        state = (_counters((count + 1) // 2, keys.device) ^ keys[:, :1]).mul_(0x21F0AAAD)
        state.bitwise_xor_((state >> 16).bitwise_and_(0xFFFF)).add_(keys[:, 1:]).mul_(0x735A2D97)
        out = state.new_empty(len(keys), 2, state.shape[1])
        torch.bitwise_right_shift(state, 16, out=out[:, 0])
        torch.bitwise_xor(state, out[:, 0], out=out[:, 1])
        return out.bitwise_and_(0xFFFF).flatten(1)[:, :count].reshape(-1, *shape)

    def normal(self, *shape: int, std: float) -> Tensor:
        return look_up(_normal_quantiles(std, self._like.device), self.bits(*shape))

    def field(self, *shape: int) -> Tensor:
        """Normal, with deviation FIELD_STD."""
        return self.normal(*shape, std=FIELD_STD)

    def _next_keys(self) -> np.ndarray:
        self._calls += 1
        return mix(self._keys + np.uint64(self._calls * GOLDEN % 2**64))


def look_up(table: Tensor, places: Tensor) -> Tensor:
    return table.index_select(0, places.reshape(-1)).view(places.shape)


def _steps(count: int) -> np.ndarray:
    return np.arange(1, count + 1, dtype=np.uint64) * np.uint64(GOLDEN)


@lru_cache(4)
def _counters(count: int, device: torch.device) -> Tensor:
    """The counters, mixed once for all images."""
    return torch.tensor(mix(_steps((count + 1) // 2)).view(np.int32)[:count], device=device)


@cache
def _normal_quantiles(std: float, device: torch.device) -> Tensor:
    quantiles = std * ndtri((np.arange(2**16) + 0.5) / 2**16)
    return torch.tensor(np.rint(quantiles * 16) / 16 if std == FIELD_STD else quantiles, dtype=torch.float32).to(device)
