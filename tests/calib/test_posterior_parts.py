import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from calib import Real
from calib.inference.likelihood import Likelihood
from calib.inference.sampling import sample
from calib.problem.space.space import Space
from surrogates.gaussian_process.kernel import Kernel
from surrogates.gaussian_process.posterior import Posterior


class TwoModes(Likelihood):
    centres = np.array([[0.2, 0.3], [0.8, 0.6]])

    def __init__(self, found):
        self.mode, self.starts = self.centres[found], self.centres

    def log_density(self, points, settings):
        narrow, wide = map(stats.multivariate_normal, self.centres, (1e-4, 1e-3))
        return np.logaddexp(np.log(0.3) + narrow.logpdf(points), np.log(0.7) + wide.logpdf(points))


@pytest.mark.parametrize("found", [0, 1])
def test_the_sampler_weighs_modes_whichever_was_found(found):
    space = Space({"a": (0, 1), "b": (0, 1)})
    draws = sample(space, TwoModes(found), 3000, np.random.default_rng(0))[0]
    first = draws[:, 0] < 0.5
    assert first.mean() == pytest.approx(0.3, abs=4 * np.sqrt(0.21 / 1000))
    assert draws[first].std(axis=0) == pytest.approx(0.01, rel=4 / np.sqrt(2 * 300))


class TightSum(Likelihood):
    """The first three of many coordinates sum to a half, to within a thousandth."""

    def __init__(self, dimension):
        self.slopes = 1000.0 * (np.arange(dimension) < 3)
        self.mode = np.where(self.slopes, 1 / 6, 0.5)
        self.starts = self.mode[None]

    def log_density(self, points, settings):
        return -((points @ self.slopes - 500) ** 2) / 2

    def gradient(self, points, settings):
        return -np.outer(points @ self.slopes - 500, self.slopes)

    def jacobian(self, point):
        return self.slopes[None] / np.sqrt(12)


@pytest.mark.parametrize("dimension", [4, 40, 400])
def test_the_sampler_follows_a_thin_ridge_to_the_bounds_at_any_dimension(dimension):
    space, likelihood = Space({"x": Real(0, 1, size=dimension)}), TightSum(dimension)
    draws = sample(space, likelihood, 1000, np.random.default_rng(0))[0]
    bar = 1.95 / np.sqrt(250)  # as if a quarter of the draws were independent
    assert stats.kstest(2 * draws[:, 0], stats.beta(1, 2).cdf).statistic < bar
    assert stats.kstest(draws @ likelihood.slopes - 500, "norm").statistic < bar
    assert stats.kstest(draws[:, -1], "uniform").statistic < bar


@settings(max_examples=15, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 3))
def test_each_component_is_a_plain_gaussian_process(seed, dimension):
    rng = np.random.default_rng(seed)
    inputs, queries = rng.normal(size=(12, dimension)), rng.normal(size=(3, dimension))
    outputs = np.sin(inputs[:, :1]) * [1, 0] + 0.1 * rng.normal(size=(12, 2))
    kernel, nugget = Kernel(np.ones(dimension), np.ones(dimension)), rng.uniform(0.1, 1, 12)
    process = Posterior(kernel, inputs, outputs, nugget).given(outputs, own_noise=True)
    mean, variance = process.predict(queries)
    for column, ratio in enumerate(process.ratios):
        matrix, cross = kernel(inputs, inputs) + np.diag(ratio * nugget), kernel(queries, inputs)
        centred = outputs[:, column] - process.level[column]
        expected = process.level[column] + cross @ np.linalg.solve(matrix, centred)
        unexplained = (
            kernel(queries, queries) - cross @ np.linalg.solve(matrix, cross.T)
        ).diagonal()
        held_out = centred[0] - matrix[0, 1:] @ np.linalg.solve(matrix[1:, 1:], centred[1:])
        assert mean[:, column] == pytest.approx(expected, abs=1e-6)
        assert variance[:, column] == pytest.approx(
            process.amplitudes[column] * unexplained, rel=1e-4
        )
        assert process.held_out_errors()[0, column] == pytest.approx(held_out, abs=1e-6)
    plain = cross @ np.linalg.solve(kernel(inputs, inputs) + np.diag(nugget), cross.T)
    unexplained = (kernel(queries, queries) - plain).diagonal()
    assert process.uncertainty(queries) == pytest.approx(unexplained, rel=1e-4)
