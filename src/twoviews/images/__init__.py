"""Images: readers, the 19 common corruptions, and augmentation a batch at a time. Needs the `deep` extra."""

# ruff: noqa: E402
from typing import TYPE_CHECKING, Any

from twoviews.core.errors import require

for _module in ("torch", "PIL", "tifffile", "imagecodecs"):
    require(_module, "deep")

from twoviews.images.corruptions import BENCHMARK_CORRUPTIONS, CORRUPTIONS, Corruption, corrupt
from twoviews.images.readers import ImageSet, read_images
from twoviews.images.sheet import contact_sheet
from twoviews.images.views import View, augment, normalize, preset_views

if TYPE_CHECKING:
    from twoviews.images.transforms import Corrupt, CorruptedDataset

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


def __getattr__(name: str) -> Any:
    """The two names that need torchvision, whose import takes seconds."""
    if name in ("Corrupt", "CorruptedDataset"):
        return getattr(require(f"{__name__}.transforms", "deep"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
