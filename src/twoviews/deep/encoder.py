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

from twoviews.deep import tensor_files
from twoviews.deep.backbones import Backbone
from twoviews.deep.noise import Corrupted
from twoviews.errors import InputError
from twoviews.images import ImageSet, normalize


@dataclass
class Encoder:
    net: nn.Module
    backbone: Backbone
    reading: dict[str, Any]  # keywords of read_images
    feature_size: tuple[int, int]
    mean: list[float]
    std: list[float]
    bfloat16: bool = False

    @property
    def device(self) -> torch.device:
        return next(self.net.parameters()).device

    @property
    def batch_size(self) -> int:
        """Images at a time when no gradient is needed."""
        values = 2**18 if self.device.type == "cpu" else 2**22
        return max(4, values // (self.feature_size[0] * self.feature_size[1]))

    def to(self, device: torch.device) -> "Encoder":
        self.net.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self

    def normalized(self, images: Tensor) -> Tensor:
        return normalize(images, self.mean, self.std).contiguous(memory_format=torch.channels_last)

    def prepared(self, images: Tensor) -> Tensor:
        """Whole images as the backbone takes them."""
        x = self.normalized(images.to(self.device))
        if x.shape[2:] == self.feature_size:
            return x
        return F.interpolate(x, self.feature_size, mode="bilinear", antialias=True)

    def forward(self, inputs: Tensor) -> Tensor:
        """Features of normalised inputs, from the frozen backbone."""
        self.net.eval()
        with torch.no_grad(), torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            return torch.cat([self.net(some).float() for some in inputs.split(self.batch_size)])

    def features(
        self,
        images: ImageSet | Corrupted,
        rows: np.ndarray | None = None,
        change: Callable[[Tensor, np.ndarray], Tensor] = lambda pixels, _: pixels,
        advance: Callable[[float], None] = lambda _: None,
    ) -> np.ndarray:
        """rows × features. `change(pixels, rows)` may alter each batch first."""
        rows = np.arange(len(images)) if rows is None else rows
        parts = []
        for some in np.split(rows, range(self.batch_size, len(rows), self.batch_size)):
            parts.append(self.forward(self.prepared(change(images.batch(some), some))).cpu().numpy())
            advance(len(some))
        return np.concatenate(parts)

    def description(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("reading", "feature_size", "mean", "std")}
        return json.loads(json.dumps({"backbone": dataclasses.asdict(self.backbone), **plain}))

    def code(self) -> str:
        """Python that loads the run's weights without twoviews, and defines `features(images)`."""
        height, width = self.reading["size"]
        return (
            f"import torch\nfrom safetensors.torch import load_file\n{self.backbone.code()}"
            'net.load_state_dict(load_file("model.safetensors"))\n\n\n'
            "@torch.no_grad()\n"
            f"def features(images):  # N × {self.backbone.channels} × {height} × {width}, floats in [0, 1]\n"
            f"    mean, std = torch.tensor({[self.mean, self.std]})[..., None, None]\n"
            f"    x = torch.nn.functional.interpolate(images, {self.feature_size}, mode='bilinear', antialias=True)\n"
            "    return net.eval()((x - mean) / std)\n"
        )

    def save(self, path: Path) -> None:
        """The tensors are the backbone's own state_dict. All else is in the header."""
        tensor_files.write(path, self.net.state_dict(), {"encoder": self.description()})

    @classmethod
    def load(cls, path: Path) -> "Encoder":
        weights, header = tensor_files.read(path)
        try:
            fields = header["encoder"]
            backbone = Backbone(**fields["backbone"] | {"size": tuple(fields["backbone"]["size"])})
            with torch.random.fork_rng(devices=[]):
                net = backbone.build()
            net.load_state_dict(weights)
            return cls(net, **fields | {"backbone": backbone, "feature_size": tuple(fields["feature_size"])})
        except (KeyError, TypeError, RuntimeError) as error:
            raise InputError(f"{path} is not the encoder of a twoviews run, or is damaged: {error}") from error
