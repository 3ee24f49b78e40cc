"""How each job is scored: the data, the splits, the planted effects, the scores and the simple peers.

One module holds one protocol, and scores any method through a plain function. The scripts beside this package run them.
The data are in the folder that TWOVIEWS_DATA names, which `fetch_data.py` fills.
"""

import os
from pathlib import Path


def data_path(name):
    """The path of a dataset, such as "lab/amide.csv.gz"."""
    if not os.environ.get("TWOVIEWS_DATA"):
        raise SystemExit("Set TWOVIEWS_DATA to a folder, and fill it with: python benchmarks/fetch_data.py")
    return Path(os.environ["TWOVIEWS_DATA"], name)
