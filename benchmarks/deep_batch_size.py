"""The spectral loss beside SimCLR and BYOL at a small and a large batch: CIFAR-10, 100,000 views each.

The probe is fitted on 10,000 training images.

    python benchmarks/deep_batch_size.py FOLDER [METHOD ...]

The spectral loss and SimCLR are within a point at batches of 32 and of 512.
"""

import sys

from _deep import scored

print(f"{'method':10}{'batch':>6}{'linear':>8}{'kNN':>7}")
for method in sys.argv[2:] or ("spectral", "simclr", "byol"):
    for batch_size in (32, 512):
        scores = scored(sys.argv[1], 100_000, limit=10_000, method=method, batch_size=batch_size)
        print(f"{method:10}{batch_size:6}{scores['linear']:8.1f}{scores['knn']:7.1f}", flush=True)
scores = scored(sys.argv[1], 0, limit=10_000)
print(f"{'untrained':16}{scores['linear']:8.1f}{scores['knn']:7.1f}")
