from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage, stats
from torchvision.transforms.v2 import RandomResizedCrop
from torchvision.transforms.v2 import functional as F

from twoviews.core.errors import InputError
from twoviews.images import Corruption, View, _geometry, _jitter, augment, normalize, preset_views

PLAIN = View(crop_scale=None, flip=0, jitter=0, grey=0, blur=0)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(40, 50), (9, 7), (1, 1)])
def test_resized_crop_is_torchvisions(small, mode, size):
    x, boxes = small[:3] / 255, np.array([[0, 0, 29, 37], [3, 5, 11, 20], [27, 30, 2, 7]])
    flips = np.array([[0, 0], [0, 1], [1, 0]], bool)
    ours = _geometry.resized_crop(x, boxes, flips, size, mode == "bicubic")
    for image, box, flip, result in zip(x, boxes.tolist(), flips, ours, strict=True):
        expected = F.resized_crop(image, *box, list(size), getattr(F.InterpolationMode, mode.upper()))
        assert torch.allclose(result, expected.flip((1 + np.flatnonzero(flip)).tolist()), atol=1e-4)


@pytest.mark.parametrize(("height", "width"), [(32, 32), (20, 90)])
def test_boxes_are_distributed_as_torchvisions(height, width):
    torch.manual_seed(0)
    image, ranges = torch.empty(3, height, width), ((0.08, 1), (3 / 4, 4 / 3))
    theirs = np.array([RandomResizedCrop.get_params(image, *ranges) for _ in range(1500)])
    ours = _geometry.crop_boxes(np.random.default_rng(0).random((5000, _geometry.CROP_DRAWS)), height, width, *ranges)
    assert stats.ks_2samp(ours, theirs, method="asymp").pvalue.min() > 0.005


def test_jitter_is_torchvisions_in_every_order(small):
    random = np.random.default_rng(0)
    order = random.permuted(np.tile(range(4), (len(small), 1)), axis=1)
    order = order[(order == _jitter.HUE).argmax(1).argsort()]
    amounts = random.uniform([0.2, 0.2, 0.2, -0.5], [1.8, 1.8, 1.8, 0.5], (len(small), 4))
    ours = small / 255
    _jitter.jitter_(ours, amounts, order)
    steps = [F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue]
    for image, kinds, amount, result in zip(small / 255, order, amounts, ours, strict=True):
        for kind in kinds:
            image = steps[kind](image, amount[kind])
        assert torch.allclose(result, image, atol=2e-3)


def test_each_image_gets_its_own_blur(photos):
    x = photos / 255
    for image, sigma, result in zip(x, (1.5, 3), _geometry.blur(x, np.array([1.5, 3])), strict=True):
        assert np.abs(result.numpy() - ndimage.gaussian_filter(image, (0, sigma, sigma), mode="nearest")).mean() < 2e-3


def test_results_stay_with_their_images(small):
    assert torch.allclose(augment(small, PLAIN, seeded()), small / 255, atol=1e-5)
    reordered = replace(PLAIN, jitter=0.5, brightness=0, contrast=0, saturation=0, hue=0, flip=1, solarize=1)
    assert torch.allclose(augment(small, reordered, seeded()), F.solarize(small / 255, 0.5).flip(3), atol=1e-5)


def summaries(views):
    """Figures of each view that the crop, the flip, each colour step, the blur and solarising all move."""
    grey = views.mean(1)
    halves = grey[..., : grey.shape[2] // 2].mean((1, 2)) - grey.mean((1, 2))
    colours = [(views.amax(1) - views.amin(1)).mean((1, 2)), (views[:, 0] - views[:, 1]).mean((1, 2))]
    sharpness = grey.diff(n=2).abs().mean((1, 2))
    return torch.stack([grey.mean((1, 2)), grey.std((1, 2)), grey.amax((1, 2)), halves, sharpness, *colours], 1)


@pytest.mark.parametrize("method", ["simclr", "byol", "vicreg", "dino", "mae"])
def test_presets_are_distributed_as_lightlys(photos, method):
    lightly = pytest.importorskip("lightly.transforms")
    plain = {"input_size": 42, "normalize": None}
    transform = {
        "simclr": lambda: lightly.SimCLRTransform(**plain),
        "byol": lambda: lightly.BYOLTransform(lightly.BYOLView1Transform(**plain), lightly.BYOLView2Transform(**plain)),
        "vicreg": lambda: lightly.VICRegTransform(**plain),
        "dino": lambda: lightly.DINOTransform(global_crop_size=42, local_crop_size=18, normalize=None),
        "mae": lambda: lightly.MAETransform(**plain),
    }[method]()
    image, views = F.resize(photos[1, :, :, 60:], [42, 42]), preset_views(method, 42)
    picture = Image.fromarray(image.permute(1, 2, 0).numpy())
    torch.manual_seed(0)
    np.random.seed(0)
    each = [transform.transform] if method == "mae" else transform.transforms
    assert len(each) == len(views)
    for view, theirs in dict(zip(views, each, strict=True)).items():
        expected = torch.stack([theirs(picture) for _ in range(350)])
        ours = augment(image.expand(700, -1, -1, -1), view, seeded()).mul(255).round() / 255
        assert ours.shape[1:] == expected.shape[1:]
        assert stats.ks_2samp(summaries(ours), summaries(expected), method="asymp").pvalue.min() > 1e-4


def test_injection_is_fresh_repeatable_and_before_normalisation():
    flat, inject = torch.full((8, 3, 32, 32), 0.5), Corruption("gaussian_noise", 1).inject
    options, generator = {"inject": inject, "mean": [0.5] * 3, "std": [0.04] * 3}, seeded()
    first, second = (augment(flat, PLAIN, generator, **options) for _ in range(2))
    assert first.std().item() == pytest.approx(1, abs=0.02) and abs((first * second).mean()) < 0.03
    assert torch.equal(augment(flat, PLAIN, seeded(), **options), first)


@pytest.mark.parametrize("channels", [1, 2, 5])
def test_any_channels_and_sizes(channels):
    x = torch.rand(6, channels, 20, 33, generator=seeded())
    views = [augment(x, view, seeded()) for view in preset_views("dino", (14, 28))]
    assert [view.shape[1:] for view in views] == [(channels, 14, 28)] * 2 + [(channels, 6, 12)] * 6
    assert all(view.min() >= 0 and view.max() <= 1 for view in views)


def test_normalize_is_torchvisions(small):
    mean, std = [0.1, 0.2, 0.3], [0.5, 1, 2]
    assert torch.allclose(normalize(small, mean, std), F.normalize(small / 255, mean, std), atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: View(hue=0.7), "hue must lie in"),
        (lambda: View(crop_scale=(0.5, 0.1)), "crop_scale must be"),
        (lambda: View(size=0), "positive whole number"),
        (lambda: preset_views("simclear"), "Did you mean 'simclr'"),
        (lambda: augment(torch.zeros(3, 8, 8), View(), seeded()), "N × C × H × W"),
        (lambda: normalize(torch.zeros(1, 1, 8, 8), [0, 0, 0], None), "each of the 1 channels"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_floats_on_the_scale_of_bytes_are_refused(small):
    with pytest.raises(InputError, match="Divide by 255"):
        augment(small.float(), View(), seeded())
