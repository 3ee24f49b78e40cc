import pytest
import torch

from twoviews.core.errors import InputError
from twoviews.deep.training.batches import views_of
from twoviews.deep.training.config import merged, parse_assignment
from twoviews.deep.training.presets import resolve, sized


def test_flags_override_the_file_which_overrides_the_preset(tmp_path):
    path = tmp_path / "recipe.toml"
    text = 'preset = "paper-cifar10"\r\nlr = 2\r\nbatch-size = 64\r\nepochs = 3\r\n[options]\r\ntemperature = 0.1\r\n'
    path.write_text(text, encoding="utf-8-sig")
    config, origins = resolve(merged(path, {"lr": 1.0, "minutes": 2} | parse_assignment("augment.crop_scale=[0.5,1]")))
    assert (config.lr, config.batch_size, config.epochs, config.minutes) == (1, 64, None, 2)
    assert config.options == {"projector": (2048, 128), "temperature": 0.1}
    assert [origins[name] for name in ("lr", "optimizer", "options.projector")] == ["yours", "published", "ours"]
    assert {(view.crop_scale, view.blur) for view in views_of(sized(config, (32, 32), False))} == {((0.5, 1), 0)}


@pytest.mark.parametrize(
    ("preset", "method", "expected", "views"),
    [
        ("paper-cifar10", "vicreg", ("resnet50", "lars", 5, 1e-6, 256, 1000), [32] * 2),
        ("paper-imagenet", "byol", ("resnet50", "lars", 0.45, 1e-6, 256, 500), [224] * 2),
        ("paper-imagenet", "dino", ("vit-b16", "adamw", 1.5e-4, 0.05, 256, 500), [224] * 2 + [96] * 6),
        ("paper-imagenet", "mae", ("vit-b16", "adamw", 1.5e-4, 0.05, 256, 500), [224]),
        ("spectral-cifar10", "spectral", ("resnet18", "sgd", 0.06, 5e-4, 512, 800), [32] * 2),
    ],
)
def test_the_published_settings(preset, method, expected, views):
    config, origins = resolve({"preset": preset, "method": method})
    names = ("backbone", "optimizer", "lr", "weight_decay", "batch_size", "epochs")
    assert tuple(getattr(config, name) for name in names) == expected
    assert {origins[name] for name in names} == {"published"}
    assert [view.size for view in views_of(sized(config, (256, 256), False))] == [(side, side) for side in views]


@pytest.mark.parametrize("preset", ["paper-cifar10", "spectral-cifar10"])
def test_the_cifar_presets_step_with_their_real_backbones(trainer, preset):
    made = trainer(preset=preset, batch_size=2)
    stem = made.method.backbone.conv1.weight
    before = stem.clone()
    assert made.step(next(made.batches.steps(0, 1)), 0, 1).isfinite()
    assert stem.shape == (64, 3, 3, 3)
    assert not torch.equal(stem, before)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "simlcr"}, "Did you mean 'simclr'"),
        ({"preset": "paper"}, "no preset 'paper'"),
        ({"preset": "paper-cifar10", "method": "mae"}, "not mae"),
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"method": "byol", "options": {"temperature": 1}}, "no setting 'options.temperature' for byol"),
        ({"options": {"temperature": 0}}, "above zero"),
        ({"options": {"projector": []}}, "a list such as"),
        ({"lr": "fast"}, "lr must be a number"),
        ({"lr": float("nan")}, "lr must be a number"),
        ({"batch_size": 1}, "at least 2"),
        ({"epochs": 1.5}, "whole number"),
        ({"epochs": 1, "minutes": 1}, "one length"),
        ({"views": 1}, "at least 2"),
        ({"augment": {"grey": 2}}, "grey must lie"),
        ({"optimizer": "adam"}, "one of muon"),
        ({"size": 0}, "positive whole number"),
        ({"pretrained": True, "init": "file"}, "not both"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        resolve(settings)
