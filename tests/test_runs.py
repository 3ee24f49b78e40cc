import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import twoviews as tv

STORED = Path(__file__).parent / "formats/table-run-1"


def test_a_run_of_format_1_still_embeds_its_table_as_it_did():
    run = tv.load(STORED)
    expected = pd.read_csv(STORED / "embedding.csv")[["z1", "z2"]]
    np.testing.assert_allclose(run.transform(pd.read_csv(STORED / "table.csv")), expected, atol=1e-9)
    assert run.summary["method"] == "joint-embedding"


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("summary.json", lambda old: old.replace(b'"format_version": 1', b'"format_version": 2'), "Upgrade"),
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
