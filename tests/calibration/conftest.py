import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def spectra():
    """Makes mixtures of three bands, of which `protein` is the first. Instrument b is shifted, and has a baseline."""

    def make(items, instrument="a", step=5.0, seed=0):
        nm, items = np.arange(1000, 1400.1, step), np.asarray(items)
        amounts = np.array([np.random.default_rng(item).uniform(1, 3, 3) for item in items])
        other = instrument != "a"
        bands = np.exp(-(((nm + 6 * other - np.array([[1130], [1190], [1290]])) / 45) ** 2))
        noise = np.random.default_rng([seed, other]).normal(size=(len(items), len(nm)))
        X = amounts @ bands + 0.5 + other * 0.4 * np.sin(nm / 60) + 0.005 * noise
        about = pd.DataFrame({"id": [f"s{item}" for item in items], "instrument": instrument})
        measured = [
            10 * amount + np.random.default_rng([item, 2]).normal(0, 0.2)
            for item, amount in zip(items, amounts[:, 0], strict=True)
        ]
        return about.assign(protein=measured).join(pd.DataFrame(X, columns=[f"{each:g}" for each in nm]))

    return make


@pytest.fixture(scope="session")
def transfer(spectra):
    """50 samples on instrument a, and 12 of them on b."""
    return pd.concat([spectra(range(50)), spectra(range(12), "b")], ignore_index=True)
