import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_sample_images


@pytest.fixture(scope="session")
def photos():
    """Two real photographs, 2 × 3 × 224 × 224."""
    arrays = [np.array(Image.fromarray(image).resize((224, 224))) for image in load_sample_images().images]
    return torch.tensor(np.stack(arrays)).permute(0, 3, 1, 2).contiguous()


@pytest.fixture(scope="session")
def small(photos):
    """Twelve patches of them, of an awkward size: 12 × 3 × 29 × 37."""
    return photos.unfold(2, 29, 90).unfold(3, 37, 120).permute(0, 2, 3, 1, 4, 5).flatten(0, 2).contiguous()
