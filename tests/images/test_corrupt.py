"""What `corrupt` promises whatever the corruption: determinism, types, shapes and messages."""

import hashlib
import re

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats

from twoviews.core.errors import InputError
from twoviews.images import CORRUPTIONS, Corruption, corrupt
from twoviews.images.corruptions._random import Draws, image_keys

FIXED = {"defocus_blur", "zoom_blur", "gaussian_blur", "brightness", "contrast", "saturate", "pixelate"}
FIXED |= {"jpeg_compression"}


@pytest.mark.parametrize("name", CORRUPTIONS)
@pytest.mark.parametrize(("severity", "resolution"), [(3, 32), (2, 64), (5, 224)])
def test_an_image_is_corrupted_alike_in_any_batch(small, name, severity, resolution):
    settings = {"seed": 7, "resolution": resolution}
    before = small.clone()
    whole = corrupt(small, name, severity, **settings)
    assert whole.dtype == torch.uint8 and torch.equal(small, before) and not torch.equal(whole, small)
    for rows in ([5], [11, 0, 3]):
        torch.manual_seed(rows[0])
        assert torch.equal(corrupt(small[rows], name, severity, index=rows, **settings), whole[rows])
    other = corrupt(small, name, severity, seed=8, resolution=resolution)
    assert torch.equal(other, whole) == (name in FIXED)


def test_threads_and_reduced_precision_change_nothing(photos):
    batch, threads = photos[..., :125, :131], torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        expected = [corrupt(batch, name, 3, seed=0) for name in CORRUPTIONS]
        torch.set_num_threads(2)
        with torch.autocast("cpu"):
            for name, one in zip(CORRUPTIONS, expected, strict=True):
                assert torch.equal(corrupt(batch, name, 3, seed=0), one), name
    finally:
        torch.set_num_threads(threads)


def test_a_seed_keeps_its_meaning_between_releases():
    ramp = (torch.arange(2 * 3 * 32 * 32) * 7 % 256).byte().view(2, 3, 32, 32)
    names = ("gaussian_noise", "shot_noise", "impulse_noise", "glass_blur", "motion_blur", "snow", "fog", "spatter")
    content = b"".join(corrupt(ramp, name, 3, seed=1).numpy().tobytes() for name in names)
    assert hashlib.sha256(content).hexdigest()[:16] == "2cfbe2c4d990b804"


def test_the_hash_is_uniform_and_uncorrelated():
    draws = Draws(image_keys(0, "fog", np.arange(64)), torch.empty(0))
    first, second = draws.bits(8192).numpy(), draws.bits(8192).numpy()
    for byte in (first >> 8, first & 255):
        assert stats.chisquare(np.bincount(byte.ravel())).pvalue > 1e-3
    rows = np.concatenate([first, second])
    between_images = np.corrcoef(rows)[np.triu_indices(128, 1)] * 8192**0.5
    assert stats.kstest(between_images, "norm").pvalue > 1e-3
    for lag in (1, 2, 32, 4096):  # 4096 apart are the halves of one hash
        pairs = (rows[:, :-lag] >> 12) * 16 + (rows[:, lag:] >> 12)
        assert stats.chisquare(np.bincount(pairs.ravel())).pvalue > 1e-3


def test_without_a_seed_noise_is_fresh_and_follows_torch(small):
    same = small[:1].expand(2, -1, -1, -1)
    torch.manual_seed(0)
    first, second = corrupt(same, "fog", 3), corrupt(same, "fog", 3)
    assert not torch.equal(first, second) and not torch.equal(first[0], first[1])
    torch.manual_seed(0)
    assert torch.equal(corrupt(same, "fog", 3), first)


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_floats_and_grey_agree_with_bytes_and_rgb(small, name):
    whole = corrupt(small, name, 2, seed=0)
    floats = corrupt(small.double() / 255, name, 2, seed=0)
    assert floats.dtype == torch.float64 and floats.min() >= 0 and floats.max() <= 1
    assert (floats * 255 - whole - 0.5).abs().max() <= 0.501

    grey = small[:, :1]
    as_rgb = corrupt(grey.expand(-1, 3, -1, -1), name, 2, seed=0).permute(0, 2, 3, 1).numpy()
    luma = np.stack([Image.fromarray(image).convert("L") for image in as_rgb])
    assert np.array_equal(corrupt(grey, name, 2, seed=0)[:, 0], luma)


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_any_size_and_blank_images(name):
    for shape in [(0, 3, 8, 8), (2, 3, 1, 1), (1, 1, 2, 45), (1, 3, 40, 3)]:
        for value, severity, resolution in [(0.0, 1, 32), (1.0, 5, 224)]:
            out = corrupt(torch.full(shape, value), name, severity, seed=0, resolution=resolution)
            assert out.shape == shape and out.isfinite().all()


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_five_channels_work_or_are_refused(small, name):
    five = small[:2, [0, 1, 2, 0, 1]]
    if name in ("snow", "frost", "spatter", "brightness", "saturate", "jpeg_compression"):
        with pytest.raises(InputError, match=f"{name} needs colour.* 5 channels"):
            corrupt(five, name, 3)
    elif name.endswith("noise"):
        out = corrupt(five, name, 3, seed=0)
        assert not torch.equal(out[:, 0], out[:, 3])
    else:
        assert torch.equal(corrupt(five, name, 3, seed=0)[:, :3], corrupt(small[:2], name, 3, seed=0))


