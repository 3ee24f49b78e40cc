"""What a readout reads: each trained layer of a small CNN, averaged over the quarters of the image.

A report shows these functions as code that needs only PyTorch, so they use nothing else.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def fine_layers(net: nn.Module, x: Tensor, mirrored: bool, zooms: tuple[float, ...]) -> Tensor:
    """The mean over several looks at each image. Its square root keeps strong responses from drowning the rest."""
    looks = []
    for zoom in zooms:
        seen = x if zoom == 1 else F.interpolate(x, [round(zoom * side) for side in x.shape[2:]], mode="bilinear")
        looks += [one_look(net, each) for each in ([seen, seen.flip(3)] if mirrored else [seen])]
    return torch.stack(looks).mean(0).sqrt()


def one_look(net: nn.Module, x: Tensor) -> Tensor:
    """The last pooling moves a pixel at a time, so the layers after it respond at every place."""
    layers, maps = list(net.children()), []
    last = [layer for layer in layers if isinstance(layer, nn.MaxPool2d) and layer.kernel_size != 1][-1]
    for layer in layers:
        x = F.max_pool2d(x, [min(2, side) for side in x.shape[2:]], 1) if layer is last else layer(x)
        maps += [x] * isinstance(layer, nn.ReLU)
    return torch.cat([*(soft_quarters(inner).float() for inner in maps[1:-1]), x.float()], 1)


def soft_quarters(x: Tensor) -> Tensor:
    """Weighted means. Each half fades into the other over the middle of the map, so a small shift changes little."""
    rising = [(torch.linspace(-1, 1, side, device=x.device) + 0.5).clamp(1e-6, 1) for side in x.shape[2:]]
    down, across = (torch.stack([half.flip(0), half]) / half.sum() for half in rising)
    weights = (down[:, None, :, None] * across[:, None]).reshape(4, -1)
    return (weights @ x.movedim(1, -1).flatten(1, 2)).flatten(1)


def coarse_layers(net: nn.Module, x: Tensor, mirrored: bool) -> Tensor:
    """Plain quarters at one size, as runs of format 2 have them."""
    if mirrored:
        return (coarse_layers(net, x, False) + coarse_layers(net, x.flip(3), False)) / 2
    maps = []
    for layer in net.children():
        x = layer(x)
        maps += [x] * isinstance(layer, nn.ReLU)
    return torch.cat([*(quarters(inner).flatten(1) for inner in maps[1:-1]), x], 1).float()


def quarters(x: Tensor) -> Tensor:
    """`adaptive_avg_pool2d(x, 2)`, which MPS refuses for an odd side. The halves of such a side overlap."""
    sides = x.shape[2:]
    return F.avg_pool2d(x, [-(-n // 2) for n in sides], [max(1, n // 2) for n in sides]).expand(-1, -1, 2, 2)
