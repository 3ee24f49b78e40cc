import pandas as pd
import pytest

import twoviews as tv

LEFT_OUT = ["S0-002", "S0-007"]


@pytest.fixture
def wheat():
    return tv.simulate.spectra(14).rename(index=lambda row: f"r{row}")


def test_a_fit_is_that_of_a_table_without_the_excluded_rows(wheat):
    options = {"replicates": "sample", "label": "protein", "k": 2, "diagnose": False}
    run = tv.fit(wheat, exclude="sample=" + ",".join(LEFT_OUT), **options)
    pd.testing.assert_frame_equal(run.embedding, tv.fit(wheat[~wheat["sample"].isin(LEFT_OUT)], **options).embedding)
    assert {column.name: column.role for column in run.plan.columns}["sample"] == "replicates"
    with pytest.raises(tv.InputError, match="leaves no rows"):
        tv.fit(wheat, exclude="instrument=A,B", **options)


@pytest.mark.filterwarnings("ignore:.* marked as unusual")
def test_so_is_a_calibration(wheat):
    options = {"target": "protein", "replicates": "sample", "preprocess": "snv"}
    run = tv.calibrate(wheat, exclude="sample=" + ",".join(LEFT_OUT), **options)
    without = tv.calibrate(wheat[~wheat["sample"].isin(LEFT_OUT)], **options)
    pd.testing.assert_frame_equal(run.predict(wheat), without.predict(wheat))
