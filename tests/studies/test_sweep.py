import contextlib
import json
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("torch")

import twoviews as tv
from twoviews import deep
from twoviews.core.errors import DataWarning
from twoviews.studies.sweep import report, work
from twoviews.studies.sweep.cells import cells_of
from twoviews.studies.sweep.study import read_study

FORMAT_1 = Path(__file__).parent.parent / "formats" / "sweep-1"
DATA = 'data = "stripes.npz"\n'
TINY = DATA + 'steps = 3\nbatch_size = 8\nviews = 2\nprecision = "float32"\n'
GRID = TINY + 'corruption = "gaussian_noise:5"\ninject = [0, 2]\n'


@pytest.fixture
def study(stripes):
    def write(text):
        (path := stripes.with_name("study.toml")).write_text(text)
        return path

    return write


@pytest.fixture
def cells(study, tmp_path):
    return lambda text: cells_of(read_study(study(text)), tmp_path / "cells")


@pytest.fixture
def trained(monkeypatch):
    """The names of the cells that `train` has been called for."""
    names = []

    def train(data, out, **settings):
        names.append(out.name)
        return deep.train(data, out, **settings)

    monkeypatch.setattr(work, "train_into", train)
    return names


def test_lists_multiply_and_grids_add(cells):
    found = cells(
        DATA + 'epochs = 1\ncorruption = ["fog", "Shot-Noise"]\nseverity = [0, 5]\n'
        "[[grid]]\ninject = [0, 2]\n"
        '[[grid]]\nmethod = "byol"\ncorruption = "fog"\nseverity = 1\nsteps = 4\noptions.projector = [[8, 4], [8]]\n'
    )
    assert [cell.name.rpartition("_seed-0_")[0] for cell in found] == [
        "simclr_clean",
        "simclr_clean_inject-fog-2",
        "simclr_fog-5",
        "simclr_fog-5_inject-fog-2",
        "simclr_clean_inject-shot-noise-2",
        "simclr_shot-noise-5",
        "simclr_shot-noise-5_inject-shot-noise-2",
        *["byol_fog-1"] * 2,
    ]
    assert found[-2].settings == {"method": "byol", "corruption": "fog:1", "steps": 4, "options.projector": (8, 4)}


def test_the_manuals_studies_are_valid(study):
    page = (Path(__file__).parents[2] / "docs" / "sweeps.md").read_text()
    blocks = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert [len(read_study(study(block)).combinations) for block in blocks] == [12, 16]


def test_a_name_follows_what_is_computed_and_not_how_it_is_written(cells, stripes):
    name = cells(DATA + 'corruption = "fog:5"\nweight_decay = 1')[0].name
    shutil.copy(stripes, stripes.with_name("moved.npz"))
    same = 'data = "moved.npz"\nseed = 0\nmethod = "simclr"\nweight-decay = 1.0\ncorruption = "fog"\nseverity = 5'
    assert cells(same + '\ninject = "none"')[0].name == name
    assert cells(DATA + 'corruption = "fog:5"\nweight_decay = 2')[0].name != name
    arrays = dict(np.load(stripes))
    np.savez(stripes, **arrays | {"x_train": 255 - arrays["x_train"]})
    assert cells(DATA + 'corruption = "fog:5"\nweight_decay = 1')[0].name != name


def test_one_changed_image_among_many_changes_the_name(cells, stripes):
    images, names = np.zeros((1000, 4, 4), np.uint8), set()
    for row in (1, 2):
        images[row] = 9
        np.savez(stripes, images=images)
        names.add(cells(DATA)[0].name)
    assert len(names) == 2


def test_supervised_is_never_scored_on_its_own_labels(cells, stripes, tmp_path):
    arrays = np.load(stripes)
    np.savez(stripes, images=arrays["x_train"], labels=arrays["y_train"])
    with pytest.raises(ValueError, match="no test split"):
        cells(DATA + 'method = ["simclr", "supervised"]')
    deep.train(stripes, tmp_path / "run", method="supervised", steps=1, batch_size=8)
    with pytest.warns(DataWarning, match="trained on labels"):
        deep.evaluate(tmp_path / "run", stripes)


