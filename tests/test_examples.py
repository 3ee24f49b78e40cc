"""Every public class and function ends its docstring in an example, which runs as a reader would paste it.

So an example makes its own imports and its own data. It starts in an empty folder, and must not warn of its data.
"""

import ast
import doctest
import importlib
import inspect
import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import twoviews as tv

ROOT = Path(tv.__file__).parent
SOURCES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path.read_text("utf-8")
    for path in sorted(ROOT.rglob("*.py"))
}
EXAMPLES = {
    f"{module}:{getattr(node, 'name', '')}": text
    for module, source in SOURCES.items()
    if ">>> " in source
    for node in ast.walk(ast.parse(source))
    if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
    and ">>> " in (text := ast.get_docstring(node) or "")
}
EXTRAS = {
    "anndata": "anndata",
    "torch": r"torch|twoviews\.(advice|deep|images|jobs\.corrupt|studies)|tv\.(advise|corrupt|sweep|train)",
}


@pytest.mark.filterwarnings("error::twoviews.DataWarning")
@pytest.mark.parametrize("place", EXAMPLES)
def test_the_example_gives_what_it_shows(place, tmp_path, monkeypatch):
    for package, sign in EXTRAS.items():
        if re.search(sign, EXAMPLES[place]):
            pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")  # pandas fits a frame to the terminal
    plt.switch_backend("Agg")
    example = doctest.DocTestParser().get_doctest(EXAMPLES[place], {"__name__": "example"}, place, None, None)
    differences = []
    result = doctest.DocTestRunner(verbose=False).run(example, out=differences.append)
    plt.close("all")
    assert result.attempted and not result.failed, "".join(differences)


def public_places():
    yield from (f"twoviews:{name}" for name in dir(tv))
    for module in (module for module, source in SOURCES.items() if "\n__all__ = " in source):
        yield from (f"{module}:{name}" for name in importlib.import_module(module).__all__)
    released = json.loads((Path(__file__).parent / "formats/interface.json").read_text())["arguments"]
    yield from (place for place in released if "." not in place.partition(":")[2])  # a method's is its class's
    index = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
    yield from map(":".join, re.findall(r"^- `(twoviews[\w.]*)\.(\w+)`$", index, re.MULTILINE))


def test_every_public_name_says_what_it_does_and_ends_in_an_example_with_a_result():
    pytest.importorskip("torch")
    lacking = set()
    for place in public_places():
        module, _, name = place.partition(":")
        value = getattr(importlib.__import__(module, fromlist=[name]), name)
        if inspect.isclass(value) or inspect.isfunction(value):
            parts = doctest.DocTestParser().parse(inspect.cleandoc(value.__doc__ or ""))
            shown = any(part.want for part in parts if isinstance(part, doctest.Example))
            if not (parts[0].strip() and shown and not parts[-1].strip()):
                lacking.add(place)
    assert sorted(lacking) == []
