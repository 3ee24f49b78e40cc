"""Each corruption against something independent: the imagecorruptions package, OpenCV, SciPy or a plain loop.

Where a corruption is random, the reference is given the same draws, so that single images can be compared.
"""

import numpy as np
import pytest
import torch
from scipy import ndimage, stats

from twoviews.images import corrupt
from twoviews.images.corruptions import _frost, _water
from twoviews.images.corruptions._random import FIELD_STD, Draws, image_keys
from twoviews.images.corruptions._strengths import STRENGTHS

cv2 = pytest.importorskip("cv2")
peer = pytest.importorskip("imagecorruptions")

SEVERITIES = range(1, 6)
CASES = [(224, 1), (224, 3), (224, 5), (32, 2), (32, 4), (64, 5)]


@pytest.fixture
def photo(photos):
    return photos[0].permute(1, 2, 0).contiguous().numpy()


def setting(photo, name, side, severity):
    """A square of the photograph, our result, the strengths, and the draws that led to it."""
    x = np.ascontiguousarray(photo[-side:, :side])
    draws = Draws(image_keys(0, name, np.arange(1)), torch.empty(0))
    return x, corrupt(x, name, severity, seed=0), STRENGTHS[name][side][severity - 1], draws


def gap(ours, reference):
    return np.abs(1.0 * ours - np.floor(np.clip(reference, 0, 255))).mean()


def smooth(x, sigma):
    return ndimage.gaussian_filter(x.astype(float), sigma, mode="nearest", axes=(0, 1))