def test_clean_and_corrupted_cells_are_probed_alike(cli, study, stripes, tmp_path, quick):
    path = study(
        TINY.replace("steps = 3", "steps = 0") + 'corruption = ["none", "fog:1"]\nevaluate.corruption = "snow:5"'
    )
    out = tmp_path / "out"
    assert cli("sweep", path, "--out", out).status == 0
    for row in pd.read_csv(out / "results.csv").itertuples():
        scores = deep.evaluate(out / "cells" / row.cell, stripes, corruption="snow:5", probe_on="corrupted")["scores"]
        assert (row.accuracy, row.knn) == (scores["corrupted"]["linear"], scores["corrupted"]["knn"])


@pytest.mark.parametrize(("seeds", "sd", "ending"), [(1, np.nan, "chance."), (3, 0.05, "errors."), (3, 0.01, "next.")])
def test_a_lead_that_may_be_chance_is_said_to_be(seeds, sd, ending):
    means = pd.DataFrame({"method": ["byol", "simclr"], "seeds": seeds, "accuracy": [0.5, 0.55], "accuracy_sd": sd})
    (sentence,) = report._winners(means)
    assert "simclr, at 55.0%" in sentence
    assert sentence.endswith(ending)


def test_no_other_command_replaces_a_sweep(cli, stripes, tmp_path):
    out = shutil.copytree(FORMAT_1, tmp_path / "out")
    for command in (["reproduce", "spectral"], ["fit", stripes]):
        assert "another --out" in cli(*command, "--out", out, "--overwrite").err
    assert (out / "cell").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data = photos", "is not TOML"),
        ("epochs = 1", 'data = "photos"'),
        ('data = "photos"', "relative to the study file"),
        (DATA + "format_version = 2", "Upgrade twoviews"),
        (DATA + 'method = ["simclr", "vicrag"]', "Did you mean 'vicreg'"),
        (DATA + "epoch = 3", "Did you mean 'epochs'"),
        (DATA + "seed = []", "empty list"),
        (DATA + "options.projector = [256, 128]", "options.projector = [[256, 128]]"),
        (DATA + 'method = ["simclr", "byol"]\noptions.temperature = 0.1', "[[grid]] with only that method"),
        (DATA + 'corruption = "fog"', "needs a severity"),
        (DATA + 'corruption = "fog:2"\nseverity = [1, 2]', "bare name"),
        (DATA + 'corruption = ["none", "fog:2"]\ninject = 1', "severity = 0"),
        (DATA + 'inject = ["fog:1", "smog:1"]', "no corruption named 'smog'"),
        (DATA + 'inject = "from:dark"', "dark does not exist"),
        (DATA + 'metadata = "sheet.csv"', "sheet.csv, which is not a file"),
        (DATA + 'device = "cpu"', "on the command line"),
        (DATA + "evaluate.limit = [10, 20]", "scored alike"),
        (DATA + "[grid]\nseed = 1", "double brackets"),
        (DATA + f"seed = {list(range(200))}\nsteps = {list(range(200))}", "40,000 cells"),
        (TINY + '[[grid]]\nmethod = "mae"\nbackbone = "small-cnn"', "MAE needs a plain vision transformer"),
    ],
    ids=lambda value: value.splitlines()[-1][:24],
)
def test_a_mistake_gives_one_message_before_anything_is_written(cli, study, tmp_path, text, message):
    run = cli("sweep", study(text), "--out", tmp_path / "out")
    assert (run.status, len(run.err.splitlines())) == (2, 1)
    assert message in run.err
    assert not (tmp_path / "out").exists()


def test_a_dry_run_times_real_steps_and_writes_nothing(cli, study, tmp_path):
    path = study(TINY.replace("steps = 3", "steps = [100000, 300000]"))
    plan = json.loads(cli("sweep", path, "--out", tmp_path / "out", "--dry-run", "--json").out)
    short, long = (cell["seconds"] for cell in plan["cells"])
    assert long / short == pytest.approx(3, rel=0.1)
    assert plan["expected_seconds"] == pytest.approx(short + long)
    assert not (tmp_path / "out").exists()


