import numpy as np
import pytest
from PIL import Image


def stripes(kind, rng, shape=(16, 16)):
    """Noisy stripes of random colour and phase: across for kind 0, down for kind 1."""
    wave = np.sin(np.indices(shape)[kind] * 1.3 + rng.uniform(0, 6))[..., None]
    return (128 + wave * rng.uniform(30, 90, 3) + rng.normal(0, 8, (*shape, 3))).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Two classes, with 24 training and 16 test images each."""
    root, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for split, count in [("train", 24), ("test", 16)]:
        for kind, name in enumerate(["across", "down"]):
            (root / split / name).mkdir(parents=True)
            for number in range(count):
                Image.fromarray(stripes(kind, rng)).save(root / split / name / f"{split}-{name}-{number}.png")
    return root


@pytest.fixture(scope="session")
def run(photos, tmp_path_factory):
    from twoviews.deep import train

    out = tmp_path_factory.mktemp("run")
    train(photos, out, steps=6, batch_size=16, corruption="gaussian_noise:2", precision="float32")
    return out


@pytest.fixture
def trainer(photos):
    """Makes a trainer on the CPU from settings."""
    import torch

    from twoviews.deep.training.presets import resolve
    from twoviews.deep.training.session import prepare

    def make(images=photos, **settings):
        return prepare(images, resolve({"precision": "float32"} | settings)[0], torch.device("cpu"))[0]

    return make
