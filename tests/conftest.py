import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("TWOVIEWS_DATA"):
        pytest.skip("TWOVIEWS_DATA does not name a folder of real datasets")
    return Path(os.environ["TWOVIEWS_DATA"]).resolve()


@pytest.fixture
def cli(capsys):
    """Run the command line in this process."""
    from twoviews.cli import main

    def run(*arguments):
        capsys.readouterr()
        status = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def paired():
    """Makes shuffled replicates of items with 3 signal directions, under 4 stronger ones of nuisance."""

    def make(items=150, d=12, each=2, seed=0):
        rng = np.random.default_rng(seed)
        item = rng.permutation(np.repeat(np.arange(items), each))
        signal = (rng.normal(size=(items, 3)) * [2, 1.5, 1])[item]
        basis = np.linalg.qr(rng.normal(size=(d, 7)))[0].T
        latent = np.hstack([signal, rng.normal(size=(len(item), 4)) * [9, 8, 7, 6]])
        return latent @ basis + 0.1 * rng.normal(size=(len(item), d)) + 1, item, signal

    return make