def test_an_interrupted_sweep_gives_the_table_of_one_left_alone(cli, study, tmp_path, quick, trained, monkeypatch):
    path, alone, out = study(GRID), tmp_path / "alone", tmp_path / "out"
    first = cli("sweep", path, "--out", alone)
    assert first.status == 0
    assert first.err.index("Expected time: about") < first.err.index("[1/2]")
    table = pd.read_csv(alone / "results.csv")
    scores = deep.evaluate(alone / "cells" / table.cell[1], tmp_path / "stripes.npz")["scores"]
    assert table.loc[1, ["accuracy", "accuracy_clean"]].tolist() == [
        scores[s]["linear"] for s in ("corrupted", "clean")
    ]
    assert table.loss[0] != table.loss[1]

    class Killed(BaseException):
        pass

    @contextlib.contextmanager
    def progress(description, total):
        """The first cell dies between its training and its scores. The second is terminated in its first step."""
        if description == "Computing features" and not deaths:
            deaths.append(description)
            raise Killed
        ending = description == "Training" and len(trained) == 2
        yield lambda _: ending and signal.raise_signal(signal.SIGTERM)

    deaths = []
    trained.clear()
    monkeypatch.setattr(work, "progress", progress)
    with pytest.raises(Killed):
        cli("sweep", path, "--out", out)
    assert cli("sweep", path, "--out", out).status == 128 + signal.SIGTERM
    assert not (out / "results.csv").exists()
    assert "1 finished, 1 begun" in cli("sweep", path, "--out", out, "--dry-run").out
    assert cli("sweep", path, "--out", out).status == 0
    assert trained == table.cell[[0, 1, 1]].tolist()
    assert (out / "results.csv").read_bytes() == (alone / "results.csv").read_bytes()


def test_finished_cells_are_reused_and_finished_results_are_kept(cli, study, tmp_path, quick, trained):
    out = tmp_path / "out"
    assert cli("sweep", study(TINY), "--out", out).status == 0
    summary = json.loads(cli("sweep", study(TINY + "seed = [0, 1]"), "--out", out, "--json").out)
    table = pd.read_csv(out / "results.csv")
    assert trained == table.cell.tolist()
    assert [summary["means"][0][name] for name in ("seeds", "lidar", "lidar_sd")] == pytest.approx(
        [2, table.lidar.mean(), table.lidar.std()]
    )

    refused = cli("sweep", study(TINY), "--out", out)
    assert (refused.status, len(pd.read_csv(out / "results.csv"))) == (2, 2)
    assert "--overwrite" in refused.err
    assert cli("sweep", study(TINY + "evaluate.limit = 10"), "--out", out, "--overwrite").status == 0
    assert pd.read_csv(out / "results.csv").test_images.tolist() == [10]
    assert cli("sweep", study(TINY + "seed = 1"), "--out", tmp_path / "other", "--cells", out / "cells").status == 0
    assert len(trained) == 2


def test_a_failed_cell_is_shown_and_the_rest_go_on(cli, study, tmp_path, quick, stripes):
    shutil.copy(stripes, tmp_path / "=<b>$x^$.npz")
    blocks = '[[grid]]\noptimizer = "sgd"\nlr = 1e38\n[[grid]]\ndata = "=<b>$x^$.npz"\n'
    run = cli("sweep", study(TINY + blocks), "--out", tmp_path / "out")
    table, page = pd.read_csv(tmp_path / "out/results.csv"), (tmp_path / "out/report.html").read_text()
    assert (run.status, table.status.tolist()) == (1, ["failed", "finished"])
    assert all("Training diverged" in text for text in (run.err, table.error[0], page))
    assert table.accuracy.isna().tolist() == [True, False]
    assert table.data[1] == "'=<b>$x^$.npz"
    assert "&lt;b&gt;" in page
    assert "<b>" not in page


