"""The job as users meet it."""

import json

import numpy as np
import pandas as pd
import pytest

import twoviews as tv

RUN = {"batch_key": "batch", "order": "order", "qc": "kind=qc"}


def test_the_command_finds_the_planted_fold_changes_and_its_run_opens_again(cli, tmp_path):
    assay = tv.simulate.assay().rename(columns={"m02": "=SUM(A1)", "m03": "NA"})
    assay.to_csv(tmp_path / "assay.csv", index=False)
    flags = "--group", "group", "--batch-key", "batch", "--order", "order", "--qc", "kind=qc"
    done = cli("compare", tmp_path / "assay.csv", *flags, "--features", "m01:m60", "--out", tmp_path / "run", "--json")
    assert done.status == 0
    assert json.loads(done.out)["status"] == "good"

    results = tv.load(tmp_path / "run").results
    truth = np.repeat([1, -1, 0], [5, 5, 50])
    assert (results["q"][:10] < 0.001).all()
    assert (results["q"][10:] < 0.05).sum() <= 1
    assert ((results["low"] < truth) & (truth < results["high"])).mean() > 0.85
    assert "\n'=SUM(A1)," in (tmp_path / "run/results.csv").read_text()
    pd.testing.assert_frame_equal(
        results, tv.compare(assay, group="group", features="m01:m60", check=False, **RUN).results
    )
    assert cli("compare", tmp_path / "assay.csv", *flags, "--out", tmp_path / "run").status == 2


def test_a_group_that_fills_whole_batches_is_refused_without_qcs():
    assay = tv.simulate.assay().query("kind == 'sample'")
    assay["site"] = assay["batch"].map({"B1": "north", "B2": "north", "B3": "south", "B4": "south"})
    with pytest.raises(tv.InputError, match="site cannot be told from batch"):
        tv.compare(assay, group="site", batch_key="batch")
