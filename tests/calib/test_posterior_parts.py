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


class Linear(Likelihood):
    """Ten dense observations of zero, whose `slopes` are per standard deviation of the prior."""

    def __init__(self, space, strength):
        size, self.spread, self.gradients = space.dimension, space.spread, 0
        self.slopes = strength * np.random.default_rng(0).normal(size=(10, size)) / size**0.5
        self.mode = np.full(size, 0.5)
        self.starts = self.mode[None]

    def residuals(self, points):
        return (points - 0.5) / self.spread @ self.slopes.T

    def log_density(self, points, settings):
        return -(self.residuals(points) ** 2).sum(axis=1) / 2

    def gradient(self, points, settings):
        self.gradients += 1
        return -self.residuals(points) @ self.slopes / self.spread

    def jacobian(self, point):
        return self.slopes


def test_a_wide_normal_posterior_is_exact_from_few_gradients():
    space = Space(dict.fromkeys((f"x{at}" for at in range(300)), stats.norm()))
    likelihood = Linear(space, strength=20)
    draws = sample(space, likelihood, 1000, np.random.default_rng(0))[0]
    slopes = likelihood.slopes
    covariance = np.linalg.inv(np.eye(300) + slopes.T @ slopes)
    free = (draws - 0.5) / space.spread / covariance.diagonal() ** 0.5
    fixed = likelihood.residuals(draws) / (slopes @ covariance @ slopes.T).diagonal() ** 0.5
    for scores in (free, fixed):  # errors are those of 500 independent draws
        assert abs(scores.mean(axis=0)).max() < 4.5 / np.sqrt(500)
        assert scores.std() == pytest.approx(1, abs=4 / np.sqrt(2 * 500 * scores.shape[1]))
    assert likelihood.gradients < 150  # two in each of 50 glides; a plain leapfrog needs over 250


def test_runs_at_the_mode_do_not_narrow_a_wide_posterior_that_mixes_slowly():
    space = Space({"x": Real(0, 1, size=200)})
    likelihood = Linear(space, strength=2)
    likelihood.gradient = lambda points, settings: 50 - 100 * points  # wrong, so steps are short
    draws = sample(space, likelihood, 100, np.random.default_rng(0))[0]
    shrinking = likelihood.slopes.T @ likelihood.slopes
    variances = np.linalg.inv(np.eye(200) + shrinking).diagonal() * space.spread**2
    assert draws.var() == pytest.approx(variances.mean(), rel=0.05)


class TightProduct(Likelihood):
    """The first two of many coordinates multiply to 0.04, to within 1%. The rest are near 0.5."""

    def __init__(self, dimension, first):
        self.mode = np.r_[first, 0.04 / first, np.full(dimension - 2, 0.5)]
        self.starts = np.tile(self.mode, (dimension + 1, 1))

    def residuals(self, points):
        return 2500 * points[:, 0] * points[:, 1] - 100, 30 * (points[:, 2:] - 0.5)

    def log_density(self, points, settings):
        return -(np.column_stack(self.residuals(points)) ** 2).sum(axis=1) / 2

    def gradient(self, points, settings):
        product, rest = self.residuals(points)
        return -np.column_stack([2500 * product[:, None] * points[:, 1::-1], 30 * rest])

    def jacobian(self, point):
        slopes = 30 * np.eye(len(point))[1:]
        slopes[0, :2] = 2500 * point[1::-1]
        return slopes / np.sqrt(12)

    def is_sure(self, points):
        return np.ones(len(points), bool)


@pytest.mark.parametrize(("dimension", "first"), [(3, 0.8), (6, 0.2), (6, 0.8), (26, 0.8)])
def test_the_sampler_covers_a_curved_ridge_wherever_on_it_the_mode_is(dimension, first):
    space = Space({"x": Real(0, 1, size=dimension)})
    draws = sample(space, TightProduct(dimension, first), 1000, np.random.default_rng(0))[0]
    shares = np.log(draws[:, 0] / 0.04) / np.log(25)  # uniform, as the density is 1 / x
    bar = 1.95 / np.sqrt(60)  # a chain's place along the ridge is one draw, and some are copies
    assert stats.kstest(shares, "uniform").statistic < bar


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
