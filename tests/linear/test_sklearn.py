import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import twoviews as tv


@parametrize_with_checks(
    [
        tv.JointEmbedding(2),
        tv.JointEmbedding(2, augment=tv.Mask(0.2), nuisance=0.1, whiten=True),
        tv.Reconstruction(2, augment=tv.Gaussian(0.1)),
        tv.AugmentedRidge(),
    ]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_grid_search_routes_replicates_through_a_pipeline(paired):
    X, item, signal = paired()
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(tv.JointEmbedding(3, shrinkage=0.01).set_fit_request(replicates=True), Ridge())
        search = GridSearchCV(pipeline, {"jointembedding__alignment": [0, 1]}, cv=GroupKFold(3))
        search.fit(X, signal[:, 0], replicates=item, groups=item)
    without, aligned = search.cv_results_["mean_test_score"]
    assert without < 0.3 < 0.9 < aligned


def test_frames_keep_their_index_and_have_their_columns_checked(paired):
    X, item, _ = paired()
    frame = pd.DataFrame(X, index=np.arange(len(X)) + 7).add_prefix("f")
    model = tv.JointEmbedding(2).set_output(transform="pandas")
    out = model.fit_transform(frame, replicates=item)
    assert list(out.columns) == ["jointembedding0", "jointembedding1"]
    assert out.index.equals(frame.index)
    with pytest.raises(ValueError, match="same order"):
        model.transform(frame.iloc[:, ::-1])


def test_an_augmentations_parameters_can_be_searched():
    model = sklearn.clone(tv.Reconstruction(augment=tv.Mask(0.1))).set_params(augment__drop=0.4)
    assert model.augment.drop == 0.4
