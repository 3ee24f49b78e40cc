"""An encoder that is used as it is, without training."""

from pathlib import Path
from typing import Any

import torch

from twoviews.core.names import offered
from twoviews.deep.encoder import Encoder
from twoviews.deep.networks.backbones import Backbone
from twoviews.deep.noise import Corrupted, seed_of
from twoviews.deep.training.presets import enlarged
from twoviews.deep.weights import new_encoder
from twoviews.images import ImageSet, read_images
from twoviews.images.readers import ImageSource
from twoviews.images.views import height_and_width

__getattr__ = offered(__name__, fit_frozen="jobs.frozen")


def frozen_encoder(
    source: ImageSource, backbone: str, size: Any, pretrained: bool, init: Path | None, limit: int | None, seed: int
) -> tuple[ImageSet, Encoder]:
    """The backbone is shown `size`: by default the images' own, within 64 to 224, or what the run `init` was shown."""
    images = read_images(source, split="train", max_side=max(height_and_width(size or 224)), limit=limit)
    shown = height_and_width(size) if size else None
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed_of(seed, "weights"))
        spec = Backbone(backbone, images.shape[0], shown or enlarged(backbone, images.shape[1:]))
        return images, new_encoder(spec, Corrupted(images, None), shown, pretrained, init)
