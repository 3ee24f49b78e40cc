"""Presets, and how they combine with the user's settings. Every value is marked "published" or "ours"."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from twoviews.core.errors import InputError, near_misses
from twoviews.core.storage import read_header
from twoviews.core.summary import MODEL
from twoviews.deep.methods import find_method
from twoviews.deep.networks import backbones
from twoviews.deep.networks.cnns import CNNS
from twoviews.deep.training.config import LENGTHS, Config, check, flatten
from twoviews.images.views import MICROSCOPY, height_and_width

Values = dict[str, Any]

FAST = ("fast-cnn", "wide-cnn")  # these have the clustered stem, and by default the readout
_MILD = {"crop_scale": (0.2, 1.0), "brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "hue": 0.1, "blur": 0.0}
_CIFAR = {"size": 32, "view_size": 32, "feature_size": 32, "small_stem": True}


def _fast(method: str, given: Values, gpu: bool, memory: float) -> tuple[Values, Values]:
    """Sized to the device here, and to the data by `sized`."""
    ours: Values = {"backbone": "fast-cnn", "optimizer": "muon", "lr": 0.05, "warmup": 0.05, "schedule": "linear"}
    ours |= {"batch_size": 128, "views": 4, "augment": _MILD | {"solarize": 0.0}} | find_method(method).fast
    tuning = given.get("pretrained") or given.get("init")
    if ours["backbone"] in CNNS and (given.get("pretrained") or (gpu and not memory)):
        ours["backbone"] = "resnet18"
    elif ours["backbone"] in CNNS and memory >= 2:
        ours["backbone"] = "wide-cnn"
    elif given.get("pretrained"):
        ours["backbone"] = "vit-b16"
    if gpu:
        ours["batch_size"] *= 2
    backbone = given.get("backbone", ours["backbone"])
    small = backbone in backbones.SMALL
    ours["max_side"] = 64 if small else 224 if gpu or tuning else 128
    if not small and not gpu:
        ours["batch_size"] = 32 if tuning else 64
    if memory and "batch_size" not in given:
        ours["batch_size"] = _fitting_batch(ours | given, memory)
    if backbone not in (*CNNS, *backbones.RESNETS):
        ours["lr"] = 0.02
    ours["lr"] = round(ours["lr"] * min(1, (ours | given)["batch_size"] / 128) ** 0.5, 4)
    if tuning:
        ours |= {"optimizer": "adamw", "lr": 1e-4, "weight_decay": 0.05}
    if given.get("optimizer", ours["optimizer"]) != ours["optimizer"]:
        ours["lr"] = {"muon": 0.02, "adamw": 1e-3, "lars": 1.0, "sgd": 0.06}[given["optimizer"]]
    if backbone in FAST and "lr" not in given and (ours | given)["optimizer"] == "muon":
        ours["lr_horizon"] = 600
    return {}, ours


def _microscopy(method: str, given: Values, gpu: bool, memory: float) -> tuple[Values, Values]:
    """The fast preset, with views that rotate."""
    published, ours = _fast(method, given, gpu, memory)
    return published, ours | {"augment": ours["augment"] | MICROSCOPY}


def _fitting_batch(values: Values, memory: float) -> int:
    """The batch, halved until it fits in so many GiB with the largest images that these settings admit.

    It is counted in float32, which leaves half to spare in the usual precisions. Six copies of the weights stand for
    gradients, the optimiser and a teacher.
    """
    name, batch = values["backbone"], values["batch_size"]
    shape = height_and_width(values.get("size") or values["max_side"])
    view = _scaled(shape, 1 / 2) if name in CNNS else enlarged(name, shape) if values.get("pretrained") else shape
    view = backbones.fixed_size(name) or height_and_width(values.get("view_size") or view)
    small_stem = name in backbones.RESNETS and values.get(
        "small_stem", max(view) <= 64 and not values.get("pretrained")
    )
    channels = values.get("channels", 3)
    by_channel = bool(values.get("pretrained")) and channels not in (1, 3)
    weights, each = backbones.Backbone(name, channels, view, small_stem, by_channel).training_bytes()
    while batch > 8 and 6 * weights + batch * values["views"] * each > memory * 2**30:
        batch //= 2
    return batch


def _paper_cifar10(method: str, given: Values, gpu: bool, memory: float) -> tuple[Values, Values]:
    """Van Assel et al. (2025), appendix D.1.2."""
    published: Values = {"backbone": "resnet50", "optimizer": "lars", "lr": 5.0, "weight_decay": 1e-6}
    published |= {"batch_size": 256, "epochs": 1000, "view_size": 32, "augment.blur": 0.0}
    options, heads = {
        "simclr": ({"temperature": 0.5}, {"projector": (2048, 128)}),
        "vicreg": ({"invariance": 25.0, "variance": 25.0, "covariance": 1.0}, {"projector": (2048, 2048, 2048)}),
        "byol": ({"momentum": 0.99}, {"projector": (4096, 256), "last_norm": False}),
        "supervised": ({}, {}),
    }[method]
    return published | {"options": options}, _CIFAR | {"warmup": 0.01, "options": heads}


def _paper_imagenet(method: str, given: Values, gpu: bool, memory: float) -> tuple[Values, Values]:
    """Van Assel et al. (2025), appendix D.1.1, which leaves the heads to each method's own paper."""
    published: Values = {"batch_size": 256, "epochs": 500, "view_size": 224}
    ours = {"size": 256, "crop": True, "feature_size": 224, "small_stem": False, "warmup": 0.02}
    if method == "byol":
        published |= {"backbone": "resnet50", "optimizer": "lars", "lr": 0.45, "weight_decay": 1e-6}
        return published | {"options": {"momentum": 0.99, "projector": (4096, 256), "last_norm": False}}, ours
    published |= {"backbone": "vit-b16", "optimizer": "adamw", "lr": 1.5e-4, "weight_decay": 0.05}
    dino = {"projector": (2048, 2048, 256), "prototypes": 65536, "batch_norm": False, "momentum": 0.996}
    dino |= {"student_temperature": 0.1}
    mae = {"mask": 0.75, "decoder_width": 512, "decoder_depth": 8, "decoder_heads": 16}
    mae |= {"decoder_expansion": 4.0, "normalize": True}
    return published | {"options": dino if method == "dino" else mae}, ours


