"""Backbones. Each is a plain PyTorch or timm network, so that its weights load without twoviews."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from twoviews.errors import InputError, near_misses

_TIMM_NAMES = {"small-vit": "vit_tiny_patch16_224", "vit-b16": "vit_base_patch16_224"}
SMALL = ("small-cnn", "small-vit")
RESNETS = ("resnet18", "resnet50")
NAMES = (*SMALL, *RESNETS, "vit-b16")

# Channels in, channels out, kernel and pooling of each layer of small-cnn after its stem.
_SMALL_CNN = ((32, 32, 3, 1), (32, 64, 3, 2), (64, 64, 3, 1), (64, 128, 3, 2), (128, 512, 1, 1))
_SMALL_CNN_CODE = """from torch import nn

net = nn.Sequential(nn.Conv2d({channels}, 32, 2, 2), nn.ReLU())
for a, b, kernel, pool in {layers}:
    net.append(nn.Conv2d(a, b, kernel, padding=kernel // 2, bias=False))
    net.extend([nn.MaxPool2d(pool, ceil_mode=True), nn.BatchNorm2d(b), nn.ReLU()])
net.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten()])
"""


@dataclass(frozen=True)
class Backbone:
    """All that is needed to build a network again."""

    name: str
    channels: int
    size: tuple[int, int]  # height and width of the views that it is trained on
    small_stem: bool = False  # a ResNet's first layer is 3 × 3, with no stride and no pooling

    def build(self, pretrained: bool = False) -> nn.Module:
        """A network from N × channels × H × W to N × features."""
        if pretrained and (self.name in SMALL or self.small_stem):
            what = f"{self.name} with the small stem" if self.small_stem else self.name
            raise InputError(f"{what} has no public weights. Drop --pretrained, or use --backbone resnet18 as it is.")
        if self.small_stem and self.name not in RESNETS:
            raise InputError(f"Only {' and '.join(RESNETS)} have a small stem. Set small_stem to false.")
        if self.name == "small-cnn":
            return _small_cnn(self.channels)

        import timm

        name, arguments = self._timm_call()
        try:
            net: Any = timm.create_model(name, pretrained=pretrained, **arguments)
        except Exception as error:  # timm and the hub raise many kinds
            remedy = " Check the name and the connection, or give the weights with --init." if pretrained else ""
            raise InputError(f"timm could not make {name}: {error}{remedy}") from error
        if self.small_stem:
            net.conv1, net.maxpool = nn.Conv2d(self.channels, 64, 3, 1, 1, bias=False), nn.Identity()
        return net

    def code(self) -> str:
        """Python that builds the same network as `net`, without twoviews."""
        if self.name == "small-cnn":
            return _SMALL_CNN_CODE.format(channels=self.channels, layers=_SMALL_CNN)
        name, arguments = self._timm_call()
        listed = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
        code = f"import timm\nfrom torch import nn\n\nnet = timm.create_model({name!r}, {listed})\n"
        if self.small_stem:
            code += f"net.conv1, net.maxpool = nn.Conv2d({self.channels}, 64, 3, 1, 1, bias=False), nn.Identity()\n"
        return code

    def _timm_call(self) -> tuple[str, dict[str, Any]]:
        name = _timm_name(self.name)
        arguments: dict[str, Any] = {"in_chans": self.channels, "num_classes": 0}
        if self.name == "small-vit":
            arguments |= {
                "patch_size": small_patch(self.size),
                "embed_dim": 96,
                "depth": 4,
                "num_heads": 2,
                "mlp_ratio": 2,
            }
            arguments |= {"global_pool": "avg", "fc_norm": False}
        if is_plain_vit(self.name):
            arguments |= {"img_size": self.size, "dynamic_img_size": True, "dynamic_img_pad": True}
        return name, arguments


def small_patch(size: tuple[int, int]) -> int:
    """small-vit cuts the longer side into six patches."""
    return max(2, round(max(size) / 6))


def is_plain_vit(name: str) -> bool:
    """Whether this is timm's VisionTransformer, which takes any size and any subset of its patches."""
    if name in (*SMALL, *RESNETS):
        return name == "small-vit"
    import timm

    return timm.models.model_entrypoint(_timm_name(name).split(".")[0]).__module__.endswith(".vision_transformer")


def fixed_size(name: str) -> tuple[int, int] | None:
    """The only height and width that a backbone takes, if it has one."""
    if name in NAMES or is_plain_vit(name):
        return None
    import timm

    published = timm.get_pretrained_cfg(_timm_name(name).split(".")[0])
    return (published.input_size[1], published.input_size[2]) if published and published.fixed_input_size else None


@torch.no_grad()
def whiten_stem(net: nn.Module, images: Tensor) -> None:
    """Make small-cnn's stem the whitened principal components of these images' 2 × 2 patches, each with both signs."""
    stem: Any = next(net.children())
    patches = F.unfold(images, 2, stride=2).mT.flatten(0, 1).double()
    values, vectors = torch.linalg.eigh(patches.T @ patches / len(patches))
    kept = min(len(values), len(stem.weight) // 2)
    filters = (vectors / (values + 5e-4).sqrt()).T[-kept:].reshape(kept, -1, 2, 2)
    stem.weight[: 2 * kept] = torch.cat([filters, -filters])
    stem.bias[: 2 * kept] = 0


def _small_cnn(channels: int) -> nn.Module:
    net = nn.Sequential(nn.Conv2d(channels, 32, 2, 2).requires_grad_(False), nn.ReLU(inplace=True))
    for before, after, kernel, pool in _SMALL_CNN:
        net.append(nn.Conv2d(before, after, kernel, padding=kernel // 2, bias=False))
        net.append(nn.MaxPool2d(pool, ceil_mode=True) if pool > 1 else nn.Identity())
        net.extend([nn.BatchNorm2d(after), nn.ReLU(inplace=True)])
    return net.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten()])


def _timm_name(name: str) -> str:
    import timm

    found = _TIMM_NAMES.get(name, name.removeprefix("timm/"))
    if not timm.is_model(found):
        raise InputError(f"There is no backbone {name!r}. {near_misses(found, [*NAMES, *timm.list_models()])}")
    return found
