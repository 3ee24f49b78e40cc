import numpy as np
import pytest

import twoviews as tv


@pytest.mark.parametrize("d", [12, 700])
def test_rows_without_a_target_teach_only_the_nuisance(paired, d):
    X, item, signal = paired(items=60, d=d)
    known = item < 25
    within = X - np.array([X[item == each].mean(axis=0) for each in item])
    x, y = X[known] - X[known].mean(axis=0), signal[known] - signal[known].mean(axis=0)
    C = x.T @ x / len(x)
    S = C + 4 * within.T @ within / 60 + 0.01 * np.trace(C) / d * np.eye(d)

    model = tv.AugmentedRidge(alignment=2, shrinkage=0.01)
    model.fit(X, np.where(known[:, None], signal, np.nan), replicates=item)
    np.testing.assert_allclose(model.coef_, np.linalg.solve(S, x.T @ y / len(x)).T, atol=1e-8)
    np.testing.assert_allclose(model.predict(X[known]).mean(axis=0), signal[known].mean(axis=0))


def test_some_target_is_needed(paired):
    X, item, _ = paired(items=10)
    with pytest.raises(tv.InputError, match="y"):
        tv.AugmentedRidge().fit(X, np.full(20, np.nan), replicates=item)
