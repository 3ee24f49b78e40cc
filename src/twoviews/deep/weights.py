"""A new encoder, from random weights, public ones or the user's file.

`init` is a run's folder, which also gives its backbone and size, a safetensors file, or a state dict saved by PyTorch.
Heads in it are ignored, and a ViT may have the names that transformers gives it. For weights that are not a run's,
timm's full name, such as `vit_base_patch16_224.mae`, gives their normalisation. Without it a warning says what is
assumed.

Weights that were made for RGB take images of other channels one channel at a time. Adapting their first layer instead
would add the fourth channel to the first.
"""

import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from twoviews.core.errors import InputError, listing, warn
from twoviews.deep import tensor_files
from twoviews.deep.encoder import Encoder
from twoviews.deep.networks import hub
from twoviews.deep.networks.backbones import RESNETS, Backbone, is_plain_vit
from twoviews.deep.networks.cnns import CNNS
from twoviews.deep.networks.readout import Readout
from twoviews.deep.noise import Corrupted
from twoviews.images.views import IMAGENET_MEAN, IMAGENET_STD


def new_encoder(
    backbone: Backbone,
    data: Corrupted,
    feature_size: Any,
    pretrained: bool,
    init: str | Path | None,
    may_split: bool = True,
) -> Encoder:
    """Given weights keep the normalisation that they were trained with. Random ones take that of the data.

    A `feature_size` of None is that of the run which `init` names, or else the backbone's size. Unless it
    `may_split` the channels, a public network's first layer is adapted to them.
    """
    weights, header = _read_weights(Path(init)) if init else ({}, {})
    if backbone.name in RESNETS and "conv1.weight" in weights:
        backbone = replace(backbone, small_stem=weights["conv1.weight"].shape[-1] == 3)
    theirs = header.get("encoder", {}).get("backbone", {}).get("name")
    if theirs in CNNS and theirs != backbone.name:
        raise InputError(f"{init} holds a {theirs}, not a {backbone.name}. Add --backbone {theirs}.")
    if theirs == backbone.name:
        backbone = replace(backbone, size=tuple(header["encoder"]["backbone"]["size"]))
        feature_size = feature_size or tuple(header["encoder"]["feature_size"])
    if may_split and _is_for_other_channels(backbone, pretrained, weights):
        backbone = replace(backbone, by_channel=True)
    net, feature_size = backbone.build(pretrained), feature_size or backbone.size
    if "pos_embed" in weights and is_plain_vit(backbone.name):
        from timm.models.vision_transformer import checkpoint_filter_fn

        weights = checkpoint_filter_fn(weights, net)  # type: ignore[arg-type]  # fits the positions to our size
    count = max(8, min(1024, 2**22 // int(np.prod(data.images.shape))))
    sample = data.batch(np.unique(np.linspace(0, len(data) - 1, count).astype(int)))
    if init or pretrained:
        known = header.get("encoder") or getattr(net, "pretrained_cfg", {"mean": IMAGENET_MEAN, "std": IMAGENET_STD})
        mean, std = (np.array(known[name]) for name in ("mean", "std"))
        if init and "architecture" in known and "." not in backbone.name:
            _note_normalisation(init, known)
        if len(mean) != backbone.channels:
            mean, std = (np.full(backbone.channels, values.mean()) for values in (mean, std))
    else:
        pixels = sample.numpy() / 255
        mean, std = pixels.mean((0, 2, 3)), pixels.std((0, 2, 3)).clip(1 / 255)
    encoder = Encoder(net, backbone, data.images.settings, feature_size, mean.round(4).tolist(), std.round(4).tolist())
    if init:
        encoder.readout = Readout.take_from(weights)
        _load(net, weights, f"{init} does not fit {backbone.name} for {backbone.channels} channels at {backbone.size}")
    elif backbone.name in CNNS:
        CNNS[backbone.name].fit_stem(net, encoder.prepared(sample))
    try:
        encoder.forward(encoder.prepared(sample[:1]))
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"{backbone.name} cannot take images of {feature_size}: {error}. Set another --size."
        ) from error
    return encoder


def _is_for_other_channels(backbone: Backbone, pretrained: bool, weights: dict[str, Tensor]) -> bool:
    """Whether the weights take RGB and the images are not. For grey, timm adapts public weights without loss."""
    if pretrained:
        return backbone.channels not in (1, 3)
    stems = [weights[name] for name in weights if getattr(weights[name], "ndim", 0) == 4]
    return backbone.name not in CNNS and backbone.channels != 3 and any(stem.shape[1] == 3 for stem in stems)


def _note_normalisation(init: str | Path, assumed: dict[str, Any]) -> None:
    """A file of weights does not say how its images were normalised, and the public ones of a network may differ."""
    import timm

    def differs(name: str) -> bool:
        return any(timm.get_pretrained_cfg_value(name, key) != assumed[key] for key in ("mean", "std"))

    others = [name for name in timm.list_pretrained(f"{assumed['architecture']}.*") if differs(name)]
    if others:
        warn(
            f"{init} is assumed to take images normalised with mean {assumed['mean']} and std {assumed['std']}. "
            f"For weights that were trained otherwise, give --backbone timm's full name for them: {listing(others)}."
        )


def _read_weights(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    path = path / "model.safetensors" if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give --init a file of weights, or the folder of a finished run.")
    header: dict[str, Any] = {}
    if path.suffix == ".safetensors":
        weights, header = tensor_files.read(path)
    else:
        try:
            weights = torch.load(path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError) as error:
            raise InputError(
                f"{path} is damaged, or holds more than tensors, which is never loaded. Save its state_dict alone."
            ) from error
    for wrapper in ("state_dict", "model"):
        weights = weights.get(wrapper, weights) if isinstance(weights, dict) else {}  # type: ignore[assignment]
    if not isinstance(weights, dict):
        raise InputError(f"{path} holds no state_dict. Save the network with torch.save(net.state_dict(), path).")
    weights = hub.timm_keys(weights) or weights
    return {name.removeprefix("module.").removeprefix("backbone."): value for name, value in weights.items()}, header


def _load(net: nn.Module, weights: dict[str, Tensor], misfit: str) -> None:
    """Extra tensors are ignored if they are the classifier's, or of a part that the backbone lacks altogether."""
    own, heads = net.state_dict(), np.atleast_1d(getattr(net, "pretrained_cfg", {}).get("classifier", []))
    weights = {name: value for name, value in weights.items() if name in own or name.rpartition(".")[0] not in heads}
    parts = {name.partition(".")[0] for name in own}
    faults = [f"{name} is missing" for name in own if name not in weights and "num_batches" not in name]
    faults += [f"{name} is extra" for name in weights if name not in own and name.partition(".")[0] in parts]
    faults += [
        f"{name} is {tuple(weights[name].shape)}, not {tuple(own[name].shape)}"
        for name in own
        if name in weights and weights[name].shape != own[name].shape
    ]
    if faults:
        raise InputError(f"{misfit}: {listing(faults, 4)}. Name the backbone that it came from with --backbone.")
    net.load_state_dict(own | {name: weights[name] for name in own if name in weights})
