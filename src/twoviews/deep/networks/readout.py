"""Features from every layer of a small CNN, through one linear map. `readout_fit` finds the map."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from twoviews.deep.networks.cnns import every_layer

TAKE = 'readout = {name: weights.pop(f"readout.{name}") for name in ("weight", "bias", "mirrored")}\n'
LAYERS = """

def layers(x):
    maps = [x := layer(x) for layer in net]
    inner = [one for one, layer in zip(maps, net) if isinstance(layer, nn.ReLU)][1:-1]
    return torch.cat([*(nn.functional.adaptive_avg_pool2d(one, 2).flatten(1) for one in inner), x], 1)
"""


@dataclass(frozen=True)
class Readout:
    mirrored: bool  # each image is averaged with its mirror image
    weight: Tensor
    bias: Tensor

    def __call__(self, layers: Tensor) -> Tensor:
        return F.linear(layers, self.weight.to(layers.device), self.bias.to(layers.device))

    def tensors(self) -> dict[str, Tensor]:
        return {
            "readout.weight": self.weight,
            "readout.bias": self.bias,
            "readout.mirrored": torch.tensor(self.mirrored),
        }

    @classmethod
    def take_from(cls, tensors: dict[str, Tensor]) -> "Readout | None":
        """Remove a readout from a file's tensors, which leaves the backbone's."""
        if "readout.weight" not in tensors:
            return None
        return cls(bool(tensors.pop("readout.mirrored")), tensors.pop("readout.weight"), tensors.pop("readout.bias"))

    def code(self) -> str:
        """Python for the features of `x`, after `TAKE` and `LAYERS`."""
        pooled = "(layers(x) + layers(x.flip(3))) / 2" if self.mirrored else "layers(x)"
        return f'{pooled} @ readout["weight"].T + readout["bias"]'


def pooled_layers(net: nn.Module, x: Tensor, mirrored: bool) -> Tensor:
    layers = every_layer(net, x).float()
    return (layers + every_layer(net, x.flip(3))) / 2 if mirrored else layers
