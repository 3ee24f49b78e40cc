"""The manual's examples run as typed, its site builds without a warning, and it stays short and complete."""

import importlib
import inspect
import json
import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import twoviews
from twoviews.studies.demo_files import write_examples

ROOT = Path(__file__).parent.parent
README, INDEX, BENCHMARKS = ROOT / "README.md", ROOT / "docs/api.md", ROOT / "docs/benchmarks.md"
PAGES = [README, ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
TEXT = {page: page.read_text("utf-8") for page in PAGES}
MOST_WORDS = 15_000


def blocks(page, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", TEXT[page], re.MULTILINE | re.DOTALL)


def commands(code):
    lines = [line.removeprefix("$ ") for line in code.replace("\\\n", " ").splitlines()]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("twoviews ")]


def pages_with(languages):
    pages = [page for page in PAGES if blocks(page, languages)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The demo's folder, and the files that the manual calls the reader's own."""
    import anndata

    folder, rng = tmp_path_factory.mktemp("manual"), np.random.default_rng(0)
    write_examples(folder / "demo")
    kind, batch = np.arange(450) % 3, np.arange(450) // 150
    rates = np.exp(rng.normal(size=(3, 80))[kind] + 0.4 * rng.normal(size=(3, 80))[batch])
    obs = pd.DataFrame({"batch": np.array([*"abc"])[batch], "cell_type": np.array([*"BTM"])[kind]})
    cells = anndata.AnnData(rng.poisson(3 * rates).astype(np.float32), obs=obs.rename(index=str))
    cells[batch < 2].copy().write_h5ad(folder / "cells.h5ad")
    cells[batch == 2].copy().write_h5ad(folder / "new_cells.h5ad")
    wheat, assay = twoviews.simulate.spectra(30), twoviews.simulate.assay(2)
    for name, instrument, step in [("bench", "A", 1), ("handheld", "B", 2)]:
        spectra = wheat[wheat["instrument"] == instrument].set_index("sample").loc[:, "1100"::step]
        spectra.to_csv(folder / f"{name}.csv", index_label="")
    wheat[["sample", "protein"]][::2].to_csv(folder / "references.csv", index=False)
    peaks = assay.rename(columns={"kind": "type", "order": "time", "sample": "name"})
    peaks[["batch", "type", "time", "name", *assay.columns[5:25]]].T.to_excel(folder / "peaks.xlsx", header=False)
    (folder / "study.toml").write_text(blocks(ROOT / "docs/sweeps.md", "toml")[0][1])
    return folder


@pytest.fixture
def run_blocks(request, cli, tmp_path, monkeypatch):
    """Runs a page's blocks of code in order, among the files that they name."""

    def run(name, examples):
        if name == BENCHMARKS.name:
            (tmp_path / "lab").symlink_to(request.getfixturevalue("data") / "lab")
        else:
            shutil.copytree(request.getfixturevalue("files"), tmp_path, dirs_exist_ok=True)
        monkeypatch.chdir(tmp_path)
        names = {"__name__": "example"}
        for language, code in examples:
            if language == "python":
                exec(compile(code, name, "exec"), names)
                continue
            for arguments in commands(code):
                result = cli(*arguments)
                assert result.status == 0, f"{arguments}\n{result.err}"

    return run


@pages_with("python|sh")
def test_examples_run(page, run_blocks):
    run_blocks(page.name, blocks(page, "python|sh"))


def released_examples():
    """The latest release's pages, each up to its last example that today's page lacks. The others are run above."""
    today = {page.name: blocks(page, "python|sh") for page in PAGES}
    for name, examples in json.loads((ROOT / "tests/formats/manual.json").read_text("utf-8")).items():
        while examples and tuple(examples[-1]) in today.get(name, ()):
            examples.pop()
        if examples:
            yield pytest.param(name, examples, id=name)


@pytest.mark.parametrize(("name", "examples"), list(released_examples()))
def test_the_released_manuals_examples_still_run(name, examples, run_blocks, monkeypatch):
    monkeypatch.setattr("twoviews.report.page.data_address", lambda figure: "")  # drawing is slow
    run_blocks(name, examples)


def test_every_flag_that_is_named_exists():
    """This covers the prose, and the `console` blocks, which are too slow to run or need a download."""
    import typer.main

    from twoviews.cli import app

    taken = [each for command in typer.main.get_command(app).commands.values() for each in command.params]
    ours = {"--help", *(flag for each in taken for flag in [*each.opts, *each.secondary_opts])}
    of_others = {"--nproc-per-node", "--no-python", "--unseen"}  # torchrun, and the benchmarks
    named = {flag for page in PAGES if page != BENCHMARKS for flag in re.findall(r"--[a-z][a-z-]*", TEXT[page])}
    assert named - ours - of_others == set()
    known = typer.main.get_command(app).commands
    for name, *words in (line for page in PAGES for _, code in blocks(page, "console") for line in commands(code)):
        own = {flag for each in known[name].params for flag in [*each.opts, *each.secondary_opts]}
        assert {word for word in words if word.startswith("--")} <= own, name


def test_the_site_builds_without_a_warning(tmp_path):
    """A dead link or anchor is a warning, and so is a page that the navigation lacks."""
    pytest.importorskip("mkdocs", reason="needs the docs extra")
    from mkdocs.commands.build import build
    from mkdocs.config import load_config

    build(load_config(str(ROOT / "mkdocs.yml"), strict=True, site_dir=str(tmp_path)))
    assert "--replicates-pattern REGEX" in (tmp_path / "options.html").read_text("utf-8")
    assert "JointEmbedding.partial_fit" in (tmp_path / "api/estimators.html").read_text("utf-8")
    assert "Join a sample sheet" in (tmp_path / "files.html").read_text("utf-8")


def test_the_index_has_every_exported_and_every_released_name():
    listed = {id(pkgutil.resolve_name(name)) for name in re.findall(r"^- `([\w.]+)`$", TEXT[INDEX], re.MULTILINE)}
    released = json.loads((ROOT / "tests/formats/interface.json").read_text())["arguments"]
    wanted = {place for place in released if "." not in place.partition(":")[2]}
    source = Path(twoviews.__file__).parent
    for path in source.rglob("*.py"):
        if "\n__all__ = " in path.read_text("utf-8"):
            module = ".".join(path.relative_to(source.parent).with_suffix("").parts).removesuffix(".__init__")
            wanted |= {f"{module}:{name}" for name in importlib.import_module(module).__all__}
    values = {place: pkgutil.resolve_name(place.replace(":", ".")) for place in wanted}
    assert sorted(place for place, it in values.items() if id(it) not in listed and not inspect.ismodule(it)) == []


def test_the_code_tests_and_experiments_that_the_papers_page_names_exist(cli):
    page = " ".join(TEXT[ROOT / "docs/papers.md"].split())
    code, tests, experiments = (re.findall(rf"`{start}([\w.]+)`", page) for start in (r"tv\.", "test_", "reproduce "))
    assert code and tests and experiments
    for name in code:
        pkgutil.resolve_name(f"twoviews.{name}")
    suite = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    assert [name for name in tests if f"\ndef test_{name}(" not in suite] == []
    offered = cli("reproduce", "--help").out
    assert [name for name in experiments if name not in offered] == []


def test_the_manual_is_short():
    assert sum(len(TEXT[page].split()) for page in PAGES if page != INDEX) <= MOST_WORDS


def test_links_lead_somewhere_in_the_repository_too():
    links = [(page, target) for page in PAGES for target in re.findall(r"\]\((?!https?:)([^)#]+)", TEXT[page])]
    assert [(page.name, target) for page, target in links if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in TEXT[README]] == []


def test_every_figure_is_shown():
    everything = "".join(TEXT.values())
    assert [path.name for path in ROOT.glob("docs/figures/*") if f"figures/{path.name})" not in everything] == []
