"""Images: readers, the 19 common corruptions, and augmentation a batch at a time. Needs the `deep` extra."""

# ruff: noqa: E402
from twoviews.errors import require

for _module in ("torch", "PIL", "tifffile", "imagecodecs"):
    require(_module, "deep")

from twoviews.images.readers import ImageSet, read_images
from twoviews.images.views import View, augment, normalize, preset_views

__all__ = ["ImageSet", "View", "augment", "normalize", "preset_views", "read_images"]
