import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("torch")

from twoviews.studies.experiments import injection, paradigms, public, sensitivity, study_file
from twoviews.studies.experiments.claims import Accuracies
from twoviews.studies.sweep.study import read_study


def distinct(name, scale):
    combinations = read_study(study_file(name, scale)).combinations
    return {tuple(sorted(({"seed": 0} | settings).items())) for settings in combinations}


def made_up(name, accuracy, spread=0.003):
    """The accuracies of the small study's grid, from a function of method, corruption, severity and injection."""
    rows = []
    for cell in map(dict, sorted(distinct(name, "small"), key=str)):
        kind, severity = cell.get("corruption", "none:0").split(":")
        inject, method = cell.get("inject", "none"), cell["method"] if cell.get("steps") != 0 else "untrained"
        value = accuracy(method, kind, int(severity), int(inject.partition(":")[2] or 0)) / 100
        value += spread * (0, 1, -1)[cell["seed"]]
        rows.append([method, kind, int(severity), inject, value, value, 10_000])
    columns = ["method", "corruption", "severity", "inject", "accuracy", "accuracy_clean", "test_images"]
    return Accuracies(pd.DataFrame(rows, columns=columns))


def verdicts(experiment, *arguments):
    return [claim.verdict for claim in experiment.claims(made_up(experiment.__name__.split(".")[-1], *arguments))]


def test_the_paper_scale_has_the_published_grid():
    assert len(distinct("injection", "paper")) == (16 + 4 + 4) * 5 * 3 * 5
    assert len(distinct("paradigms", "paper")) == 3 * 3 * 5
    assert len(distinct("sensitivity", "paper") & distinct("injection", "paper")) == (16 + 4 + 4) * 5 * 5 + 1


def test_the_small_studies_share_cells():
    shared = map(dict, distinct("sensitivity", "small") & distinct("injection", "small"))
    assert {cell["method"] for cell in shared} == {"simclr", "byol", "vicreg"}


def test_sensitivity_follows_the_results():
    slopes = {"supervised": 0.5, "simclr": 8, "byol": 0.5, "vicreg": -1}
    found = verdicts(sensitivity, lambda method, _, severity, inject: 80 - slopes[method] * severity)
    assert found == ["holds", "unclear", "does not hold", "holds", "holds"]
    assert verdicts(sensitivity, lambda _, kind, severity, inject: 80 - 4 * severity)[3:] == ["does not hold"] * 2


def test_injection_follows_the_results():
    def accuracy(method, kind, severity, inject):
        return 50 + inject * (-3 if kind == "spatter" else 4)

    assert verdicts(injection, accuracy) == ["holds", "holds", *["holds", *["too few settings"] * 2] * 2, "holds"]
    assert injection.claims(made_up("injection", accuracy))[2].ours.startswith("5 of 6;")  # clean data is no setting
    assert verdicts(injection, lambda *cell: 50 + 5 * cell[3])[-1] == "does not hold"
    assert set(verdicts(injection, lambda *cell: 50 + 0.1 * cell[3])) == {"unclear", "too few settings"}
    assert verdicts(injection, lambda *cell: 50 - 2 * cell[3])[:3] == ["does not hold"] * 3


def test_paradigms_compares_relative_drops_within_the_spread_between_seeds():
    def accuracy(method, kind, severity, inject):
        start, end = {"mae": (40, 32), "byol": (90, 80), "dino": (40, 28)}.get(method, (50, 50))
        return start if severity == 1 else end

    assert verdicts(paradigms, accuracy)[:2] == ["holds", "does not hold"]
    assert paradigms.claims(made_up("paradigms", accuracy))[0].ours.startswith("20.0 ± ")
    assert verdicts(paradigms, accuracy, 0.08)[:2] == ["unclear", "unclear"]


def test_the_matched_claims_follow_the_results():
    def accuracy(method, kind, severity, inject):
        clean, slope, gain = {"simclr": (50, 4, 3), "autoencoder": (40, 1, 0)}.get(method, (35, 1, 0))
        return clean - slope * severity + gain * inject * (kind == "fog")

    under_fog = ["does not hold", "does not hold", "holds"]
    assert sorted(verdicts(paradigms, accuracy)[2:]) == sorted(["holds", *under_fog, *under_fog[:2], "unclear"])


def test_paired_errors_are_those_of_resampling_the_test_images():
    rng = np.random.default_rng(0)
    ease = rng.random(1500)
    shares = {("mae", 1): 0.8, ("mae", 5): 0.6, ("dino", 1): 0.9, ("dino", 5): 0.85}
    hits = np.array([ease + rng.normal(0, 0.05, 1500) < share for share in shares.values()])
    frame = pd.DataFrame(list(shares), columns=["method", "severity"]).assign(corruption="fog", inject="none")
    frame = frame.assign(accuracy=hits.mean(1), accuracy_clean=0.0, test_images=1500)
    found = Accuracies(frame.assign(hits=["".join(map(str, row.astype(int))) for row in hits]))
    paired, apart = (found.drop("mae", ["fog"], how) - found.drop("dino", ["fog"], how) for how in (True, False))
    a, b, c, d = hits[:, rng.integers(1500, size=(2000, 1500))].mean(2)
    assert paired.value == pytest.approx(apart.value)
    assert paired.error == pytest.approx(np.std(100 * (d / c - b / a)), rel=0.06)
    assert paired.error < 0.8 * apart.error


def test_an_error_is_the_pooled_spread_over_the_root_of_the_seeds():
    found = made_up("injection", lambda *_: 50, 0.02)
    assert [found.of("simclr", "fog", severity).error for severity in (3, 4)] == pytest.approx([2, 2 / np.sqrt(3)])
    steady = made_up("injection", lambda *_: 50, 0)
    assert steady.of("simclr", "fog", 4).error == pytest.approx(0.5)  # more seeds do not enlarge the test set


