import numpy as np
import pandas as pd
import pytest

from twoviews.linear import AugmentedRidge, Gaussian, JointEmbedding, Reconstruction
from twoviews.studies import datasets, linear


@pytest.mark.parametrize(
    ("method", "estimator"),
    [("joint-embedding", JointEmbedding), ("reconstruction", Reconstruction), ("supervised", AugmentedRidge)],
)
def test_gaps_from_moments_equal_those_of_the_estimators_on_rows(method, estimator):
    rng = np.random.default_rng(0)
    Z = 50 * rng.standard_normal((400, 4))
    draw = linear.Draw(Z, np.eye(3)[Z[:, :3].argmax(axis=1)], rng)
    n = draw.sizes[4]
    noisy = draw.noisy(1e6, n)
    X, Y = draw.rows[:n, :8] * np.sqrt(np.r_[np.ones(4), noisy.gamma[4:]]), draw.rows[:n, 8:]

    def loss(d):
        model = estimator(augment=Gaussian(noisy.theta[:d]), nuisance=noisy.gamma[:d], alignment=0.3, shrinkage=0)
        model.set_params(center=False)
        if method == "supervised":
            predicted = model.fit(X[:, :d], Y).predict(X[:, :d])
        else:
            embedded = model.set_params(n_components=4).fit_transform(X[:, :d])
            predicted = embedded @ np.linalg.lstsq(embedded, Y)[0]
        return np.square(Y - predicted).sum() / n

    assert abs(loss(8) - loss(4)) > 1e-4
    assert noisy.outcome(method, 0.3)["gap"] == pytest.approx(abs(loss(8) - loss(4)), rel=1e-6)


@pytest.mark.parametrize("name", ["mnist", "kmnist"])
def test_the_paper_reproduces(data, name):
    Z, Y = datasets.load(datasets.find(data, [name])[name])
    if name == "mnist":
        assert Z.var(axis=0).sum() == pytest.approx(datasets.MNIST_VARIANCE, rel=1e-3)
    draws = (linear.Draw(Z, Y, np.random.default_rng(index)) for index in range(5))
    rows = pd.DataFrame(row for draw in draws for row in linear.around_thresholds(draw))
    weak, strong = linear.headline(rows.assign(dataset=name)).itertuples()
    assert weak.alpha_rc <= weak.alpha_je
    assert strong.alpha_rc > 5 * strong.alpha_je
    assert strong.drop_je >= 5
    assert strong.drop_rc >= 5