def _spectral_cifar10(method: str, given: Values, gpu: bool, memory: float) -> tuple[Values, Values]:
    """HaoChen et al. (2021)."""
    published: Values = {"backbone": "resnet18", "optimizer": "sgd", "lr": 0.06, "weight_decay": 5e-4}
    published |= {"batch_size": 512, "epochs": 800, "warmup": 10 / 800, "view_size": 32, "augment": _MILD}
    return published | {"options": {"projector": (2048, 1000), "mu": 1.0}}, _CIFAR


# Each preset's published values and ours, and the methods that it is for. The first of them is its default.
_PRESETS: dict[str, tuple[Callable[[str, Values, bool, float], tuple[Values, Values]], tuple[str, ...]]] = {
    "fast": (_fast, ()),
    "microscopy": (_microscopy, ()),
    "paper-cifar10": (_paper_cifar10, ("simclr", "byol", "vicreg", "supervised")),
    "paper-imagenet": (_paper_imagenet, ("byol", "dino", "mae")),
    "spectral-cifar10": (_spectral_cifar10, ("spectral",)),
}


def choose(settings: Mapping[str, Any], memory: float) -> tuple[Config, dict[str, str]]:
    """`resolve` for a new run, on a device with this `free_memory`. A run that `init` names gives the network."""
    given, theirs = {name: value for name, value in flatten(settings).items() if value is not None}, {}
    path = Path(str(given.get("init", "")))
    path = path / MODEL if path.is_dir() and "init" in given else path
    if path.suffix == ".safetensors" and path.is_file() and (encoder := read_header(path).get("encoder")):
        theirs = {"backbone": encoder["backbone"]["name"], "channels": encoder["backbone"]["channels"]}
        theirs |= {} if "max_side" in given else {"size": encoder["reading"]["size"]}
    return resolve(theirs | given, memory > 0, memory)


