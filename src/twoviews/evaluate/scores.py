"""Scores of an embedding that need no labels."""

from typing import Any

import numpy as np
import pandas as pd


def within_share(Z: Any, ids: Any) -> float:
    """The sum of squares within items over the total: 0 if replicates coincide, 1 if items do.

    Rows with no id, or with no other row of their item, are left out. NaN if that leaves none.
    """
    codes = pd.factorize(pd.Series(ids))[0]
    shared = (codes >= 0) & (np.bincount(codes + 1)[codes + 1] > 1)
    if not shared.any():
        return float("nan")
    rows = pd.DataFrame(np.asarray(Z, dtype=float)[shared])
    within = rows - rows.groupby(codes[shared]).transform("mean")
    total = ((rows - rows.mean()) ** 2).to_numpy().sum()
    return float((within**2).to_numpy().sum() / total) if total else 0.0
