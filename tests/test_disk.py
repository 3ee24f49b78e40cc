"""No command deletes or changes a file that twoviews did not write, except the one that --out names under --overwrite.

Every command that takes --out is run against every kind of folder. A new command needs one line in COMMANDS.
"""

import functools
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import typer.main
from matplotlib.figure import Figure

import twoviews as tv
from twoviews import simulate
from twoviews.cli import app
from twoviews.core.folder import RunFolder

FORMATS = Path(__file__).parent / "formats"
# {in} is the folder of inputs. The name after --out has an extension if the command writes a single file.
COMMANDS = [
    "calibrate {in}/rows.csv --target a --out calibration",
    "compare {in}/rows.csv --group a --scale log --no-check --out compared",
    "correct {in}/rows.csv --replicates sample --scale raw --out corrected",
    "corrupt {in}/photos --corruption gaussian_noise:1 --out copy",
    "corrupt {in}/photos --corruption gaussian_noise --sheet --out sheet.png",
    "demo --out demo.png",
    "diagnose {in}/photos --method simclr --noise gaussian_noise:1 --steps 2 --backbone small-cnn --out advice",
    "embed {formats}/table-run-1 {formats}/table-run-1/table.csv --out new.csv",
    "evaluate {formats}/calibration-1 {formats}/calibration-1/new.csv --out validation.html",
    "export {formats}/calibration-2/model.safetensors --out coefficients.csv",
    "fit {in}/rows.csv --replicates sample --no-diagnose -k 2 --out table",
    "fit {in}/photos --backbone small-cnn -k 2 --out frozen",
    "predict {formats}/calibration-1 {formats}/calibration-1/new.csv --out predicted.csv",
    "reproduce spectral --draws 1 --out study",
    "sweep {in}/grid.toml --out sweep",
    "train {in}/photos --backbone small-cnn --steps 1 --set views=2 --set readout=false --out deep",
]
FOLDERS = {line.split()[-1]: line for line in COMMANDS if "." not in line.split()[-1]}
FILES = {line.split()[-1]: line for line in COMMANDS if line not in FOLDERS.values()}
MARKS = {"summary.json", "sweep.json", ".twoviews.json"}  # by which a folder is known for a run
BYSTANDERS = ["notes.txt", "my figure.png", "tensorboard/old", "cells/notes.txt", "a/mine.png"]


def test_every_command_that_writes_is_listed():
    commands = typer.main.get_command(app).commands
    writing = {name for name, command in commands.items() if any("--out" in each.opts for each in command.params)}
    assert writing == {line.split()[0] for line in COMMANDS}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    sample = np.arange(48) // 2
    X = np.exp(0.3 * (rng.normal(size=(24, 5))[sample] + 0.2 * rng.normal(size=(48, 5))))
    pd.DataFrame(X, columns=list("abcde")).assign(sample=[f"s{i}" for i in sample]).to_csv(
        folder / "rows.csv", index=False
    )
    (folder / "grid.toml").write_text('data = "photos"\nbackbone = "small-cnn"\nsteps = 1\nviews = 2\nreadout = false')
    (folder / "photos").mkdir()
    for number in range(16):
        pixels = rng.integers(0, 256, (8, 8, 3), dtype=np.uint8)
        pytest.importorskip("PIL.Image").fromarray(pixels).save(folder / f"photos/{number}.png")
    return folder


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    """A folder of each kind that a release wrote, and of those that only this version writes."""
    root = tmp_path_factory.mktemp("earlier")
    shutil.unpack_archive(FORMATS / "image-runs-2.zip", root)
    for name in ("table-run-1", "advice-1", "study-1", "sweep-1"):
        shutil.copytree(FORMATS / name, root / name, ignore=shutil.ignore_patterns("table.csv", "cell", "*.toml"))
    with RunFolder(root / "killed", "deep") as folder:
        folder.record("metrics.csv")
        plant(folder.path, ["metrics.csv"])
    shutil.copytree(root / "sweep-1", root / "killed-sweep", ignore=shutil.ignore_patterns("summary.json"))
    with RunFolder(root / "images", "copy") as folder:
        plant(folder.new, ["a/0.png"])
        folder.finish({"format_version": 1, "kind": "copy"})
    return sorted(path for path in root.iterdir() if path.is_dir())


