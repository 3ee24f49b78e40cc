"""Imports point down, also those inside functions, and no modules import each other."""

import ast
import graphlib
from pathlib import Path

import twoviews

ROOT = Path(twoviews.__file__).parent
LAYERS = [
    "cli",
    "app",
    "studies",
    "cells runs",  # these only offer names
    "jobs",
    "report",
    "advice",
    "deep",
    "images",
    "comparison",
    "diagnosis correction calibration integration screens",
    "dataset",
    "theory evaluate tables simulate",
    "linear",
    "design",
    "core",
]
DEPTH = {package: depth for depth, layer in enumerate(LAYERS) for package in layer.split()}
FILES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imported(module):
    """The package's own modules that this one imports anywhere."""
    found = set()
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            found |= {name if name in FILES else node.module for name in names}
    return found & FILES.keys()


IMPORTS = {module: imported(module) for module in FILES if module != "twoviews"}


def depth(module):
    return DEPTH[module.split(".")[1]] if "." in module else -1


def test_imports_point_down():
    assert [(a, b) for a, others in IMPORTS.items() for b in others if depth(b) < depth(a)] == []


def test_there_is_no_cycle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) >= len(IMPORTS)


def test_nothing_is_imported_by_a_computed_name():
    """But for the extras, the names offered to users, and packages that find their own modules."""
    users = {module for module, path in FILES.items() if "import_module" in path.read_text(encoding="utf-8")}
    allowed = {"", ".core.errors", ".core.names", ".cli", ".deep.methods", ".studies.experiments"}
    assert {module.removeprefix("twoviews") for module in users} <= allowed


def test_no_module_takes_a_name_through_a_shim():
    """A shim may point up, so the package itself must not go through one."""
    shims = {module for module, path in FILES.items() if "__getattr__ = offered(" in path.read_text(encoding="utf-8")}
    through = []
    for module in IMPORTS:
        for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module in shims:
                call = next(
                    each
                    for each in ast.walk(ast.parse(FILES[node.module].read_text(encoding="utf-8")))
                    if isinstance(each, ast.Call) and getattr(each.func, "id", "") == "offered"
                )
                through += [(module, a.name) for a in node.names if a.name in {k.arg for k in call.keywords}]
    assert through == []
