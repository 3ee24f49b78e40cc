"""Rows that may be sparse. This imports no scikit-learn, so that reading a table need not."""

from typing import Any

import numpy as np
from scipy import sparse


def dense(rows: Any) -> np.ndarray:
    return rows.toarray() if sparse.issparse(rows) else np.asarray(rows)