@pytest.fixture
def hurried(monkeypatch, tmp_path_factory):
    """Drawing and the experiments' arithmetic take most of the time, and decide nothing about files."""
    pytest.importorskip("torch")
    from twoviews.report import deep_figures
    from twoviews.studies import demo, demo_files, spectral
    from twoviews.studies.sweep import workers

    def savefig(figure, target, **_):
        target.write_bytes(b"picture") if isinstance(target, Path) else target.write(b"picture")

    monkeypatch.setattr(Figure, "savefig", savefig)
    monkeypatch.setattr("twoviews.report.page.data_address", lambda figure: "")
    for module in ("fit", "correct_run"):
        monkeypatch.setattr(f"twoviews.jobs.{module}._page", lambda *_, **__: "page")
    monkeypatch.setattr(typer.main, "get_command", functools.cache(typer.main.get_command))
    for module, names in [
        (deep_figures, "grid feature_map"),
        (spectral.figures, "eigenvectors training bound samples"),
    ]:
        for name in names.split():
            monkeypatch.setattr(module, name, lambda *_: Figure())
    monkeypatch.setattr(demo, "compare", lambda: ({"PCA": {}}, Figure()))
    monkeypatch.setattr(simulate, "images", functools.partial(simulate.images, 3))
    monkeypatch.setattr(demo_files, "fit", lambda *_, **__: SimpleNamespace(report=lambda: "page"))
    monkeypatch.chdir(tmp_path_factory.mktemp("here"))  # where the demo puts its files
    monkeypatch.setattr(spectral, "train", functools.partial(spectral.train, steps=20))
    monkeypatch.setattr(spectral, "REACHES", spectral.REACHES[:2])
    monkeypatch.setattr(spectral, "SAMPLE_SIZES", (10,))
    monkeypatch.setattr(workers, "pace_of", lambda *_: None)


def plant(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"somebody's {name}")


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def runner(cli, line):
    words = line.split()[:-1]
    return lambda inputs, *rest: cli(*(word.format(**{"in": inputs, "formats": FORMATS}) for word in words), *rest)


@pytest.mark.parametrize("line", FOLDERS.values(), ids=FOLDERS)
def test_a_run_replaces_only_an_earlier_runs_files(line, cli, inputs, earlier, tmp_path, hurried):
    run, own, out = runner(cli, line), tmp_path / "own", tmp_path / "out"
    assert (first := run(inputs, own)).status == 0, first.err
    written = set(contents(own))
    shared = {name: content for name, content in contents(own).items() if not name.endswith("checkpoint.safetensors")}
    assert [name for name, content in shared.items() if bytes(inputs.parent) in content] == [], "absolute paths"

    def check(start, planted, case, source=inputs):
        """Whether --overwrite replaced the run. Either way the folder holds the user's files and one whole run."""
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(start, out) if start else out.mkdir()
        old = set(contents(out))
        plant(out, set(planted) - old)
        if source == out:
            shutil.copytree(inputs, out, dirs_exist_ok=True)
        before = contents(out)
        users = {name: before[name] for name in before.keys() - old}
        for options in ([], ["--overwrite"]):
            result, after = run(source, out, *options), contents(out)
            assert users.items() <= after.items(), case
            if result.status:
                assert (result.status, after) == (2, before), f"{case}: {result.err}"
                continue
            assert options or tv.load(out).summary["kind"] in ("deep", "sweep"), case  # which resume
            listed = {*tv.load(out).summary["files"], *MARKS}
            assert {name for name in after.keys() - users - listed if not name.startswith("cells/")} == set(), case
            before = after
        return result.status == 0

    assert not check(None, BYSTANDERS, "a user's folder")
    assert not check(None, written, "a user's folder with a run's names")
    assert not check(None, written - MARKS, "the same, with no summary")
    assert not check(None, [], "the inputs' folder", source=out)
    assert check(own, BYSTANDERS, "its own run")
    check(own, [], "its own run, which holds the inputs", source=out)
    for start in earlier:
        check(start, BYSTANDERS, start.name)
    # These list their files, so whatever else they hold is the user's, even under a name that a run has.
    for start in [start for start in earlier if start.name in ("killed", "killed-sweep", "images")]:
        check(start, written - MARKS, f"{start.name}, with a run's names")

    before = contents(inputs)
    for target in (inputs / "photos", inputs / "rows.csv"):
        assert run(inputs, target, "--overwrite").status == 2
    assert contents(inputs) == before


