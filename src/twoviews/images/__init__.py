"""Images: readers, the 19 common corruptions, and augmentation a batch at a time. Needs the `deep` extra."""

# ruff: noqa: E402
from twoviews.errors import require

for _module in ("torch", "torchvision", "PIL", "tifffile", "imagecodecs"):
    require(_module, "deep")

from twoviews.images.corruptions import BENCHMARK_CORRUPTIONS, CORRUPTIONS, Corruption, corrupt
from twoviews.images.readers import ImageSet, read_images
from twoviews.images.sheet import contact_sheet
from twoviews.images.transforms import Corrupt, CorruptedDataset
from twoviews.images.views import View, augment, normalize, preset_views

__all__ = [
    "BENCHMARK_CORRUPTIONS",
    "CORRUPTIONS",
    "Corrupt",
    "CorruptedDataset",
    "Corruption",
    "ImageSet",
    "View",
    "augment",
    "contact_sheet",
    "corrupt",
    "normalize",
    "preset_views",
    "read_images",
]
