import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import twoviews as tv

FRAME = pd.DataFrame(np.sin(np.arange(60.0) ** 2).reshape(15, 4), columns=["a", "é", "=1", "007"])
ITEM = np.arange(15) // 3


@pytest.mark.parametrize(
    "model",
    [
        tv.JointEmbedding(2, augment=[tv.Gaussian(np.eye(4)), tv.Mask(0.1)], nuisance=[1, 2, 3, 4], whiten=True),
        tv.Reconstruction(2, random_state=np.random.RandomState(0)),
        tv.AugmentedRidge(),
    ],
)
@pytest.mark.parametrize("how", ["fit", "partial_fit"])
def test_a_model_comes_back_whole(model, how, tmp_path):
    model = getattr(type(model)(**model.get_params(deep=False)), how)(FRAME, ITEM, replicates=ITEM)
    model.save(tmp_path / "model")
    loaded = tv.load(tmp_path / "model")
    assert type(loaded) is type(model)
    for name, value in vars(model).items():
        if name.endswith("_"):
            np.testing.assert_array_equal(getattr(loaded, name), value)
    apply = "transform" if hasattr(model, "transform") else "predict"
    np.testing.assert_array_equal(getattr(loaded, apply)(FRAME), getattr(model, apply)(FRAME))
    assert repr(loaded.augment) == repr(model.augment)


def test_a_function_is_not_stored_and_is_asked_for_to_fit_again(tmp_path):
    model = tv.JointEmbedding(2, augment=tv.Sampled(lambda x, rng: x + rng.normal(size=x.shape))).fit(FRAME)
    model.save(tmp_path / "model")
    loaded = tv.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.transform(FRAME), model.transform(FRAME))
    with pytest.raises(tv.InputError, match="needs a function"):
        loaded.fit(FRAME)


def test_format_1_opens():
    model = tv.load(Path(__file__).parent / "formats" / "model-1.safetensors")
    again = tv.JointEmbedding(2, augment=tv.Mask(0.1), alignment=1, shrinkage=0.5).fit(FRAME, replicates=ITEM)
    np.testing.assert_allclose(model.transform(FRAME), again.transform(FRAME))
    np.testing.assert_allclose(model.corrected(FRAME), again.corrected(FRAME))
    np.testing.assert_allclose(model.unusual(FRAME), again.unusual(FRAME))


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"format_version": "99"}, "Upgrade twoviews"),
        ({}, "not a model"),
        ({"format_version": "1", "content": json.dumps({"objects": {"type": "os.system"}})}, "not a model"),
    ],
)
def test_foreign_files_are_refused(metadata, message, tmp_path):
    safetensors.numpy.save_file({"x": np.zeros(1)}, tmp_path / "model", metadata or None)
    with pytest.raises(tv.InputError, match=message):
        tv.load(tmp_path / "model")


def test_a_truncated_file_and_an_unfitted_model_are_refused(tmp_path):
    with pytest.raises(tv.InputError, match="not fitted"):
        tv.JointEmbedding().save(tmp_path / "model")
    tv.JointEmbedding(2).fit(FRAME).save(tmp_path / "model")
    (tmp_path / "model").write_bytes((tmp_path / "model").read_bytes()[:-9])
    with pytest.raises(tv.InputError, match="damaged"):
        tv.load(tmp_path / "model")
