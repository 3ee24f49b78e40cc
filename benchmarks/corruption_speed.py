"""The 19 corruptions beside imagecorruptions-imaug: CPU time an image, on one thread, averaged over the severities.

python benchmarks/corruption_speed.py [--sizes 32 224] [--resolution 224] [NAME ...]
"""

import argparse
import os
import statistics
import time
from functools import partial

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import cv2
import imagecorruptions
import torch
from protocols import data_path

from twoviews.images import CORRUPTIONS, corrupt, read_images


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def one_by_one(images, name, severity):
    return [imagecorruptions.corrupt(image, severity, name) for image in images]


def compare(size, names, resolution):
    count, peer_count = (200, 16) if size < 100 else (32, 3)
    photos = data_path("flower_photos")
    batch = read_images(photos, size=size, limit=count).batch(slice(None))
    arrays = batch[:peer_count].permute(0, 2, 3, 1).contiguous().numpy()
    print(f"\n{size} px, batches of {count}   ours (µs)  peer (µs)   ratio  worst severity")
    ratios = []
    for name in names:
        ours, peer = [], []
        for severity in range(1, 6):
            mine = partial(corrupt, batch, name, severity, seed=0, resolution=resolution)
            # The best of interleaved repeats, which also leaves out each side's first compilation and tables.
            pairs = [(seconds(mine), seconds(partial(one_by_one, arrays, name, severity))) for _ in range(3)]
            ours.append(min(pair[0] for pair in pairs) / count * 1e6)
            peer.append(min(pair[1] for pair in pairs) / peer_count * 1e6)
        ratios.append(sum(peer) / sum(ours))
        worst = min(theirs / own for own, theirs in zip(ours, peer, strict=True))
        print(f"{name:24}{sum(ours) / 5:10.1f}{sum(peer) / 5:11.1f}{ratios[-1]:8.1f}{worst:8.1f}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f} ×, lowest {min(ratios):.2f} ×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=CORRUPTIONS)
    parser.add_argument("--sizes", nargs="+", type=int, default=[32, 224])
    parser.add_argument("--resolution", type=int, help="224 gives both sides the same strengths at every size")
    options = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    for side in options.sizes:
        compare(side, options.names, options.resolution)
