import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import BayesianRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from surrogates import EluNetwork, ForestMixture, Linear, Mixture
from surrogates.regressors import distribution, for_outputs, has_distribution

X = np.random.default_rng(0).random((30, 2))


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize(
    "model",
    [Linear(), ForestMixture(20), BayesianRidge(), make_pipeline(StandardScaler(), Linear())],
)
def test_a_distribution_has_the_models_own_mean(model, outputs):
    model = for_outputs(model, outputs).fit(X, np.sin(3 * X[:, :outputs]).squeeze())
    assert has_distribution(model)
    assert distribution(model, X).mean() == pytest.approx(model.predict(X))


def test_point_predictions_are_no_distribution():
    assert not any(has_distribution(for_outputs(model, 2)) for model in (SVR(), EluNetwork()))


def test_draws_follow_their_mixture():
    weights, means, stds = parts = np.array([[0.2, 0.0, 0.8], [-3, 9, 1], [0.5, 1, 2]])
    rng = np.random.default_rng(0)
    draws = Mixture(*parts[:, None]).draws(rng.random(5000), rng.normal(size=5000))[:, 0]
    assert (
        stats.kstest(draws, lambda x: stats.norm.cdf(x[:, None], means, stds) @ weights)[1] > 1e-3
    )
