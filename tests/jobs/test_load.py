import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest

import twoviews as tv

STORED = Path(__file__).parents[1] / "formats/table-run-1"


def test_a_run_of_format_1_still_embeds_its_table_as_it_did():
    run = tv.load(STORED)
    expected = pd.read_csv(STORED / "embedding.csv")[["z1", "z2"]]
    np.testing.assert_allclose(run.transform(pd.read_csv(STORED / "table.csv")), expected, atol=1e-9)
    assert run.summary["method"] == "joint-embedding"


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("summary.json", lambda old: old.replace(b'"format_version": 1', b'"format_version": 99'), "Upgrade"),
        ("summary.json", lambda old: old[:50], "damaged"),
        ("summary.json", lambda old: b"[]", "not written by twoviews"),
        ("model.safetensors", lambda old: old[:-50], "damaged"),
    ],
)
def test_a_damaged_or_newer_run_is_refused(tmp_path, name, change, message):
    run = shutil.copytree(STORED, tmp_path / "run")
    (run / name).write_bytes(change((run / name).read_bytes()))
    with pytest.raises(tv.InputError, match=message):
        tv.load(run)


def test_a_folder_that_is_no_run_is_refused(tmp_path):
    with pytest.raises(tv.InputError, match="not a finished run"):
        tv.load(tmp_path)


@pytest.mark.parametrize("name", ["summary.json", "embedding.csv"])
def test_another_file_of_a_run_is_not_called_damaged(name):
    with pytest.raises(tv.InputError, match=r"not a model that twoviews can read\. Give the folder"):
        tv.load(STORED / name)


def test_a_stored_map_of_cells_still_embeds_them_as_it_did():
    cells = pd.read_csv(STORED.parent / "cells-1/cells.csv", index_col=0)
    adata = anndata.AnnData(cells.filter(like="g").astype(float), obs=cells[["b"]])
    run = tv.load(STORED.parent / "cells-1/model.safetensors")
    np.testing.assert_allclose(run.transform(adata), cells[["z1", "z2"]], atol=1e-9)


@pytest.mark.parametrize(("name", "said"), [("advice-1", "holds advice"), ("sweep-1", "holds a sweep")])
def test_results_without_a_model_open_and_say_what_they_are(name, said):
    run = tv.load(STORED.parent / name)
    assert run.summary["kind"] in repr(run)
    with pytest.raises(tv.InputError, match=said):
        run.transform(np.zeros((1, 1)))
    with pytest.raises(tv.InputError, match=said):
        run.evaluate("photos", label="kind")
