"""Every method beside its untrained backbone: CIFAR-10 test accuracy after so many views of the fast preset.

The score is a linear classifier's, on the last layer. The autoencoder has only had a shorter run with fewer labels,
in which it goes from 42.9 to 47.1.
"""

import argparse

from _deep import scored

from twoviews.deep.methods import NAMES

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", help="where the runs are kept")
parser.add_argument("methods", nargs="*", default=NAMES)
parser.add_argument("--views", type=int, default=600_000)
parser.add_argument("--limit", type=int, help="fit the probe on only so many images")
chosen = parser.parse_args()

print(f"{'method':12}{'linear':>8}{'untrained':>11}{'gain':>7}{'kNN':>7}{'untrained':>11}")
for method in chosen.methods:
    after = scored(chosen.folder, chosen.views, chosen.limit, method=method)
    before = scored(chosen.folder, 0, chosen.limit, method="mae" if method == "mae" else "simclr")
    print(
        f"{method:12}{after['linear']:8.1f}{before['linear']:11.1f}{after['linear'] - before['linear']:+7.1f}"
        f"{after['knn']:7.1f}{before['knn']:11.1f}",
        flush=True,
    )
