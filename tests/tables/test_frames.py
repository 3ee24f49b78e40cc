"""A frame or an AnnData in memory reads as its file does."""

import anndata
import numpy as np
import pandas as pd
import pytest

from twoviews import InputError
from twoviews.tables import Columns, Layout, read_table

pytestmark = pytest.mark.filterwarnings("error::twoviews.DataWarning")

X = np.random.default_rng(0).random((5, 3))
FRAME = pd.DataFrame(X, pd.Index([7, 3, 5, 1, 2], name="sample"), [600, 602, 604]).assign(
    batch=[1, 1, 2, 2, 2], code=["01", "02", "03", "04", "05"], kind=list("abaab")
)[["code", "batch", 600, 602, 604, "kind"]]


@pytest.mark.parametrize("frame", [FRAME, FRAME.astype(object), FRAME.astype(str), FRAME.convert_dtypes()])
def test_a_frame_reads_as_its_csv(tmp_path, frame):
    FRAME.to_csv(tmp_path / "t.csv")
    sheet = pd.DataFrame({"sample": [1, 2, 3, 5, 7], "dose": list("vwxyz")})
    ours, file = (read_table(data, Columns(["batch"]), metadata=sheet) for data in (frame, tmp_path / "t.csv"))
    assert ours.features == file.features == ["600", "602", "604"]
    assert ours.others["dose"].tolist() == list("zxyvw")
    assert ours.others.astype(str).to_dict("list") == file.others.to_dict("list")
    np.testing.assert_array_equal(ours.matrix(), X)


def test_an_index_is_an_id_unless_it_only_numbers_the_rows():
    frame = pd.DataFrame(X, columns=list("abc"))
    assert read_table(frame[1:]).others.shape == (4, 0)
    assert read_table(frame.set_axis(list("vwxyz"))).others.to_dict("list") == {"id": list("vwxyz")}
    turned = read_table(frame.set_axis(list("vwxyz")).T, layout=Layout(transpose=True))
    assert (turned.features, turned.others["id"].tolist()) == (list("abc"), list("vwxyz"))
    np.testing.assert_array_equal(turned.matrix(), X)


def test_a_stray_word_in_a_frame_is_named():
    with pytest.raises(InputError, match="Row 2, column 'a' holds 'low'"):
        read_table(pd.DataFrame({"a": [1, 2, "low"], "b": 1.5})).matrix()


def test_a_layer_called_raw_comes_before_the_raw_attribute(tmp_path):
    cells = anndata.AnnData(X, obs=pd.DataFrame({"depth": range(5)}, list("vwxyz")))
    cells.raw = anndata.AnnData(2 * X)
    for expected in (2 * X, 3 * X):
        cells.write_h5ad(tmp_path / "t.h5ad")
        for data in (cells, tmp_path / "t.h5ad"):
            table = read_table(data, layout=Layout(sheet="raw"))
            np.testing.assert_array_equal(table.matrix(), expected)
            assert list(table.others) == ["cell", "depth"]
        cells.layers["raw"] = 3 * X