def test_arrays_and_pictures_keep_their_form(small):
    expected = corrupt(small, "snow", 4, seed=3)
    last, expected_last = small.permute(0, 2, 3, 1).numpy(), expected.permute(0, 2, 3, 1).numpy()
    assert np.array_equal(corrupt(last, "snow", 4, seed=3), expected_last)
    assert np.array_equal(corrupt(small.numpy(), "snow", 4, seed=3), expected)
    assert np.array_equal(corrupt(last[2], "snow", 4, seed=3, index=2), expected_last[2])
    assert torch.equal(corrupt(small[0], "snow", 4, seed=3), expected[0])
    assert torch.equal(corrupt(small.to(memory_format=torch.channels_last), "snow", 4, seed=3), expected)
    assert np.array_equal(corrupt(Image.fromarray(last[0]), "snow", 4, seed=3), expected_last[0])
    assert corrupt(Image.fromarray(last[0, ..., 0]), "snow", 4).mode == "L"
    assert corrupt(last[0, ::-1, :, 0], "snow", 4).shape == (29, 37)
    assert corrupt((small / 255).half().requires_grad_(), "snow", 4).dtype == torch.half


@pytest.mark.parametrize(("side", "resolution", "sigma"), [(28, None, 0.04), (224, None, 0.08), (32, 224, 0.08)])
def test_strengths_follow_the_resolution(side, resolution, sigma):
    noisy = corrupt(torch.full((4, 3, side, side), 0.5), "gaussian_noise", 1, seed=0, resolution=resolution)
    assert noisy.std().item() == pytest.approx(sigma, rel=0.03)


BATCH = torch.zeros(2, 3, 8, 8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: corrupt(BATCH, "fogg", 1), "Did you mean 'fog'"),
        (lambda: corrupt(BATCH, "jpeg", 1), "Did you mean 'jpeg_compression'"),
        (lambda: corrupt(BATCH, "xyz", 1), "frost, fog, brightness"),
        (lambda: corrupt(BATCH, "fog", 6), "severity must be a whole number from 1 to 5, and is 6"),
        (lambda: corrupt(BATCH, "fog", 2.5), "is 2.5"),
        (lambda: corrupt(BATCH + 255, "fog", 1), "span [255, 255]"),
        (lambda: corrupt(BATCH / 0, "fog", 1), "span [nan"),
        (lambda: corrupt(BATCH.long(), "fog", 1), "torch.int64"),
        (lambda: corrupt(BATCH.permute(0, 2, 3, 1), "fog", 1), "(2, 8, 8, 3)"),
        (lambda: corrupt(np.zeros((9, 8, 8)), "fog", 1), "(9, 8, 8)"),
        (lambda: corrupt([BATCH], "fog", 1), "not list"),
        (lambda: corrupt(BATCH, "fog", 1, seed=0, index=[1]), "each of 2 images"),
        (lambda: corrupt(BATCH, "fog", 1, seed=0.5), "seed must be"),
        (lambda: corrupt(BATCH, "fog", 1, resolution="cifar"), "32, 64 or 224"),
        (lambda: Corruption.parse("fog"), "as in fog:3"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=re.escape(message)):
        call()


def test_parse_reads_what_str_writes():
    assert Corruption.parse("Gaussian-Noise: 2") == Corruption("gaussian_noise", 2)
    assert str(Corruption.parse("fog:4")) == "fog:4"
