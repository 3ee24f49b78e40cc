"""The corruptions beside imagecorruptions-imaug, on the 200 flower photographs at 224 px, at severities 1 to 5.

    python benchmarks/corruption_fidelity.py [NAME ...]

Deterministic ones: the mean absolute difference, in grey levels. Random ones: the ratio of our mean squared change
to the package's. The package's elastic transform is another algorithm, so the tests check ours against OpenCV.

They match within 0.1 grey levels, or 2% in strength if random, except for frost and the elastic transform.
"""

import sys
import warnings
from unittest import mock

import imagecorruptions
import numpy as np
from protocols import data_path

from twoviews.images import CORRUPTIONS, corrupt, read_images

DETERMINISTIC = "defocus_blur zoom_blur gaussian_blur brightness contrast saturate pixelate jpeg_compression".split()  # noqa: SIM905
# A few draws decide the whole image in these, so 200 images alone would leave a sampling error of several per cent.
REPEATS = {"fog": 10, "frost": 12, "spatter": 4}


def five_photographs(*bounds, draw=np.random.randint):
    """The package picks among six photographs of frost, and the original among the first five."""
    return draw(5) if bounds == (6,) else draw(*bounds)


def theirs(images, name, severity):
    with mock.patch("numpy.random.randint", five_photographs if name == "frost" else np.random.randint):
        return np.stack([imagecorruptions.corrupt(image, severity, name) for image in images])


def change(corrupted, images):
    return np.array([np.mean(np.square(a.astype(np.float32) - b)) for a, b in zip(corrupted, images, strict=True)])


def compare(images, name, severity):
    if name in DETERMINISTIC:
        return f"{np.abs(corrupt(images, name, severity).astype(np.int16) - theirs(images, name, severity)).mean():.3f}"
    seeds = range(severity * 100, severity * 100 + REPEATS.get(name, 1))
    ours = np.concatenate([change(corrupt(images, name, severity, seed=seed), images) for seed in seeds])
    peer = np.concatenate([change(theirs(images, name, severity), images) for _ in seeds])
    return f"{ours.mean() / peer.mean():.3f} ± {(ours - peer).std() / len(ours) ** 0.5 / peer.mean():.3f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", RuntimeWarning)  # the package divides by zero when no drop of water falls
    np.random.seed(0)
    photos = read_images(data_path("flower_photos"), size=224, crop=True)
    pixels = photos.batch(slice(None)).permute(0, 2, 3, 1).contiguous().numpy()
    for corruption in sys.argv[1:] or [name for name in CORRUPTIONS if name != "elastic_transform"]:
        kind = "levels" if corruption in DETERMINISTIC else "ratio"
        figures = (f"{compare(pixels, corruption, level):15}" for level in range(1, 6))
        print(f"{corruption:18}{kind:8}", *figures, flush=True)
