import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import twoviews as tv
from twoviews.jobs.explore import Exploration


@pytest.fixture(scope="module")
def corrected(tmp_path_factory):
    """Of a table whose samples are in its columns, and have one name between every two."""
    folder, assay = tmp_path_factory.mktemp("explore"), tv.simulate.assay().iloc[:82, :20]
    assay["sample"] = [f"S{row // 2}" for row in range(82)]
    assay.T.to_csv(folder / "assay.csv", header=False)
    data = tv.read(folder / "assay.csv", transpose=True, batch_key="batch", order="order", qc="kind=qc")
    run = tv.correct(data, check=False)
    run.save(folder / "run")
    return assay, run, Exploration(tv.load(folder / "run"), data)


def test_a_feature_has_the_values_of_the_input_and_of_the_output(corrected):
    assay, run, exploration = corrected
    np.testing.assert_allclose(exploration.feature("m03")["before"], assay["m03"], rtol=1e-6)
    np.testing.assert_allclose(exploration.feature("m03")["after"], run.values[:, 2], rtol=1e-4)


def test_the_map_is_the_pca_of_the_scaled_logarithms(corrected):
    assay, _, exploration = corrected
    logs = np.log(assay.loc[:, "m01":])
    expected = make_pipeline(StandardScaler(), PCA(2)).fit(logs[assay["kind"] != "qc"]).transform(logs)
    for ours, theirs in zip(exploration.maps["before"].to_numpy().T, expected.T, strict=True):
        assert abs(np.corrcoef(ours, theirs)[0, 1]) > 0.999


def test_a_sample_is_excluded_by_the_column_that_picks_no_other(corrected):
    *_, exploration = corrected
    assert exploration.exclusion("S3 (row 8)") == ("order=8", 1)


def test_another_table_is_refused(corrected):
    assay, run, _ = corrected
    with pytest.raises(tv.InputError, match="has changed"):
        Exploration(run, tv.read(assay[:50], order="order"))
