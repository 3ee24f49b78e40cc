"""Features from every layer of a small CNN, through one linear map. `readout_fit` finds the map."""

import inspect
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from twoviews.deep.networks import pooling

TAKE = 'readout = {name[8:]: weights.pop(name) for name in list(weights) if name.startswith("readout.")}\n'


@dataclass(frozen=True)
class Readout:
    mirrored: bool  # each image is averaged with its mirror image
    weight: Tensor
    bias: Tensor
    zooms: tuple[float, ...] = ()  # and over these enlargements. With none, the layers are pooled coarsely

    def __call__(self, layers: Tensor) -> Tensor:
        return F.linear(layers, self.weight.to(layers.device), self.bias.to(layers.device))

    def tensors(self) -> dict[str, Tensor]:
        return {
            "readout.weight": self.weight,
            "readout.bias": self.bias,
            "readout.mirrored": torch.tensor(self.mirrored),
            "readout.zooms": torch.tensor(self.zooms, dtype=torch.float64),
        }

    @classmethod
    def take_from(cls, tensors: dict[str, Tensor]) -> "Readout | None":
        """Remove a readout from a file's tensors, which leaves the backbone's."""
        if "readout.weight" not in tensors:
            return None
        mirrored, weight, bias = (tensors.pop(f"readout.{name}") for name in ("mirrored", "weight", "bias"))
        return cls(bool(mirrored), weight, bias, tuple(tensors.pop("readout.zooms", torch.zeros(0)).tolist()))

    def definitions(self) -> str:
        """Python that `code` needs, after `TAKE`."""
        names = ("fine_layers", "one_look", "soft_quarters") if self.zooms else ("coarse_layers", "quarters")
        sources = [inspect.getsource(getattr(pooling, name)) for name in names]
        return "\n\n".join(["Tensor, F = torch.Tensor, nn.functional\n", *sources])

    def code(self) -> str:
        """Python for the features of `x`."""
        arguments = f"net, x, {self.mirrored}"
        pooled = f"fine_layers({arguments}, {self.zooms})" if self.zooms else f"coarse_layers({arguments})"
        return f'{pooled} @ readout["weight"].T + readout["bias"]'
