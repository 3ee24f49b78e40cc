"""The small convolutional backbones. Their first layer is not trained: it is computed from the images' patches."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_MOST_PATCHES = 30_000
_MOST_COMPONENTS = 48  # all those of RGB. With many channels the rest are mostly noise, which whitening would raise


def principal_filters(patches: Tensor, count: int) -> Tensor:
    """The leading principal components of patches × values, each scaled to unit variance."""
    return _whitening(patches, 5e-4).T[-count:]


def clustered_filters(patches: Tensor, count: int) -> Tensor:
    """The axes along which whitened patches cluster: spherical k-means (Coates and Ng 2012), blind to sign.

    On photographs these are edges, bars and colour contrasts.
    """
    whitening = _whitening(patches, 5e-3)[:, -_MOST_COMPONENTS:]
    whitened = patches @ whitening
    whitened /= (whitened.square().sum(1, keepdim=True) + 10).sqrt()  # so that a few strong edges do not decide
    axes = F.normalize(torch.randn(count, whitening.shape[1], dtype=patches.dtype))
    for _ in range(10):
        lengths = whitened @ axes.T
        nearest = lengths.abs() == lengths.abs().amax(1, keepdim=True)
        axes = F.normalize((lengths * nearest).T @ whitened + 1e-3 * axes)  # an axis with no patches stays
    return axes @ whitening.T


class _Mean(nn.Module):
    """Over a map's pixels. Unlike AdaptiveAvgPool2d's, its gradient has the channels last, as the layers need."""

    def forward(self, x: Tensor) -> Tensor:
        return x.movedim(1, -1).mean((1, 2))


@dataclass(frozen=True)
class CNN:
    patch: int  # the side of the stem's filters, which move two pixels at a time
    filters: Callable[[Tensor, int], Tensor]
    layers: tuple[tuple[int, int, int, int], ...]  # after the stem: channels in, channels out, kernel, pooling

    def build(self, channels: int) -> nn.Sequential:
        net = nn.Sequential(nn.Conv2d(channels, *self._stem).requires_grad_(False), nn.ReLU(inplace=True))
        for before, after, kernel, pool in self.layers:
            net.append(nn.Conv2d(before, after, kernel, padding=kernel // 2, bias=False))
            net.append(nn.MaxPool2d(pool, ceil_mode=True) if pool > 1 else nn.Identity())
            net.extend([nn.BatchNorm2d(after), nn.ReLU(inplace=True)])
        return net.append(_Mean())

    def code(self, channels: int) -> str:
        return (
            f"from torch import nn\n\nnet = nn.Sequential(nn.Conv2d{(channels, *self._stem)}, nn.ReLU())\n"
            f"for a, b, kernel, pool in {self.layers}:\n"
            "    net.append(nn.Conv2d(a, b, kernel, padding=kernel // 2, bias=False))\n"
            "    net.extend([nn.MaxPool2d(pool, ceil_mode=True), nn.BatchNorm2d(b), nn.ReLU()])\n"
            "net.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten()])\n"
        )

    @torch.no_grad()
    def fit_stem(self, net: nn.Module, images: Tensor) -> None:
        """Each filter comes with both signs, so that the ReLU after them loses nothing."""
        stem: Any = next(net.children())
        padding = stem.padding if min(images.shape[2:]) < self.patch else 0
        patches = F.unfold(images, self.patch, padding=padding, stride=2).mT.flatten(0, 1)
        patches = patches[torch.randperm(len(patches))[:_MOST_PATCHES]].double()
        filters = self.filters(patches, len(stem.weight) // 2).reshape(-1, *stem.weight.shape[1:])
        stem.weight[: 2 * len(filters)] = torch.cat([filters, -filters])
        stem.bias[: 2 * len(filters)] = 0

    @property
    def _stem(self) -> tuple[int, int, int, int]:
        """Channels out, kernel, stride and padding."""
        return self.layers[0][0], self.patch, 2, self.patch // 2 - 1


CNNS = {
    "fast-cnn": CNN(4, clustered_filters, ((64, 64, 3, 2), (64, 128, 3, 1), (128, 128, 3, 2), (128, 512, 1, 1))),
    "wide-cnn": CNN(4, clustered_filters, ((64, 128, 3, 2), (128, 256, 3, 1), (256, 256, 3, 2), (256, 512, 1, 1))),
    "small-cnn": CNN(
        2, principal_filters, ((32, 32, 3, 1), (32, 64, 3, 2), (64, 64, 3, 1), (64, 128, 3, 2), (128, 512, 1, 1))
    ),
}


def _whitening(patches: Tensor, floor: float) -> Tensor:
    """values × components, the weakest first. Variances below `floor` are not raised to 1."""
    variances, directions = torch.linalg.eigh(patches.T @ patches / len(patches))
    return directions / (variances + floor).sqrt()
