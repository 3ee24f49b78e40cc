"""`tv.fit` and its run, from Python."""

import html
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import twoviews as tv

Z = ["z1", "z2", "z3"]


@pytest.fixture
def frame(paired, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("twoviews.report.page.data_address", lambda figure: "")
    X, item, signal = paired(items=60)
    return pd.DataFrame(X).add_prefix("f").assign(item=[f"{i:03}" for i in item], y=signal[:, 0])


def test_a_frame_gives_what_the_command_gives_and_leaves_no_file(frame, cli, capsys):
    run = tv.fit(frame, replicates="item", label="y", k=3)
    assert list(Path().iterdir()) == [] and capsys.readouterr() == ("", "")
    frame.to_csv("table.csv", index=False)
    assert cli("fit", "table.csv", "--replicates", "item", "--label", "y", "-k", 3, "--out", "run").status == 0
    stored = tv.load("run")
    np.testing.assert_allclose(run.embedding[Z], stored.embedding[Z], atol=1e-9)
    assert list(stored.embedding["item"]) == list(frame["item"])
    assert run.evaluate(frame)["scores"]["model"] == pytest.approx(stored.summary["scores"]["model"])
    assert repr(run) == f"<TableRun: {run.summary['method']}, 12 features to 3>"


def test_results_join_the_users_frame(frame):
    some = frame.iloc[::-1].iloc[:100]
    run = tv.fit(some, replicates=["item"], ignore="y", k=3)
    for result in (run.embedding, run.embed(some, flag_unusual=True)):
        np.testing.assert_allclose(some.join(result[Z])[Z], run.transform(some))


def test_a_run_is_saved_whole_from_memory_or_from_its_folder(frame):
    run = tv.fit(frame, replicates="item", label="y", k=3)
    page = run.report()
    run.save("first")
    tv.load("first").save("second")
    again = tv.load("second")
    assert again.summary == run.summary and again.report() == page
    assert html.escape(page) in again._repr_html_()
    np.testing.assert_allclose(again.embedding[Z], run.transform(frame))
    with pytest.raises(tv.InputError, match="add `overwrite=True`"):
        run.save("second")
    for name in ("model.safetensors", "model.bin", "model.bin"):
        again.save(name)
        assert Path(name).is_file()
        np.testing.assert_allclose(tv.load(name).transform(frame), run.transform(frame))


def test_a_model_replaces_a_file_of_the_users_only_if_asked(frame):
    run = tv.fit(frame, ignore=frame.columns[-2:], k=3)
    Path("table.csv").write_text("mine")
    with pytest.raises(tv.InputError, match="add `overwrite=True`"):
        run.save("table.csv")
    assert Path("table.csv").read_text() == "mine"
    run.save("table.csv", overwrite=True)
    Path("reserved.bin").touch()
    run.save("reserved.bin")
    assert Path("table.csv").stat().st_size == Path("reserved.bin").stat().st_size > 100


def test_evaluate_takes_the_option_that_its_message_asks_for(frame, cli):
    run = tv.fit(frame, "run", label="y", k=3)
    frame.assign(operator="森、林").to_csv("new.csv", index=False, encoding="shift-jis")
    assert "--encoding" in cli("evaluate", "run", "new.csv").err
    scores = json.loads(cli("evaluate", "run", "new.csv", "--encoding", "shift-jis", "--json").out)["scores"]
    assert scores["model"] == pytest.approx(run.evaluate(frame)["scores"]["model"])


def test_a_frames_columns_may_be_numbers(frame):
    run = tv.fit(frame.set_axis(range(14), axis=1), replicates=12, label=13, k=3, diagnose=False)
    assert len(run.features) == 12 and "linear R²" in run.summary["scores"]["model"]


def test_the_code_that_repeats_a_run_takes_the_sheet_that_was_a_frame(frame):
    frame.drop(columns="y").to_csv("table.csv", index=False)
    names = {"metadata": frame.groupby("item", as_index=False)["y"].first()}
    run = tv.fit("table.csv", label="y", k=3, **names)
    exec(run.summary["command"], names)
    assert names["run"].summary["scores"] == run.summary["scores"]


def test_a_run_does_not_show_the_report_of_the_one_that_replaced_it(frame):
    old = tv.fit(frame, "run", replicates="item", ignore="y", k=3)
    tv.fit(frame, "run", replicates="item", ignore="y", k=2, overwrite=True)
    with pytest.raises(tv.InputError, match="now holds another run"):
        old.save("copy")


def test_without_the_diagnosis_it_is_the_estimator(frame):
    run = tv.fit(frame, replicates="item", ignore="y", k=3, diagnose=False)
    X = tv.Preprocess().fit_transform(frame.filter(like="f"))
    np.testing.assert_allclose(run.embedding[Z], tv.JointEmbedding(3).fit_transform(X, replicates=frame["item"]))
    assert "were not compared" in run.report()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"match": 5}, "`match` pairs rows across batches, so it needs `batch_key`"),
        ({"k": 0}, "`components` must be at least 1"),
        ({"replicates": pd.Series([1, 2])}, "`replicates` names a column"),
        ({"replicates": np.arange(120) // 2}, "`replicates` names a column"),
        ({"label": np.arange(120)}, "`label` names a column"),
        ({"label": ["y"]}, "`label` takes one text"),
        ({"k": True}, "`components` must be at least 1 and whole"),
        ({"replicates": "y2"}, "no column 'y2'"),
        ({"inject": "fog:3"}, "`inject` is for images, and needs `backbone`"),
    ],
)
def test_a_mistake_names_arguments_and_not_flags(frame, options, message):
    with pytest.raises(tv.InputError, match=message) as raised:
        tv.fit(frame, "run", **options)
    assert "--" not in str(raised.value) and list(Path().iterdir()) == []
