import os
from pathlib import Path
from types import SimpleNamespace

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
