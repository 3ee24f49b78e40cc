"""The colour and the sharpness of each batch, measured on its images, so that an image can take another batch's.

Colour is the mean and the covariance of an image's pixels. One batch's becomes another's by the affine map that moves
the pixels least (Pitié and Kokaram 2007). Sharpness is the spectrum of the pixels, averaged over directions, and one
batch's becomes another's by a filter.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from twoviews.images._batches import send

FREQUENCIES = np.arange(17) / 32  # in cycles a pixel, the centres of the spectrum's rings
MOST_GAIN = 3.0  # a blurred batch has lost its fine detail, and sharpening it further would only raise its noise
_LEAST_VARIANCE = 1e-4  # of pixels in [0, 1], so that a flat channel is not stretched without bound
_MARGIN = 8  # pixels that are mirrored around an image, so that the filter does not wrap round


@dataclass(frozen=True)
class Looks:
    """One row for each image or each batch."""

    mean: np.ndarray  # n × C
    covariance: np.ndarray  # n × C × C
    spectrum: np.ndarray  # n × rings: the logarithm of the power, over the mean power of all frequencies

    @classmethod
    def of_images(cls, images: Tensor) -> "Looks":
        """From uint8, N × C × H × W."""
        x = images.float() / 255
        mean = x.mean((2, 3))
        x = x - mean[..., None, None]
        covariance = x.flatten(2) @ x.flatten(2).mT / (x.shape[2] * x.shape[3])

        down, across = (torch.hann_window(side + 2, periodic=False)[1:-1] for side in x.shape[2:])
        sides = max(64, x.shape[2]), max(64, x.shape[3])  # enough for every ring to hold a frequency
        power = torch.fft.rfft2(x * down[:, None] * across, sides).abs().square().mean(1).numpy()
        ring = np.rint(_frequency(*sides) / FREQUENCIES[1]).clip(max=len(FREQUENCIES) - 1)
        rings = np.stack([power[:, ring == each].mean(1) for each in range(len(FREQUENCIES))], 1)
        shares = (rings + 1e-9) / (power.mean((1, 2))[:, None] + 1e-9)  # the whole power is the colour's to change
        return cls(mean.double().numpy(), covariance.double().numpy(), np.log(shares))

    def pooled(self, weights: np.ndarray) -> "Looks":
        """Weighted means of the rows. `weights` is results × rows."""
        return Looks(*(np.tensordot(weights, part, 1) for part in (self.mean, self.covariance, self.spectrum)))

    def transfer(self, images: Tensor, own: np.ndarray, other: np.ndarray) -> Tensor:
        """uint8 images of the batches `own`, as they would look in the batches `other`."""
        x = _filtered(images.float() / 255, (self.spectrum[other] - self.spectrum[own]) / 2)
        pairs, pair = np.unique(np.stack([own, other], 1), axis=0, return_inverse=True)
        maps = _transport(self.covariance[pairs[:, 0]], self.covariance[pairs[:, 1]])[pair.ravel()]
        shifts = self.mean[other][..., None] - maps @ self.mean[own][..., None]
        moved = torch.baddbmm(send(shifts, x, x.dtype), send(maps, x, x.dtype), x.flatten(2))
        return moved.view(x.shape).mul_(255).clamp_(0, 255).round_().byte()


def _frequency(height: int, width: int) -> np.ndarray:
    """Of each place in a real Fourier transform."""
    return np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))


def _filtered(x: Tensor, log_gains: np.ndarray) -> Tensor:
    """Each image with each ring of its spectrum scaled. Its mean stays."""
    height, width = x.shape[2:]
    top, left = min(_MARGIN, height - 1), min(_MARGIN, width - 1)
    mean = x.mean((2, 3), keepdim=True)
    padded = functional.pad(x - mean, (left, left, top, top), mode="reflect")
    gains = np.exp(log_gains).clip(max=MOST_GAIN)
    frequency = _frequency(*padded.shape[2:])
    between_rings = np.stack([np.interp(frequency, FREQUENCIES, ring) for ring in np.eye(len(FREQUENCIES))])
    response = torch.tensordot(send(gains, x, x.dtype), send(between_rings, x, x.dtype), 1)
    filtered = torch.fft.irfft2(torch.fft.rfft2(padded) * response[:, None], padded.shape[2:])
    return filtered[..., top : top + height, left : left + width] + mean


def _transport(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The symmetric A with A source A = target, for each pair of covariances."""
    floor = _LEAST_VARIANCE * np.eye(source.shape[-1])
    root = _root(_root(source @ source) + floor)  # an adjusted covariance may have a negative eigenvalue
    inverse = np.linalg.inv(root)
    return inverse @ _root(root @ (_root(target @ target) + floor) @ root) @ inverse


def _root(matrices: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * np.sqrt(values.clip(0))[:, None]) @ vectors.swapaxes(1, 2)
