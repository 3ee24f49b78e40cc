"""A texture of ice ferns, drawn by a fixed rule, in place of the benchmark's photographs, whose origin is unknown."""

from functools import cache

import numpy as np
import torch
from scipy import fft, ndimage
from torch import Tensor

SIDE = 768
# The mean and the deviation of red, green and blue in each photograph. The second and third are the same one.
COLOURS = np.array(
    [
        [(78, 149, 166), (27, 16, 15)],
        [(201, 205, 214), (21, 22, 23)],
        [(201, 205, 214), (21, 22, 23)],
        [(138, 153, 165), (28, 28, 30)],
        [(112, 123, 135), (44, 43, 42)],
    ]
)
# Blur in pixels, and share of the variance: chosen to match the photographs' autocorrelation.
_HAZE = ((1, 0.24), (40, 0.23))


@cache
def texture(scale: float, device: torch.device) -> Tensor:
    """A square that tiles the plane, of mean 0 and variance 1 before it is shrunk without antialiasing."""
    side = round(SIDE * scale)
    places = (np.mgrid[:side, :side] + 0.5) * (SIDE / side) - 0.5
    shrunk = ndimage.map_coordinates(_full_size(), places, order=1, mode="grid-wrap")
    return torch.tensor(np.rint(shrunk * 256) / 256, dtype=torch.float32, device=device)


@cache
def _full_size() -> np.ndarray:
    random = np.random.RandomState(0)  # the one NumPy generator whose stream is frozen
    ferns = np.sqrt(_ferns(random))
    total = _blurred(ferns, 0.3) * (1 - sum(share for _, share in _HAZE)) ** 0.5
    for sigma, share in _HAZE:
        total += _blurred(random.standard_normal((SIDE, SIDE)), sigma) * share**0.5
    return total


def _ferns(random: np.random.RandomState) -> np.ndarray:
    """Stems with needles at 60°, which have needles in turn. Points are complex numbers."""
    count = 260
    starts = SIDE * (random.rand(count) + 1j * random.rand(count))
    spans = random.uniform(30, 130, count) * np.exp(2j * np.pi * random.rand(count))
    weights, canvas = random.uniform(0.2, 1, count), np.zeros(SIDE * SIDE)
    for samples, branches in ((200, 18), (50, 5), (12, 0)):
        points = starts[:, None] + spans[:, None] * np.linspace(0, 1, samples)
        places = np.floor(points.imag).astype(int) % SIDE * SIDE + np.floor(points.real).astype(int) % SIDE
        canvas += np.bincount(places.ravel(), np.repeat(weights * abs(spans) / samples, samples), SIDE * SIDE)
        along = random.rand(len(starts), branches)
        turns = np.exp(1j * random.choice([-1, 1], along.shape) * random.normal(np.pi / 3, 0.1, along.shape))
        starts = (starts[:, None] + spans[:, None] * along).ravel()
        spans = (spans[:, None] * turns * 0.36 * (1.1 - along)).ravel()
        weights = np.repeat(weights * 0.55, branches)
    return canvas.reshape(SIDE, SIDE)


def _blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    """Blurred round the torus, and standardised."""
    image = fft.irfft2(ndimage.fourier_gaussian(fft.rfft2(image), sigma, n=SIDE))
    return (image - image.mean()) / image.std()
