"""Every method beside its untrained backbone: CIFAR-10 test accuracy after 600,000 views of the fast preset.

python benchmarks/deep_methods.py FOLDER [METHOD ...]
"""

import sys

from _deep import scored

from twoviews.deep.methods import NAMES

print(f"{'method':12}{'linear':>8}{'untrained':>11}{'gain':>7}{'kNN':>7}{'untrained':>11}")
for method in sys.argv[2:] or NAMES:
    after = scored(sys.argv[1], 600_000, method=method)
    before = scored(sys.argv[1], 0, method="mae" if method == "mae" else "simclr")
    print(
        f"{method:12}{after['linear']:8.1f}{before['linear']:11.1f}{after['linear'] - before['linear']:+7.1f}"
        f"{after['knn']:7.1f}{before['knn']:11.1f}",
        flush=True,
    )
