import numpy as np
import pandas as pd
import pytest


def simulate(sheet, features=600, *, seed=0, drift=0.0, batch=0.0, subject=0.0, noise=0.3, tails=None):
    """The sheet with logarithms in which no group differs. Each size is a standard deviation, beside a sample's 1.

    Rows that share a "sample" are replicates, and those whose "kind" is "qc" hold one pool. Each batch drifts along a
    smooth curve of its own, which is not the model's random walk. `tails` gives Student's t in place of the normal.
    """
    rng, n = np.random.default_rng(seed), len(sheet)

    def draws(rows):
        return rng.standard_t(tails, (rows, features)) if tails else rng.normal(size=(rows, features))

    def shared_by(column):
        level = pd.factorize(sheet[column])[0] if column in sheet else np.arange(n)
        return draws(level.max() + 1)[level]

    is_sample = np.asarray(sheet.get("kind", "sample") != "qc").reshape(-1, 1)
    X = is_sample * (shared_by("sample") + subject * shared_by("subject")) + noise * draws(n)
    for rows in sheet.groupby(sheet.get("batch", np.zeros(n))).indices.values():
        time = np.linspace(0, 1, len(rows))
        curves = np.column_stack([2 * time - 1, np.exp(-5 * time), np.sin(7 * time) / 2])
        X[rows] += batch * rng.normal(size=features) + drift * curves @ rng.normal(size=(3, features))
    X = 20 + X * np.sqrt(0.1 * 6 / rng.chisquare(6, features))
    return pd.concat([sheet.reset_index(drop=True), pd.DataFrame(X).add_prefix("m")], axis=1)


def run_of(samples, batches=1, qc_every=None):
    """The samples in this order and in equal batches, with a QC at the start of each and after every few."""
    parts = []
    for number, rows in enumerate(np.array_split(np.arange(len(samples)), batches)):
        part = samples.iloc[rows].assign(kind="sample").reset_index(drop=True)
        if qc_every:
            qcs = pd.DataFrame({"kind": "qc"}, np.arange(0, len(part) + 1, qc_every) - 0.5)
            part = pd.concat([part, qcs]).sort_index()
        parts.append(part.assign(batch=f"b{number}"))
    sheet = pd.concat(parts, ignore_index=True)
    return sheet.assign(order=np.arange(len(sheet)) + 1)


@pytest.fixture(name="simulate", scope="session")
def simulate_fixture():
    return simulate


@pytest.fixture(name="run_of", scope="session")
def run_of_fixture():
    return run_of
