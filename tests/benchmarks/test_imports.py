"""The benchmarks take too long to run here, but what they import from twoviews must exist."""

import ast
import pkgutil
from pathlib import Path

import pytest

pytest.importorskip("torch")


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[2] / "benchmarks").rglob("*.py")), ids=lambda p: p.stem)
def test_a_benchmark_imports_what_exists(path):
    missing = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("twoviews"):
            for alias in node.names:
                try:
                    pkgutil.resolve_name(f"{node.module}.{alias.name}")
                except (ImportError, AttributeError):
                    missing.append(f"{node.module}.{alias.name}")
    assert not missing