def test_without_labels_a_cell_is_an_ordinary_run_with_ranks(cli, study, tmp_path, stripes):
    np.savez(stripes, images=np.load(stripes)["x_train"][:8])
    run = cli("sweep", study(TINY), "--out", tmp_path / "out")
    assert run.status == 0
    assert "LiDAR" in run.out
    (cell,) = (tmp_path / "out/cells").glob("simclr_*")
    assert (cell / "report.html").exists()
    assert len(deep.load_run(cell).transform(stripes)) == 8


def test_a_folder_of_other_things_is_never_used(cli, study, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "results.csv").write_text("mine")
    assert cli("sweep", study(TINY), "--out", out, "--overwrite").status == 2
    assert [path.read_text() for path in out.iterdir()] == ["mine"]


def test_a_cluster_gives_the_same_table(cli, study, tmp_path, quick):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 2, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", protocol="tcp://", silence_logs=50, **options) as cluster:
        run = cli("sweep", study(GRID), "--out", tmp_path / "there", "--scheduler", cluster.scheduler_address)
        assert [worker.state.executed_count > 0 for worker in cluster.workers.values()] == [True, True]
    assert run.status == 0
    assert "on 2 workers" in run.err
    assert cli("sweep", study(GRID), "--out", tmp_path / "here").status == 0
    assert (tmp_path / "there/results.csv").read_bytes() == (tmp_path / "here/results.csv").read_bytes()


def test_format_1_is_read_and_a_newer_one_refused(cells, tmp_path):
    out = shutil.copytree(FORMAT_1, tmp_path / "out")
    (cell,) = cells((out / "study.toml").read_text())
    shutil.copytree(out / "cell", cell.folder)
    assert work.stored_scores(cell)["accuracy"] == 0.75
    with pytest.raises(ValueError, match="such as simclr_fog-5_seed-0_0123456789"):
        tv.sweep(tmp_path / "study.toml", out)

    (cell.folder / "summary.json").write_text("trained again")
    assert work.stored_scores(cell) is None
    for path in (cell.folder / "scores.json", out / "sweep.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2}))
    with pytest.raises(ValueError, match="Upgrade"):
        work.stored_scores(cell)
    with pytest.raises(ValueError, match="Upgrade"):
        tv.sweep(tmp_path / "study.toml", out, overwrite=True)


def test_a_cell_keeps_its_released_name_so_that_a_released_sweep_resumes(cells):
    found = cells(GRID.replace("steps = 3", 'steps = 6\nbackbone = "small-cnn"'))
    assert [cell.name[-10:] for cell in found] == ["1095a4f9ae", "feb61bda35"]


def test_python_takes_the_commands_options_and_gives_a_run(study, tmp_path, quick):
    path, out = study(TINY), tmp_path / "out"
    plan = tv.sweep(path, out, set={"seed": [1, 2]}, dry_run=True)
    assert [cell["settings"]["seed"] for cell in plan.summary["cells"]] == [1, 2]
    assert not out.exists()

    run = tv.sweep(path, out, set=["seed=3"], cells=tmp_path / "shared")
    assert run.summary == tv.load(out).summary
    assert run.result.tables["results"].seed.tolist() == [3]
    assert "<iframe" in run._repr_html_()
    with pytest.raises(tv.InputError, match=r"encoders are the runs in .*shared"):
        run.transform(None)
    with pytest.raises(tv.InputError, match="add `overwrite=True`"):
        tv.sweep(path, out)


def test_cells_with_the_readout_of_format_2_are_not_compared_silently(study, tmp_path, monkeypatch):
    run = tv.sweep(study(TINY + "seed = [0, 1]\n"), tmp_path / "out")
    cells = cells_of(read_study(study(TINY + "seed = [0, 1]\n")), Path(run.summary["settings"]["cells"]))
    results = pd.read_csv(tmp_path / "out/results.csv")
    for formats, cautioned in [((2, 3), 1), ((2, 2), 0), ((3, 3), 0)]:
        runs = {
            cell.folder: {"format_version": n, "config": {"readout": True}}
            for cell, n in zip(cells, formats, strict=True)
        }
        monkeypatch.setattr(report, "read_summary", runs.get)
        assert sum(cells[0].name in text for text in report.cautions(results, cells)) == cautioned
