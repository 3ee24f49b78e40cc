"""SimCLR's views beside lightly's transform: views a second of CPU time, on one thread, with normalisation."""

import os
import time

os.environ["OMP_NUM_THREADS"] = "1"

import torch
from lightly.transforms import SimCLRTransform
from PIL import Image
from protocols import data_path

from twoviews.images import augment, preset_views, read_images
from twoviews.images.views import IMAGENET_MEAN, IMAGENET_STD


def compare(source, size, count):
    batch = read_images(source, size=size, limit=count).batch(slice(None))
    pictures = [Image.fromarray(image.permute(1, 2, 0).numpy()) for image in batch]
    transform, generator = SimCLRTransform(input_size=size), torch.Generator().manual_seed(0)
    ours, peer = [], []
    for _ in range(7):
        start = time.process_time()
        for view in preset_views("simclr", size):
            augment(batch, view, generator, mean=IMAGENET_MEAN, std=IMAGENET_STD)
        middle = time.process_time()
        for picture in pictures:
            transform(picture)
        ours.append(2 * count / (middle - start))
        peer.append(2 * count / (time.process_time() - middle))
    print(f"{size} px: ours {max(ours):,.0f} views/s, lightly {max(peer):,.0f}, ratio {max(ours) / max(peer):.1f} ×")


if __name__ == "__main__":
    torch.set_num_threads(1)
    data = data_path()
    compare(data / "cifar-10-batches-bin", 32, 512)
    compare(data / "flower_photos", 224, 64)
