import pickle
import random

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.utils.estimator_checks import check_estimator

from surrogates import EluNetwork, Linear


def small(**settings):
    return EluNetwork((16, 16), **{"learning_rate": 0.02, "max_steps": 60, **settings})


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("model", [Linear(), small(max_steps=30)], ids=["linear", "network"])
def test_follows_scikit_learn(model):
    check_estimator(model)


@pytest.mark.parametrize("model", [Linear(), small()], ids=["linear", "network"])
def test_units_and_constant_columns_do_not_matter(model):
    X = np.random.default_rng(0).random((40, 3)) * [1, 1, 0] + 0.1
    y = np.column_stack([X[:, 0] ** 2 + X[:, 1], np.full(40, 7.0)])
    plain = model.fit(X, y).predict(X)
    units = [1e-12, 1e9, 3]
    scaled = model.fit(X * units, y * 1e-12).predict(X * units + [0, 0, 1e6])
    np.testing.assert_allclose(scaled * 1e12, plain, atol=1e-4)
    np.testing.assert_allclose(plain[:, 1], 7)


def test_linear_gives_the_textbook_prediction_error():
    x, y = np.random.default_rng(0).normal(size=(2, 12))
    line = stats.linregress(x, y)
    variance = line.stderr**2 * (12 * x.var() * (1 + 1 / 12) + (3 - x.mean()) ** 2)
    mean, std = Linear().fit(x[:, None], y).predict([[3]], return_std=True)
    assert [*mean, *std] == pytest.approx([line.intercept + 3 * line.slope, variance**0.5])


def test_linear_takes_inputs_with_a_fixed_total():
    X = 2.5e6 * np.random.default_rng(0).dirichlet(np.ones(7), 30)
    y = X @ np.arange(7)
    np.testing.assert_allclose(Linear().fit(X[:20], y[:20]).predict(X[20:]), y[20:])


def test_network_learns_two_curved_outputs_to_near_the_noise():
    rng = np.random.default_rng(0)
    X = rng.random((1000, 2))
    y = rng.normal(np.column_stack([np.sin(4 * X[:, 0]), X.prod(axis=1)]), 0.03)
    predicted = EluNetwork(max_steps=1200).fit(X[:300], y[:300]).predict(X[300:])
    assert (np.sqrt(((predicted - y[300:]) ** 2).mean(axis=0)) < 1.5 * 0.03).all()


def test_network_beats_a_plane_on_thirty_points():
    X = np.random.default_rng(0).random((530, 2))
    y = ((X - 0.4) ** 2).sum(axis=1)
    models = EluNetwork(max_steps=900), Linear()
    network, plane = (1 - model.fit(X[:30], y[:30]).score(X[30:], y[30:]) for model in models)
    assert network < plane / 4


def test_network_stops_early_on_noise_even_when_it_is_replicated():
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.random((60, 5)), (3, 1)), np.tile(rng.normal(size=60), 3)
    model = small(max_steps=5000, patience=200).fit(X, y)
    assert model.n_steps_ < 2500
    assert model.score(X, y) < 0.8


@pytest.mark.parametrize("loss, centre", [("mae", 0), ("mse", 2)])
def test_the_loss_picks_median_or_mean(loss, centre):
    model = small(loss=loss, max_steps=200).fit(np.zeros((5, 1)), [0, 0, 0, 0, 10])
    assert model.predict([[0]]) == pytest.approx([centre], abs=0.1)


def test_network_is_seeded_and_leaves_global_generators_alone():
    def state():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return pickle.dumps((random.getstate(), numpy_state, torch.get_rng_state().numpy()))

    X, before = np.random.default_rng(0).random((20, 2)), state()
    with torch.no_grad():
        a, b, c = (small(random_state=s).fit(X, X[:, 0]).predict(X) for s in (1, 1, None))
    assert state() == before
    assert (a == b).all()
    assert (a != c).any()


@pytest.mark.parametrize(
    "setting",
    [
        {"loss": "huber"},
        {"hidden_layers": 5},
        {"batch_size": 0},
        {"learning_rate": 0},
        {"device": "gpu"},
    ],
)
def test_bad_network_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        EluNetwork(**setting).fit([[0], [1]], [0, 1])
