import subprocess
import sys

import twoviews as tv


def imported_by(code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules, file=sys.stderr)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr.split()
    )


def test_help_imports_nothing_heavy():
    modules = imported_by("from twoviews.cli import main; main(['--help'])")
    assert "typer" in modules
    assert not modules & {"sklearn", "matplotlib", "torch", "pandas"}


def test_every_public_name_imports_without_an_extra():
    modules = imported_by("from twoviews import *")
    assert "sklearn" in modules
    assert not modules & {"torch", "dask", "anndata"}
    assert set(tv.__all__) <= set(dir(tv))
