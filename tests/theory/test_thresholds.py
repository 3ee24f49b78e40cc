import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

from twoviews.core.errors import InputError
from twoviews.linear import AugmentedRidge, Gaussian
from twoviews.theory.thresholds import thresholds

seeds = st.integers(0, 2**32 - 1)


def keeps_only_signal(method, s, gamma, theta, alpha):
    """Solve the method's matrix problem, knowing nothing of the thresholds."""
    C = np.diag(np.r_[s, gamma])
    S = C + np.diag(theta + alpha**2 * np.r_[0 * s, gamma])
    if method == "je":
        kept = linalg.eigh(C, S)[1][:, -len(s) :]
    else:
        kept = linalg.svd(C @ linalg.inv(linalg.sqrtm(S)))[2][: len(s)].T
    return np.abs(kept[len(s) :]).max() < 1e-9


@given(seeds, st.sampled_from(["je", "rc"]))
def test_the_signal_is_kept_just_above_the_threshold_and_lost_just_below(seed, method):
    rng = np.random.default_rng(seed)
    s, gamma, theta = 10 ** rng.uniform(-1, 1, 4), 10 ** rng.uniform(-2, 2, 3), 10 ** rng.uniform(-1, 1, 7)
    alpha = getattr(thresholds(s, gamma, signal_theta=theta[:4], noise_theta=theta[4:]), f"alpha_{method}")
    assert keeps_only_signal(method, s, gamma, theta, alpha * 1.001)
    assert alpha == 0 or not keeps_only_signal(method, s, gamma, theta, alpha * 0.999)


def test_supervised_learning_ignores_the_noise_in_either_limit():
    def weight_on_noise(rows, alignment):
        rng, gamma = np.random.default_rng(0), np.r_[0, 0, np.full(10, 25.0)]
        X = rng.normal(size=(rows, 12)) * np.sqrt(np.maximum(gamma, 1))
        y = X[:, 0] - X[:, 1] + rng.normal(size=rows)
        model = AugmentedRidge(augment=Gaussian(0.1), nuisance=gamma, alignment=alignment, shrinkage=0, center=False)
        signal, noise = np.split(model.fit(X, y).coef_, [2])
        return np.linalg.norm(5 * noise) / np.linalg.norm(signal)

    assert weight_on_noise(40, alignment=0) > 0.2
    assert weight_on_noise(40, alignment=30) < 0.01
    assert weight_on_noise(100_000, alignment=0) < 0.02


@given(seeds)
def test_the_crossover_separates_the_winners(seed):
    rng = np.random.default_rng(seed)
    s, theta = rng.uniform(0.1, 5, (2, 4))
    crossover = thresholds(s, 1, signal_theta=theta).crossover
    weak, even, strong = (thresholds(s, crossover * factor, signal_theta=theta) for factor in (0.9, 1, 1.1))
    assert weak.alpha_rc < weak.alpha_je
    assert even.alpha_rc == pytest.approx(even.alpha_je)
    assert strong.alpha_rc > strong.alpha_je


def test_joint_embedding_stays_bounded_and_reconstruction_grows_with_the_root_of_the_noise():
    loud, louder = (thresholds([4, 1], gamma, signal_theta=1, noise_theta=1) for gamma in (1e8, 1e10))
    assert (loud.alpha_je, louder.alpha_je) == pytest.approx((1, 1))
    assert louder.alpha_rc / loud.alpha_rc == pytest.approx(10)


@pytest.mark.parametrize("noise", [[], 0, [0, 0]])
def test_without_noise_no_alignment_is_needed(noise):
    found = thresholds([2, 1], noise, signal_theta=3)
    assert (found.alpha_je, found.alpha_rc) == (0, 0)


@pytest.mark.parametrize(
    ("signal", "noise", "options", "message"),
    [
        ([1, 0], 1, {}, "all above 0"),
        ([], 1, {}, "at least one"),
        (1, [1, -2], {}, r"noise\[1\] is -2"),
        ([np.nan], 1, {}, r"signal\[0\] is nan"),
        (np.eye(2), 1, {}, "eigenvalues"),
        ("loud", 1, {}, "must be a number"),
        ([1, 2, 3], 1, {"signal_theta": [1, 2]}, "2 values for 3 directions"),
    ],
)
def test_bad_variances_are_refused(signal, noise, options, message):
    with pytest.raises(InputError, match=message):
        thresholds(signal, noise, **options)
