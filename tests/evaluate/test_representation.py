import numpy as np
import pytest
import scipy.linalg
import scipy.stats
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from twoviews.core.errors import InputError
from twoviews.evaluate.representation import knn_predict, lidar, linear_probe, nearest, rankme, view_spectrum


@pytest.mark.parametrize("shape", [(200, 12), (12, 200)])
def test_rankme_is_the_entropy_of_the_singular_values(shape):
    z = np.random.default_rng(0).normal(size=shape) * np.linspace(0.1, 3, shape[1])
    assert rankme(z) == pytest.approx(np.exp(scipy.stats.entropy(scipy.linalg.svdvals(z))))


def test_collapsed_features_score_one_or_nothing():
    assert rankme(np.ones((50, 8))) == pytest.approx(1, abs=1e-4)
    assert rankme(np.zeros((50, 8))) == lidar(np.ones((50, 2, 8))) == 0
    assert len(view_spectrum(np.ones((50, 2, 8)))) == 0


def test_lidar_equals_its_definition_and_ignores_directions_of_pure_noise():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(400, 1, 10)) * np.repeat([10, 0], [3, 7]) + rng.normal(size=(400, 20, 10))
    within = np.mean([np.cov(views.T) for views in z], axis=0)
    eigenvalues = scipy.linalg.eigvalsh(np.cov(z.mean(1).T), within)
    assert lidar(z, delta=1e-12) == pytest.approx(np.exp(scipy.stats.entropy(eigenvalues)))
    assert lidar(z) == pytest.approx(3, abs=0.1)
    assert lidar(z * 1e-6) == pytest.approx(lidar(z))


def test_view_spectrum_of_a_gaussian_is_the_powers_of_its_correlation():
    rng, rho = np.random.default_rng(0), 0.8
    x = np.sqrt(rho) * rng.normal(size=(100_000, 1)) + np.sqrt(1 - rho) * rng.normal(size=(100_000, 2))
    assert view_spectrum(x[..., None] ** [1, 2, 3]) == pytest.approx([rho, rho**2, rho**3], abs=0.03)


def test_view_spectrum_is_not_fooled_by_more_features_than_originals():
    assert view_spectrum(np.random.default_rng(0).normal(size=(200, 4, 300))).max() < 0.35


@pytest.mark.parametrize("rows", [60, 1200])
def test_the_probe_equals_converged_logistic_regression(rows):
    x, y = load_digits(return_X_y=True)
    peer = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000, tol=1e-7)).fit(x[:rows], y[:rows])
    ours = linear_probe(x[:rows], y[:rows].astype(str))
    assert ours.score(x[1200:], peer.predict(x[1200:]).astype(str)) > 0.995


def test_knn_equals_scikit_learn():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(500, 6)), rng.choice(["a", "b", "c"], 400)
    peer = KNeighborsClassifier(20, metric="cosine", weights=lambda distance: np.exp(-distance / 0.1)).fit(x[:400], y)
    assert (knn_predict(x[:400], y, x[400:]) == peer.predict(x[400:])).all()
    assert (nearest(x[:400], k=5)[0] == peer.kneighbors(n_neighbors=5)[1]).all()


def test_bad_input_is_named():
    with pytest.raises(InputError, match="not finite"):
        rankme([[np.nan, 1]])
    with pytest.raises(InputError, match="originals × views × features"):
        lidar(np.ones((4, 4)))
    with pytest.raises(InputError, match="two classes"):
        linear_probe(np.eye(3), [1, 1, 1])