@pytest.mark.parametrize("line", FILES.values(), ids=FILES)
def test_a_single_file_replaces_only_its_name_and_only_if_asked(line, cli, inputs, earlier, tmp_path, hurried):
    run, name = runner(cli, line), line.split()[-1]
    for start in (inputs, *earlier):
        out = shutil.copytree(start, tmp_path / start.name)
        plant(out, [*BYSTANDERS, name, f"folder-{name}/notes.txt"])
        source, before = out if start == inputs else inputs, contents(out)
        assert run(source, out / name).status == 2
        assert run(source, out, "--overwrite").status == run(source, out / f"folder-{name}", "--overwrite").status == 2
        assert contents(out) == before
        assert run(source, out / name, "--overwrite").status == 0
        assert {changed for changed, _ in contents(out).items() ^ before.items()} == {name}


def test_the_demo_runs_twice_and_replaces_only_its_own_unchanged_files(cli, earlier, hurried):
    here, folder = Path(), Path("demo")
    assert cli("demo").status == 0
    plant(folder, ["notes.txt", "images/discs/mine.png"])
    before = contents(here)
    (folder / "assay.csv").unlink()
    again = cli("demo")
    assert (again.status, "Warning" in again.err, contents(here)) == (0, False, before)

    plant(folder, ["spectra.csv"])
    changed = contents(here)
    assert "your changes to spectra.csv" in cli("demo").err
    assert contents(here) == changed
    assert cli("demo", "--overwrite").status == 0
    assert contents(here) == before

    plant(Path("mine"), ["spectra.csv"])
    for other in (Path("mine"), *(shutil.copytree(start, Path(start.name)) for start in earlier)):
        before, result = contents(here), cli("demo", "--folder", other, "--overwrite")
        assert (result.status, "another --folder" in result.err, contents(here)) == (2, True, before), other


def test_the_demo_draws_its_picture_beside_a_users_folder_named_demo(cli, hurried):
    plant(Path("demo"), ["spectra.csv"])
    result = cli("demo", "--overwrite")
    assert (result.status, "example files were not written" in result.err) == (0, True)
    assert contents(Path()) == {"demo/spectra.csv": b"somebody's spectra.csv", "twoviews-demo.png": b"picture"}


def test_a_stored_demo_opens_and_is_brought_up_to_date(cli, hurried):
    shutil.copytree(FORMATS / "demo-1", "demo")
    with pytest.raises(tv.InputError, match="twoviews fit demo/spectra"):
        tv.load("demo").transform([[1.0]])
    assert cli("demo", "--folder", "demo").status == 0
    assert len(pd.read_csv("demo/new_spectra.csv")) == 20


def test_a_second_writer_is_refused_and_a_killed_one_is_cleared(cli, inputs, tmp_path, hurried):
    """The first writer is a real `fit` in another process, which waits before it puts its files in place."""
    out = tmp_path / "out"
    script = (
        "import sys, twoviews as tv, twoviews.core.folder as f\n"
        "f.RunFolder.finish = lambda *_: (print(flush=True), sys.stdin.read())\n"
        "tv.fit(*sys.argv[1:], ignore='sample', k=2)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, inputs / "rows.csv", out], **pipes) as first:
        assert first.stdout.readline()
        left = contents(out)
        assert any(name.endswith("/embedding.csv") for name in left)
        for line in FOLDERS.values():
            second = runner(cli, line)(inputs, out, "--overwrite")
            assert (second.status, "Another twoviews is writing" in second.err) == (2, True), line
        first.kill()
    assert first.returncode == -signal.SIGKILL
    assert contents(out) == left

    assert cli("fit", inputs / "rows.csv", "--ignore", "sample", "-k", 2, "--out", out).status == 0
    listed = json.loads((out / "summary.json").read_text())["files"]
    assert sorted(path.name for path in tmp_path.rglob("*")) == sorted(["out", "summary.json", *listed])