def zoomed(x, factor):
    side, inner = len(x), int(np.ceil(len(x) / factor))
    middle = x[(side - inner) // 2 :, (side - inner) // 2 :][:inner, :inner]
    large = ndimage.zoom(middle.astype(float), (factor, factor, 1)[: x.ndim], order=1, mode="nearest")
    return large[(len(large) - side) // 2 :, (len(large) - side) // 2 :][:side, :side]


def streaked(x, radius, sigma, degrees):
    weights, total = np.exp(-(np.arange(2 * radius + 1) ** 2) / (2 * sigma**2)), 0
    for i, weight in enumerate(weights / weights.sum()):
        v, u = (np.arange(len(x)) + int(np.ceil(i * f(np.radians(degrees)) - 0.5)) for f in (np.sin, np.cos))
        total += weight * x.take(v, 0, mode="clip").take(u, 1, mode="clip")
    return np.rint(total)


@pytest.mark.parametrize(
    "name",
    [
        "defocus_blur",
        "zoom_blur",
        "gaussian_blur",
        "brightness",
        "contrast",
        "saturate",
        "pixelate",
        "jpeg_compression",
    ],
)
def test_deterministic_ones_match_the_package(photo, name):
    for severity in SEVERITIES:
        x = photo if severity % 2 else np.ascontiguousarray(photo[50:, :131])
        assert gap(corrupt(x, name, severity), peer.corrupt(x, severity, name)) < 0.25, severity


@pytest.mark.parametrize("name", ["gaussian_noise", "shot_noise", "impulse_noise", "speckle_noise"])
def test_noise_is_as_strong_as_the_packages(photo, name):
    np.random.seed(0)
    for severity in SEVERITIES:
        theirs = peer.corrupt(photo, severity, name, **({"seed": 0} if name == "impulse_noise" else {})) - 1.0 * photo
        ours = corrupt(photo, name, severity, seed=0) - 1.0 * photo
        assert np.mean(ours**2) == pytest.approx(np.mean(theirs**2), rel=0.05)
        assert ours.mean() == pytest.approx(theirs.mean(), abs=0.7)


def test_shot_noise_is_poisson():
    counts = np.rint(corrupt(np.full((200, 200, 3), 51, np.uint8), "shot_noise", 2, seed=0) / 255 * 25).astype(int)
    assert np.bincount(counts.ravel())[:12] / counts.size == pytest.approx(stats.poisson.pmf(range(12), 5), abs=0.003)


@pytest.mark.parametrize(("side", "severity"), [(32, 1), (32, 3), (32, 5), (64, 4)])
def test_small_presets_of_defocus_and_zoom(photo, side, severity):
    x, ours, (radius, sigma, *_), _ = setting(photo, "defocus_blur", side, severity)
    assert gap(ours, cv2.filter2D(1.0 * x, -1, peer.corruptions.disk(radius, sigma))) < 0.2
    x, ours, (_, count), _ = setting(photo, "zoom_blur", side, severity)
    assert gap(ours, (x + sum(zoomed(x, z) for z in np.arange(1, 1.3, 0.01)[:count])) / (count + 1)) < 0.1


@pytest.mark.parametrize(("side", "severity"), [(224, 5), (32, 1), (32, 5), (64, 5)])
def test_glass_is_a_sweep_of_copies(photo, side, severity):
    x, ours, (sigma, d, passes), draws = setting(photo, "glass_blur", side, severity)
    x = np.floor(smooth(x, sigma) + 1e-9)
    for _ in range(passes):
        down, right = (draws.bits(2, side, side)[0] * 2 * d // 2**16 - d).tolist()
        for v in range(side - d, d, -1):
            for u in range(side - d, d, -1):
                x[v, u] = x[v + down[v][u], u + right[v][u]]
    assert gap(ours, smooth(x, sigma) + 1e-9) < 0.2


@pytest.mark.parametrize(("side", "severity"), CASES)
def test_motion_blur(photo, side, severity):
    x, ours, (radius, sigma), draws = setting(photo, "motion_blur", side, severity)
    assert gap(ours, streaked(x, radius, sigma, 90 * draws.parameters(1).item() - 45)) < 0.1


@pytest.mark.parametrize(("side", "severity"), CASES)
def test_snow(photo, side, severity):
    x, ours, (mean, std, zoom, threshold, radius, sigma, weight), draws = setting(photo, "snow", side, severity)
    inner = int(np.ceil(side / zoom))
    field = mean + std * draws.field(inner, inner)[0].numpy() / FIELD_STD
    field = zoomed(np.pad(field, ((side - inner) // 2, (side - inner + 1) // 2)), zoom)
    flakes = np.floor(255 * np.where(field < threshold, 0, field).clip(0, 1))
    flakes = streaked(flakes, radius, sigma, 90 * draws.parameters(1).item() - 135)[..., None]
    glare = 1.5 * (x @ [0.299, 0.587, 0.114])[..., None] + 127.5
    assert gap(ours, weight * x + (1 - weight) * np.maximum(x, glare) + flakes + np.rot90(flakes, 2)) < 0.3


@pytest.mark.parametrize("severity", [1, 5])
def test_fog_is_the_packages_given_the_same_draws(photo, severity, monkeypatch):
    x, ours, _, draws = setting(photo, "fog", 224, severity)
    noise = (draws.bits(256 * 256)[0].numpy() - 32767.5) / 32768
    queue = iter([part for k in range(8) for part in noise[4**k : 4 ** (k + 1)].reshape(3, 2**k, 2**k)])
    monkeypatch.setattr(np.random, "uniform", lambda low, high, shape: high * next(queue))
    assert gap(ours, peer.corrupt(x, severity, "fog")) < 0.05


@pytest.mark.parametrize("severity", SEVERITIES)
def test_spatter_is_the_packages_given_the_same_draws(photo, severity, monkeypatch):
    x, ours, _, draws = setting(photo, "spatter", 224, severity)
    field = draws.field(224, 224)[0].double().numpy() / FIELD_STD
    monkeypatch.setattr(np.random, "normal", lambda size, loc, scale: loc + scale * field)
    theirs = peer.corrupt(x, severity, "spatter")
    # A pixel on the threshold may fall either way, and with it the rim of its drop.
    assert gap(ours, theirs) < 0.1 * gap(x, theirs)


def test_edges_and_distances_are_opencvs(photos):
    levels = photos[:, 1].permute(1, 2, 0).contiguous()
    edges = _water.edges(levels.short())
    distances = _water.distances(edges) / 640
    for i, image in enumerate(photos[:, 1].numpy()):
        canny = cv2.Canny(image, 50, 150)
        assert np.array_equal(edges[..., i] * 255, canny)
        assert np.allclose(distances[..., i], cv2.distanceTransform(255 - canny, cv2.DIST_L2, 5).clip(0, 20), atol=0.01)


@pytest.mark.parametrize(("side", "severity"), [*CASES, (224, 2), (224, 4), (32, 1)])
def test_elastic_is_the_original_with_its_affine_step(photo, side, severity):
    x, ours, (alpha, sigma, jitter, _), draws = setting(photo, "elastic_transform", side, severity)
    old = side // 2 + side // 3 * np.float32([[1, 1], [1, -1], [-1, -1]])
    new = old + np.float32((2 * draws.parameters(6).reshape(3, 2) - 1) * jitter)
    x = cv2.warpAffine(np.float32(x), cv2.getAffineTransform(old, new), (side, side), borderMode=cv2.BORDER_REFLECT_101)
    if alpha:
        fields = (draws.bits(2, side, side)[0].numpy() + 0.5) / 2**15 - 1
        dx, dy = (alpha * ndimage.gaussian_filter(field, sigma, mode="reflect", truncate=3) for field in fields)
        places = np.mgrid[:side, :side] + [dy, dx]
        x = np.stack([ndimage.map_coordinates(x[..., c], places, order=1, mode="reflect") for c in range(3)], -1)
    assert gap(ours, x) < 0.5


@pytest.mark.parametrize(
    ("scale", "published"),
    [(1.0, [0.76, 0.56, 0.46, 0.37]), (0.3, [0.56, 0.44, 0.35, 0.28]), (0.2, [0.36, 0.26, 0.20, 0.12])],
)
def test_frost_has_the_photographs_grain(scale, published):
    side = {1.0: 224, 0.3: 64, 0.2: 32}[scale]
    crops = _frost.texture(scale, torch.device("cpu")).unfold(0, side, side // 2).unfold(1, side, side // 2)
    crops = crops - crops.mean((2, 3), keepdim=True)
    lags = [((crops[..., lag:] * crops[..., :-lag]).mean() / crops.square().mean()).item() for lag in (1, 2, 4, 8)]
    assert lags == pytest.approx(published, abs=0.1)


def test_frost_has_the_photographs_colours():
    ice = corrupt(torch.zeros(1500, 3, 32, 32), "frost", 5, seed=0) * 255 / 0.45
    assert ice.mean((0, 2, 3)).tolist() == pytest.approx([146, 167, 179], abs=4)
    assert ice.std((0, 2, 3)).tolist() == pytest.approx([57, 43, 42], abs=4)
    assert 20 < ice.std((2, 3)).mean() < 26
