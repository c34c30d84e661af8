import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag

from calib.emulation.neighbourhood import LocalEmulator, Neighbourhood
from calib.inference.synthetic.summaries import Summaries
from calib.inference.synthetic.whitening import Whitening
from calib.problem.goals.groups import Groups
from calib.problem.space.space import Space

SPACE = Space({"a": (0, 1), "b": (0, 1)})


def whitened(covariance, sizes, runs, seed):
    """Of a linear model with this noise: its slopes, runs, their emulator and whitening."""
    rng = np.random.default_rng(seed)
    points, slopes = rng.random((runs, 2)), 5 * rng.normal(size=(2, len(covariance)))
    features = (points - 0.5) @ slopes + rng.multivariate_normal(0 * slopes[0], covariance, runs)
    local = LocalEmulator(SPACE, Neighbourhood(points, np.zeros(runs)), features)
    whiten = Whitening(local.errors(features), local, np.full(sum(sizes), 1e-8), Groups(sizes))
    return slopes, features, local, whiten


def autoregressive(size, correlation):
    return correlation ** abs(np.subtract.outer(range(size), range(size)))


NOISES = {
    "serial": block_diag(autoregressive(15, 0.8), 4 * autoregressive(5, -0.5)),
    "uneven": np.diag(np.geomspace(0.01, 10, 20)),
    "shared": 0.1 * np.eye(20) + np.outer(*[np.sign(np.sin(np.arange(1, 21) ** 2))] * 2),
}


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 1000), st.sampled_from(list(NOISES)), st.integers(5, 40))
def test_pulling_axes_back_is_the_transpose_of_whitening(seed, noise, runs):
    _, features, _, whiten = whitened(NOISES[noise], [15, 5], runs, seed)
    axes = np.random.default_rng(seed).normal(size=(3, 20))
    expected = whiten(features) @ axes.T
    assert features @ whiten.pull_back(axes).T == pytest.approx(expected, rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("noise", NOISES)
def test_summaries_keep_the_information_and_know_their_noise_in_new_runs(noise):
    covariance, kept, ratios, yes = NOISES[noise], [], [], np.ones(2, bool)
    for seed in range(10):
        slopes, features, local, whiten = whitened(covariance, [15, 5], 100, seed)
        summaries = Summaries(local, features, whiten, np.full(20, 1e-8), ~yes, yes)
        projection = summaries.of(np.eye(20))
        true, effects = projection.T @ covariance @ projection, slopes @ projection
        information = effects @ np.linalg.solve(true, effects.T)
        fisher = slopes @ np.linalg.solve(covariance, slopes.T)
        kept.append(np.trace(np.linalg.solve(fisher, information)) / 2)
        ratios.append(np.mean(summaries.variances[:2] / true.diagonal()[:2]))
    # The inverse of a sample covariance of 20 entries in 100 runs would keep about 0.8.
    assert np.mean(kept) > 0.8
    assert np.mean(ratios) == pytest.approx(1, abs=0.25)
