import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.utils.estimator_checks import check_estimator

from surrogates import GaussianProcess
from surrogates.gaussian_process.kernel import CONSTANT, Kernel
from surrogates.gaussian_process.likelihood import Hyperprior, negative_log_likelihood
from surrogates.gaussian_process.posterior import Posterior


def test_the_posterior_matches_scikit_learn():
    rng = np.random.default_rng(0)
    inputs, outputs, points = rng.normal(size=(15, 3)), rng.normal(size=(15, 2)), rng.random((5, 3))
    metric, nugget = np.array([0.2, 1.0, 3.0]), rng.uniform(0.01, 0.1, 15)
    ours = Posterior(Kernel(np.full(3, 0.7), metric), inputs, outputs, nugget)
    kernel = CONSTANT + 0.7 * kernels.DotProduct(0, "fixed") + kernels.Matern(metric**-0.5, nu=2.5)
    theirs = GaussianProcessRegressor(kernel, alpha=nugget, optimizer=None)
    mean, std = theirs.fit(inputs, outputs - ours.level).predict(points, return_std=True)
    np.testing.assert_allclose(ours.mean(points), mean + ours.level, atol=1e-7)
    np.testing.assert_allclose(ours.uncertainty(points), std[:, 0] ** 2, atol=1e-7)


@pytest.mark.parametrize("dimension", [1, 4, 60])
@pytest.mark.parametrize("curvature", [None, (-1, 1)])
def test_gradients_match_differences(dimension, curvature):
    rng = np.random.default_rng(dimension)
    inputs, outputs = rng.normal(size=(12, dimension)), rng.normal(size=(12, 3))
    prior = Hyperprior.of(dimension, [(-2, 1), (-1, 2)], curvature)
    logs = prior.centres + 0.3 * rng.normal(size=len(prior.centres))
    arguments = prior, inputs, outputs, rng.random((2, 12)), 2.5
    numeric = approx_fprime(logs, lambda at: negative_log_likelihood(at, *arguments)[0], 1e-6)
    np.testing.assert_allclose(negative_log_likelihood(logs, *arguments)[1], numeric, atol=1e-3)
    kernel, point = prior.unpack(logs)[0], rng.normal(size=dimension)
    numeric = approx_fprime(point, lambda at: kernel(at[None], inputs)[0], 1e-6)
    np.testing.assert_allclose(kernel.with_gradient(point, inputs)[1], numeric, atol=1e-5)
    weights, decay = rng.normal(size=(1, 12)), kernel.with_decay(point[None], inputs)[1]
    pulled = kernel.pull_back(point[None], inputs, decay, weights)
    np.testing.assert_allclose(pulled, weights @ numeric, atol=1e-4)


def test_it_learns_each_outputs_noise_and_its_intervals_cover():
    rng = np.random.default_rng(0)
    noise = np.array([0.02, 0.3])

    def sample(count):
        X = rng.uniform(0, 1e6, (count, 3))
        signal = np.column_stack([np.sin(X[:, 0] / 3e5), X[:, 0] * X[:, 1] / 1e12])
        return X, signal + noise * rng.normal(size=(count, 2))

    model, (X, y) = GaussianProcess().fit(*sample(200)), sample(2000)
    mean, std = model.predict(X, return_std=True)
    # 200 runs give a standard deviation to 5%, which moves a 90% interval's coverage by 0.017.
    np.testing.assert_allclose(model.noise_std_, noise, rtol=0.2)
    np.testing.assert_allclose((abs(y - mean) < 1.645 * std).mean(axis=0), 0.9, atol=0.06)


def test_it_follows_scikit_learns_conventions():
    check_estimator(GaussianProcess(tuning_runs=60))
