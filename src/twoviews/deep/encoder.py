"""A backbone with all that must be done to images before it, and its file."""

import dataclasses
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from twoviews.core.errors import InputError
from twoviews.deep import tensor_files
from twoviews.deep.device import autocast, memory_advice
from twoviews.deep.networks import readout
from twoviews.deep.networks.backbones import Backbone
from twoviews.deep.networks.pooling import coarse_layers, fine_layers
from twoviews.deep.networks.readout import Readout
from twoviews.deep.noise import Corrupted
from twoviews.images import ImageSet, normalize, read_images
from twoviews.images.readers import ImageSource
from twoviews.images.readers._ranges import for_channels


@dataclass
class Encoder:
    net: nn.Module
    backbone: Backbone
    reading: dict[str, Any]  # keywords of read_images
    feature_size: tuple[int, int]
    mean: list[float]
    std: list[float]
    precision: str = "float32"
    readout: Readout | None = None  # without one, the features are the backbone's own

    @property
    def device(self) -> torch.device:
        return next(self.net.parameters()).device

    @property
    def batch_size(self) -> int:
        """Images at a time when no gradient is needed."""
        values = 2**18 if self.device.type == "cpu" else 2**22
        passes = self.backbone.channels if self.backbone.by_channel else 1
        return max(4, values // (passes * self.feature_size[0] * self.feature_size[1]))

    @memory_advice()
    def to(self, device: torch.device) -> "Encoder":
        self.net.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self

    def read(self, source: ImageSource, **choice: Any) -> ImageSet:
        """Images at the size, channels and scale of the training images."""
        ranges = self.reading["value_range"]
        floats = isinstance(source, Tensor | np.ndarray) and "float" in str(source.dtype) and len(source) > 0
        rescaled = not (ranges and _raw_within_one(np.min(ranges), np.max(ranges)))
        if floats and rescaled and source.min() >= 0 and source.max() <= 1:  # type: ignore[union-attr]
            ranges = (0, 1)
        choice["value_range"] = ranges or "shared"
        return read_images(source, **self.reading | choice)

    def normalized(self, images: Tensor) -> Tensor:
        return normalize(images, self.mean, self.std).contiguous(memory_format=torch.channels_last)

    def prepared(self, images: Tensor) -> Tensor:
        """Whole images as the backbone takes them."""
        x = self.normalized(images.to(self.device))
        if x.shape[2:] == self.feature_size:
            return x
        return F.interpolate(x, self.feature_size, mode="bilinear", antialias=True)

    def forward(self, inputs: Tensor) -> Tensor:
        """The frozen backbone's own features of normalised inputs."""
        return self._frozen(self.net, inputs)

    def layers(self, inputs: Tensor, mirrored: bool, zooms: tuple[float, ...] = ()) -> Tensor:
        """What a readout reads."""
        if zooms:  # its maps are larger, and a CPU is a third slower once they outgrow its cache
            return self._frozen(lambda some: fine_layers(self.net, some, mirrored, zooms), inputs, share=4)
        return self._frozen(lambda some: coarse_layers(self.net, some, mirrored), inputs)

    def _frozen(self, function: Callable[[Tensor], Tensor], inputs: Tensor, share: int = 1) -> Tensor:
        self.net.eval()
        with torch.no_grad(), autocast(self.device, self.precision):
            return torch.cat([function(some).float() for some in inputs.split(self.batch_size // share)])

    @memory_advice()
    def features(
        self,
        images: ImageSet | Corrupted,
        rows: np.ndarray | None = None,
        change: Callable[[Tensor, np.ndarray], Tensor] = lambda pixels, _: pixels,
        advance: Callable[[float], None] = lambda _: None,
    ) -> np.ndarray:
        """rows × features. `change(pixels, rows)` may alter each batch first."""
        rows = np.arange(len(images)) if rows is None else rows
        parts, read = [], self.readout
        for some in np.split(rows, range(self.batch_size, len(rows), self.batch_size)):
            x = self.prepared(change(images.batch(some), some))
            found = read(self.layers(x, read.mirrored, read.zooms)) if read else self.forward(x)
            parts.append(found.cpu().numpy())
            advance(len(some))
        return np.concatenate(parts)

    def description(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("reading", "feature_size", "mean", "std")}
        return json.loads(json.dumps({"backbone": dataclasses.asdict(self.backbone), **plain}))

    def code(self) -> str:
        """Python that loads the run's weights without twoviews, and defines `features(images)`."""
        (height, width), ranges, scaling = self.reading["size"], self.reading["value_range"], ""
        if ranges:
            black, white = for_channels(ranges, self.backbone.channels).tolist()
            scaling = (
                "def scaled(raw):  # from the values in files of more than 8 bits to what `features` takes\n"
                f"    black, white = torch.tensor({[black, white]}, dtype=torch.float64)[..., None, None]\n"
                "    x = ((raw.double() - black) / (white - black)).nan_to_num(0).clamp(0, 1)\n"
                "    return (255 * x).round().float() / 255\n\n\n"
            )
        return (
            f"import torch\nfrom safetensors.torch import load_file\n{self.backbone.code()}"
            'weights = load_file("model.safetensors")\n'
            f"{readout.TAKE if self.readout else ''}net.eval().load_state_dict(weights)\n"
            f"{self.readout.definitions() if self.readout else ''}\n\n"
            f"{scaling}@torch.no_grad()\n"
            f"def features(images):  # N × {self.backbone.channels} × {height} × {width}, floats in [0, 1]\n"
            f"    mean, std = torch.tensor({[self.mean, self.std]})[..., None, None]\n"
            f"    x = torch.nn.functional.interpolate(images, {self.feature_size}, mode='bilinear', antialias=True)\n"
            "    x = (x - mean) / std\n"
            f"    return {self.readout.code() if self.readout else 'net(x)'}\n"
        )

    def save(self, path: Path) -> None:
        """The tensors are the backbone's own state_dict, and the readout's. All else is in the header."""
        tensors = self.net.state_dict() | (self.readout.tensors() if self.readout else {})
        tensor_files.write(path, tensors, {"encoder": self.description()})

    @classmethod
    def load(cls, path: Path) -> "Encoder":
        weights, header = tensor_files.read(path)
        try:
            fields = header["encoder"]
            backbone = Backbone(**fields["backbone"] | {"size": tuple(fields["backbone"]["size"])})
            with torch.random.fork_rng(devices=[]):
                net = backbone.build()
            fields |= {"backbone": backbone, "feature_size": tuple(fields["feature_size"])}
            fields["reading"] = {"rules": 1} | fields["reading"]  # formats 1 to 3 do not name theirs
            fields["readout"] = Readout.take_from(weights)
            net.load_state_dict(weights)
            return cls(net, **fields)
        except (KeyError, TypeError, RuntimeError) as error:
            raise InputError(f"{path} is not the encoder of a twoviews run, or is damaged: {error}") from error


def _raw_within_one(black: float, white: float) -> bool:
    """Whether floats in [0, 1] are likelier to be raw values of this range than values that were rescaled from it."""
    return white <= 1 or 1 - max(black, 0) >= (white - black) / 4
