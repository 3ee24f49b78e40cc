from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from twoviews.design import QC, STUDY, Design


@pytest.fixture(scope="session")
def simulated():
    """Makes logarithms X, the same without batches and drift as `clean`, their design, and a frame of intensities."""

    def make(n=120, d=40, batches=4, qc_every=8, offset=0.5, drift=0.6, shared=0.0, each=1, missing=0.0, seed=0):
        rng = np.random.default_rng(seed)
        order = np.arange(n, dtype=float)
        batch, item = np.arange(n) * batches // n, rng.permutation(n) // each
        qc = order % qc_every == 0 if qc_every else np.zeros(n, bool)
        biology = 0.3 * rng.normal(size=(n, d)) + 0.14 * rng.normal(size=(n, 3)) @ rng.normal(size=(3, d))
        clean = np.linspace(10, 20, d) + biology[item] * ~qc[:, None] + 0.1 * rng.normal(size=(n, d))
        time = (order * batches / n - batch - 0.5)[:, None]
        steps, slopes, waves = rng.normal(size=(3, batches, d))[:, batch]
        X = clean + offset * steps + drift * (slopes * time + waves * np.sin(6 * time) / 4)
        X += shared * rng.normal(size=(n, 1))
        X[rng.random(X.shape) < missing] = np.nan
        design = Design(
            np.where(qc, QC, STUDY), {"plate": batch.astype(str)}, order, item.astype(str) if each > 1 else None
        )
        sheet = {
            "sample": [f"s{row:03}" for row in range(n)],
            "plate": [f"p{b}" for b in batch],
            "at": np.arange(n) + 1,
        }
        sheet |= {
            "kind": np.where(qc, "qc", "sample"),
            "group": np.where(qc, None, np.where(item % 2, "case", "control")),
        }
        frame = pd.DataFrame(sheet).join(pd.DataFrame(2**X).add_prefix("m"))

        def error(Y, rows=~qc):
            """Against the clean values, apart from each feature's level."""
            return np.sqrt(np.nanvar((Y - clean)[rows], axis=0).mean())

        return SimpleNamespace(X=X, clean=clean, design=design, frame=frame, qc=qc, batch=batch, item=item, error=error)

    return make
