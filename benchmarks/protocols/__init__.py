"""How each job is scored: the data, the splits, the planted effects, the scores and the simple peers.

One module holds one protocol, and scores any method through a plain function. The scripts beside this package run them.
The data are in the folder that TWOVIEWS_DATA names, or else in `benchmarks/data`. `fetch_data.py` fills it.
"""

import os
from pathlib import Path


def data_path(name=""):
    """The path of a dataset, such as "lab/amide.csv.gz". Without a name, that of their folder."""
    return Path(os.environ.get("TWOVIEWS_DATA") or Path(__file__).parents[1] / "data", name)