@pytest.mark.parametrize("experiment", [sensitivity, injection, paradigms])
def test_missing_cells_leave_claims_unmeasured(experiment):
    assert set(verdicts(experiment, lambda *_: np.nan)) == {"not measured"}


@pytest.mark.parametrize(
    ("experiment", "names", "cited"),
    [
        (injection, ["heat_corrupted", "heat_clean", "helped"], "(67.1)"),
        (paradigms, ["severity", "drop", "matched"], "(12.4)"),
    ],
)
def test_figures_mark_what_is_published(experiment, names, cited):
    topics = experiment.topics(made_up(experiment.__name__.split(".")[-1], lambda *cell: 60 - cell[2] + cell[3]), [])
    figures = {name: figure for topic in topics for name, figure in topic.figures.items()}
    assert list(figures) == names
    texts = [
        " ".join(text.get_text() for text in f.findobj(lambda a: hasattr(a, "get_text"))) for f in figures.values()
    ]
    assert ["published: " in text for text in texts if cited in text] == [True]


def test_an_experiment_runs_from_its_shipped_file(cli, stripes, tmp_path, quick):
    changes = [f"data={stripes}", "steps=2", "batch_size=8", "method=vicreg", "severity=5", "seed=0", "inject=[0,2]"]
    flags = itertools.chain.from_iterable(("--set", change) for change in changes)
    run = cli("reproduce", "sensitivity", "--out", out := tmp_path / "out", "--json", *flags)
    assert run.status == 0
    assert json.loads(run.out) == json.loads((out / "summary.json").read_text())
    assert pd.read_csv(out / "results.csv").inject.tolist() == ["none", "fog:2"]
    assert set(pd.read_csv(out / "claims.csv").verdict) == {"not measured"}
    assert {path.name for path in out.glob("*.png")} == {"severity.png", "maps.png"}
    page = (out / "report.html").read_text()
    assert "steps = 2" in page
    assert "Every cell has one seed" in page
    assert "Published: CIFAR-10, ResNet-50" in page


def test_paradigms_probes_public_encoders_once_or_says_that_it_could_not(cli, stripes, tmp_path, quick, monkeypatch):
    study = tmp_path / "study.toml"
    study.write_text(
        f'data = "{stripes.name}"\nbatch_size = 8\nsteps = 1\ncorruption = "fog"\nseverity = [0, 5]\n'
        '[[grid]]\nmethod = ["simclr", "autoencoder"]\n[[grid]]\nsteps = 0\nseverity = 0\n'
    )
    monkeypatch.setattr("twoviews.studies.experiments.study_file", lambda *_: study)
    monkeypatch.setattr(public, "ENCODERS", {"mae": "small-vit", "dino": "small-cnn"})  # these have no public weights
    monkeypatch.setattr(public, "SIZE", 12)
    command = ("reproduce", "paradigms", "--data", tmp_path, "--photos", stripes, "--out", out := tmp_path / "out")
    assert "The public encoders were left out. small-vit has no public weights" in cli(*command).err
    claims = pd.read_csv(out / "claims.csv")
    assert list(claims.verdict != "not measured") == [False, False, True, True, True, False]

    untrained = lambda photos, name, size, _, *rest, make=public.frozen_encoder: make(photos, name, size, False, *rest)  # noqa: E731
    monkeypatch.setattr(public, "frozen_encoder", untrained)
    assert cli(*command).err.count("Probing") == len(pd.read_csv(out / "public.csv")) == 12
    assert "not measured" not in set(pd.read_csv(out / "claims.csv").verdict[len(claims) :])
    assert "trained on clean images" in (out / "report.html").read_text()
    assert "Probing" not in cli(*command).err
    next(out.glob("cells/public_*.json")).write_text('{"format_version": 1, "sco')
    assert cli(*command).err.count("Probing") == 1


def test_stored_scores_of_a_public_encoder_still_open():
    assert public.read_scores(Path(__file__).parents[1] / "formats/public-scores-1.json") == {"hits": "1101"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["injection"], "cifar-10-batches-bin is missing. Unpack"),
        (["paradigms", "--scale", "paper"], "imagenet is missing"),
        (["injection", "--set", "lr=[0.1,0.2]"], "no axis for lr"),
        (["paradigms", "--set", "method=byol"], "byol with two sets of settings"),
        (["injection", "--photos", "photos"], "--photos does not apply"),
        (["injection", "--seed", "0"], "--seed does not apply"),
        (["spectral", "--dry-run"], "--dry-run does not apply"),
    ],
)
def test_a_mistake_writes_nothing(cli, tmp_path, arguments, message):
    run = cli("reproduce", *arguments, "--data", tmp_path, "--out", tmp_path / "out")
    assert run.status == 2
    assert message in run.err
    assert not any(tmp_path.iterdir())


def test_public_encoders_take_grey_photos(tmp_path, monkeypatch):
    labels = np.arange(10) % 2
    np.savez(tmp_path / "grey.npz", images=np.uint8(200 * labels[:, None, None] + np.zeros((12, 12))), labels=labels)
    untrained = lambda photos, name, size, _, *rest, make=public.frozen_encoder: make(photos, name, size, False, *rest)  # noqa: E731
    changes = {"frozen_encoder": untrained, "ENCODERS": {"dino": "small-cnn"}, "CORRUPTIONS": ["pixelate"], "SIZE": 12}
    for name, value in changes.items():
        monkeypatch.setattr(public, name, value)
    assert public.measure(tmp_path / "grey.npz", tmp_path, "cpu").accuracy.tolist() == [1, 1]
