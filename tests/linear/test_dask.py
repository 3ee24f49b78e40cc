import os
import signal

import numpy as np
import pandas as pd
import pytest

import twoviews as tv

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "silence_logs": 50}
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "3s"})  # with a dead worker
    with impatient, distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def case(paired):
    X, item, _ = paired()
    ids = {"replicates": item, "batch": np.arange(len(X)) % 3}
    return X, ids, tv.JointEmbedding(3).fit(X, **ids)


def test_arrays_and_frames_agree_with_memory(client, case):
    X, ids, expected = case
    array = da.from_array(X, chunks=(47, 5))
    Z = tv.JointEmbedding(3).fit_transform(array, **ids)
    assert isinstance(Z, da.Array)
    np.testing.assert_allclose(Z.compute(), expected.transform(X), atol=1e-8)

    frame = dd.from_pandas(pd.DataFrame(X).add_prefix("f").assign(**ids), npartitions=7)
    features = frame.drop(columns=list(ids))
    model = tv.JointEmbedding(3).fit(features, replicates=frame["replicates"], batch=frame["batch"])
    assert model.feature_names_in_[0] == "f0"
    np.testing.assert_allclose(model.transform(features).compute(), expected.transform(X), atol=1e-8)


def test_empty_partitions_and_bad_values(client, case):
    X = case[0].copy()
    chunks = ((0, 100, 0, 199, 1), 12)
    model = tv.Reconstruction(3).fit(da.from_array(X, chunks=chunks))
    np.testing.assert_allclose(model.components_, tv.Reconstruction(3).fit(X).components_, atol=1e-8)
    X[250, 2] = np.inf
    with pytest.raises(tv.InputError, match="infinity in row 250, column 2"):
        tv.Reconstruction(3).fit(da.from_array(X, chunks=chunks))


@pytest.mark.parametrize("source", ["array", "stream"])
def test_a_worker_killed_half_way_changes_nothing(client, case, source, tmp_path):
    X, ids, expected = case
    flag, driver, fatal = tmp_path / "killed", os.getpid(), X[150, 0]

    def die_once(rows):
        if os.getpid() != driver and fatal in rows[:, 0] and not flag.exists():
            flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return rows

    if source == "array":
        rows = da.from_array(X, chunks=(30, 12)).map_blocks(die_once, dtype=float)
    else:
        rows = tv.Stream(lambda: np.split(X, 10), *X.shape, features=die_once, client=client)
    model = tv.JointEmbedding(3).fit(rows, **ids)
    assert flag.exists()
    np.testing.assert_allclose(model.components_, expected.components_, atol=1e-8)
