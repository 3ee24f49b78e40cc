"""Backbones. Each is a plain PyTorch or timm network, so that its weights load without twoviews."""

import inspect
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from twoviews.core.errors import InputError, near_misses
from twoviews.deep.networks import hub
from twoviews.deep.networks.cnns import CNNS

_TIMM_NAMES = {"small-vit": "vit_tiny_patch16_224", "vit-b16": "vit_base_patch16_224"} | hub.NETWORKS
_TIMM_NAMES |= {"dinov2-small": "vit_small_patch14_dinov2.lvd142m"}
SMALL = (*CNNS, "small-vit")
RESNETS = ("resnet18", "resnet50")
NAMES = (*SMALL, *RESNETS, "vit-b16", "dinov2-small")


@dataclass(frozen=True)
class Backbone:
    """All that is needed to build a network again."""

    name: str
    channels: int
    size: tuple[int, int]  # height and width of the views that it is trained on
    small_stem: bool = False  # a ResNet's first layer is 3 × 3, with no stride and no pooling
    by_channel: bool = False  # a network for RGB sees each channel as a grey image, and their features are joined
    centre: bool = False  # the features are the mean of its last map over the middle of the image

    def build(self, pretrained: bool = False) -> nn.Module:
        """A network from N × channels × H × W to N × features."""
        if pretrained and (self.name in SMALL or self.small_stem):
            what = f"{self.name} with the small stem" if self.small_stem else self.name
            raise InputError(f"{what} has no public weights. Drop --pretrained, or use --backbone resnet18 as it is.")
        if self.small_stem and self.name not in RESNETS:
            raise InputError(f"Only {' and '.join(RESNETS)} have a small stem. Set small_stem to false.")
        if self.name in CNNS and self.centre:
            raise InputError(f"--pool centre is for timm's networks, such as resnet18, and not {self.name}.")
        if self.name in CNNS:
            return CNNS[self.name].build(self.channels)

        import timm

        name, arguments = self._timm_call()
        try:
            if pretrained and self.name in hub.NETWORKS:
                arguments["pretrained_cfg_overlay"] = {"state_dict": hub.download(self.name)}
            net: Any = timm.create_model(name, pretrained=pretrained, **arguments)
        except Exception as error:  # timm and the hub raise many kinds
            remedy = " Check the name and the connection, or give the weights with --init." if pretrained else ""
            raise InputError(f"timm could not make {name}: {error}{remedy}") from error
        if self.small_stem:
            net.conv1, net.maxpool = nn.Conv2d(self._inputs, 64, 3, 1, 1, bias=False), nn.Identity()
        if self.centre and not hasattr(net, "forward_intermediates"):
            raise InputError(f"{self.name} does not give its last map, so it cannot take --pool centre.")
        net = pooled_at_centre(net) if self.centre else net
        return one_channel_at_a_time(net, self.channels) if self.by_channel else net

    @property
    def _inputs(self) -> int:
        return 3 if self.by_channel else self.channels

    def training_bytes(self) -> tuple[int, int]:
        """The memory of its weights, and of what each view leaves for the backward pass, in float32."""
        kept: dict[int, Tensor] = {}
        hooks = torch.autograd.graph.saved_tensors_hooks(
            lambda x: kept.setdefault(x.data_ptr(), x.detach()), lambda x: x
        )
        with torch.random.fork_rng(devices=[]):
            net = self.build()
            with hooks, suppress(RuntimeError, AssertionError):  # a size that it cannot take is refused later
                net(torch.zeros(2, self.channels, *self.size))
        weights = {weight.data_ptr(): weight.nbytes for weight in net.parameters()}
        return sum(weights.values()), sum(x.nbytes for place, x in kept.items() if place not in weights) // 2

    def code(self) -> str:
        """Python that builds the same network as `net`, without twoviews."""
        if self.name in CNNS:
            return CNNS[self.name].code(self.channels)
        name, arguments = self._timm_call()
        listed = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
        code = f"import timm\nfrom torch import nn\n\nnet = timm.create_model({name!r}, {listed})\n"
        if self.small_stem:
            code += f"net.conv1, net.maxpool = nn.Conv2d({self._inputs}, 64, 3, 1, 1, bias=False), nn.Identity()\n"
        if self.centre:
            code += f"\n\n{inspect.getsource(pooled_at_centre)}\n\nnet = pooled_at_centre(net)\n"
        if self.by_channel:
            code += f"\n\n{inspect.getsource(one_channel_at_a_time)}\n\n"
            code += f"net = one_channel_at_a_time(net, {self.channels})\n"
        return code

    def _timm_call(self) -> tuple[str, dict[str, Any]]:
        name = _timm_name(self.name)
        arguments: dict[str, Any] = {"in_chans": self._inputs, "num_classes": 0}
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


def pooled_at_centre(net: nn.Module) -> nn.Module:
    """Make a timm network give the mean of its last map over the middle half of each side."""

    def forward(x: torch.Tensor) -> torch.Tensor:
        (maps,) = net.forward_intermediates(x, indices=1, norm=True, intermediates_only=True)  # type: ignore[operator]
        height, width = maps.shape[2:]
        return maps[..., height // 4 : height - height // 4, width // 4 : width - width // 4].mean((2, 3))

    net.forward = forward
    return net


def one_channel_at_a_time(net: nn.Module, channels: int) -> nn.Module:
    """Make a network for RGB take N × channels × H × W, and give the features of each channel in turn."""
    net.register_forward_pre_hook(lambda _, inputs: inputs[0].flatten(0, 1)[:, None].expand(-1, 3, -1, -1))
    net.register_forward_hook(lambda _, inputs, features: features.unflatten(0, (-1, channels)).flatten(1))
    return net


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


def _timm_name(name: str) -> str:
    import timm

    found = _TIMM_NAMES.get(name, name.removeprefix("timm/"))
    if not timm.is_model(found):
        raise InputError(f"There is no backbone {name!r}. {near_misses(found, [*NAMES, *timm.list_models()])}")
    return found