def resolve(settings: Mapping[str, Any], gpu: bool = False, memory: float = 0) -> tuple[Config, dict[str, str]]:
    """The preset with these settings laid over it, and whether each value is "published", "ours" or "yours".

    `gpu` without `memory` is the recipe of formats 1 and 2, a ResNet-18. Their runs resume by it, and it names cells.
    """
    given = {name: value for name, value in flatten(settings).items() if value is not None}
    given = {
        name: value for name, value in given.items() if (name in ("corruption", "inject"), value) != (True, "none")
    }
    preset = str(given.get("preset", "fast"))
    if preset not in _PRESETS:
        raise InputError(f"There is no preset {preset!r}. {near_misses(preset, _PRESETS)}")
    values, methods = _PRESETS[preset]
    method = str(given.get("method", methods[0] if methods else "simclr"))
    check(given, method)
    if methods and method not in methods:
        raise InputError(f"The preset {preset} has settings for {', '.join(methods)}, not {method}. Use --preset fast.")
    if given.get("pretrained") and given.get("init"):
        raise InputError("Give --pretrained or --init, not both.")
    published, ours = map(flatten, values(method, given, gpu, memory))
    ours = flatten({"method": method, "preset": preset, "options": find_method(method).options()}) | ours
    if given.keys() & set(LENGTHS):
        published.pop("epochs", None)
    config = Config.of(ours | published | given)
    if config.small_stem and "small_stem" not in given:
        config = replace(config, small_stem=config.backbone in backbones.RESNETS and not config.pretrained)
    if config.views is not None and config.views < find_method(method).least_views:
        raise InputError(f"{method} compares views, so views must be at least 2.")
    if config.readout and config.backbone not in CNNS:
        raise InputError(f"Only {', '.join(CNNS)} have a readout, not {config.backbone}. Drop that setting.")
    marks = dict.fromkeys(config.flat(), "ours") | dict.fromkeys(published, "published") | dict.fromkeys(given, "yours")
    return config, marks


def sized(config: Config, shape: tuple[int, int], gpu: bool) -> Config:
    """Fill in the sizes that were left open, for images read at this height and width."""
    view = features = backbones.fixed_size(config.backbone) or shape
    if config.backbone in CNNS:  # small views are cheap
        view, features = _scaled(shape, 1 / 2), _scaled(shape, 7 / 8 if config.backbone == "small-cnn" else 1)
    elif config.backbone == "small-vit":
        patch = backbones.small_patch(shape)
        view = features = (max(1, round(shape[0] / patch)) * patch, max(1, round(shape[1] / patch)) * patch)
    elif config.pretrained:
        view = features = enlarged(config.backbone, shape)
    if config.view_size is not None:
        view = height_and_width(config.view_size)
        features = features if config.backbone in CNNS else view
    if config.backbone in CNNS and min(*view, *height_and_width(config.feature_size or features)) < 2:
        raise InputError(f"{config.backbone} needs a view_size and a feature_size of at least 2 pixels a side.")
    small_stem = gpu and config.backbone in backbones.RESNETS and max(view) <= 64 and not config.pretrained
    return replace(
        config,
        size=shape,
        view_size=view,
        feature_size=height_and_width(config.feature_size or features),
        small_stem=small_stem if config.small_stem is None else config.small_stem,
    )


def enlarged(backbone: str, shape: tuple[int, int]) -> tuple[int, int]:
    """The size at which public weights are shown these images. They see little in very small ones."""
    least = 112 if backbones.is_plain_vit(backbone) else 64
    return backbones.fixed_size(backbone) or _scaled(shape, max(1, least / max(shape)))


def _scaled(shape: tuple[int, int], factor: float) -> tuple[int, int]:
    return max(4, round(shape[0] * factor)), max(4, round(shape[1] * factor))
