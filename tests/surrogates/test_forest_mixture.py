import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.ensemble import RandomForestRegressor
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.neighbors import KernelDensity
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from surrogates import ForestMixture, _trees, expected_improvement, mixture


def runs(rows=40, features=6):
    rng = np.random.default_rng(0)
    X = rng.random((rows, features))
    return X, np.sin(4 * X[:, 0]) + 3 * X[:, 1] ** 2 + 0.1 * rng.normal(size=rows)


def standardised_tree_predictions():
    X, y = runs()
    samples = ForestMixture(random_state=0).fit(X[:20], y[:20]).predict_trees(X[20:])
    return (samples - samples.mean(1, keepdims=True)) / samples.std(1, keepdims=True)


@pytest.mark.parametrize("rows", [10, 64, 300])
def test_a_tree_equals_scikit_learns_on_the_same_sample(rows):
    X, y = runs(rows)
    X = np.round(X * 16) / 16  # ties, and exact in scikit-learn's single precision
    rng = np.random.default_rng(1)
    counts = rng.multinomial(rows, np.full(rows, 1 / rows), size=5)
    predictions = _trees.predict(_trees.grow(X, y, counts, X.shape[1], 5, rng), X)
    for count, ours in zip(counts, predictions.T, strict=True):
        tree = DecisionTreeRegressor(min_samples_split=5).fit(X, y, sample_weight=count)
        # Two features can cut a sample alike, so only the drawn rows must agree.
        np.testing.assert_allclose(ours[count > 0], tree.predict(X[count > 0]))


def test_the_forest_equals_scikit_learns_within_sampling_error():
    X, y = runs(60)
    trees = 400
    ours = ForestMixture(trees, random_state=0).fit(X[:40], y[:40]).predict_trees(X[40:])
    forest = RandomForestRegressor(trees, max_features=1 / 3, min_samples_split=5, random_state=0)
    theirs = np.transpose([tree.predict(X[40:]) for tree in forest.fit(X[:40], y[:40])])
    for power in (1, 2):
        error = np.sqrt(((ours**power).var(1) + (theirs**power).var(1)) / trees)
        assert (abs((ours**power).mean(1) - (theirs**power).mean(1)) < 4.5 * error).all()


@pytest.mark.parametrize("components", [1, 2, 3])
def test_mixtures_equal_gaussian_mixture_from_the_same_start(components):
    samples = standardised_tree_predictions()
    ours = mixture.fit_mixtures(samples, components)
    for row, members in enumerate(mixture._k_means(samples, components).astype(bool)):
        groups = [samples[row, member] for member in members]
        theirs = GaussianMixture(
            components,
            covariance_type="spherical",
            weights_init=members.mean(axis=1),
            means_init=[[group.mean()] for group in groups],
            precisions_init=[1 / (group.var() + 1e-6) for group in groups],
        ).fit(samples[row, :, None])
        np.testing.assert_allclose(ours.weights[row], theirs.weights_, atol=1e-7)
        np.testing.assert_allclose(ours.means[row], theirs.means_[:, 0], atol=1e-7)
        np.testing.assert_allclose(ours.stds[row] ** 2, theirs.covariances_, atol=1e-7)


def test_mixtures_are_as_likely_as_gaussian_mixtures_own():
    samples = standardised_tree_predictions()
    weights, means, stds = (part[:, None] for part in mixture.fit_mixtures(samples, 3))
    density = weights * np.exp(-0.5 * ((samples[..., None] - means) / stds) ** 2) / stds
    ours = np.log(density.sum(axis=2) / np.sqrt(2 * np.pi)).mean(axis=1)
    theirs = [GaussianMixture(3, random_state=0).fit(z).score(z) for z in samples[..., None]]
    difference = ours - theirs
    assert difference.mean() > -3 * difference.std() / np.sqrt(len(samples))


@given(arrays(float, (3, 12), elements=st.integers(-3, 3).map(float)), st.integers(1, 5))
def test_a_mixture_keeps_the_mean_and_spread_of_its_samples(samples, components):
    fitted = mixture.fit_mixtures(samples, components)
    np.testing.assert_allclose(fitted.weights.sum(axis=1), 1)
    np.testing.assert_allclose(fitted.mean(), samples.mean(axis=1), atol=1e-9)
    np.testing.assert_allclose(fitted.std(), samples.std(axis=1), rtol=1e-5)


def test_expected_improvement_equals_that_of_draws_from_the_mixture():
    X, y = runs()
    model = ForestMixture(random_state=0).fit(X, y)
    weights, means, stds = (part[0] for part in model.predict_distribution(X[:1]))
    rng = np.random.default_rng(0)
    component = rng.choice(3, 200_000, p=weights)
    gains = np.maximum(y[0] - rng.normal(means[component], stds[component]), 0)
    assert model.expected_improvement(X[:1], y[0])[0] == pytest.approx(
        gains.mean(), abs=4 * gains.std() / np.sqrt(len(gains))
    )


@pytest.mark.parametrize(
    "density", [GaussianMixture(1), GaussianMixture(1, covariance_type="tied"), None]
)
def test_one_component_is_the_mean_and_variance_baseline(density):
    X, y = runs()
    model = ForestMixture(50, n_components=1, density=density, random_state=0).fit(X, y)
    np.testing.assert_allclose(
        model.expected_improvement(X[:5], 2.0),
        expected_improvement(*model.predict(X[:5], return_std=True), 2.0),
        rtol=1e-4,
    )


def test_a_kernel_density_is_integrated_to_its_closed_form():
    X, y = runs()
    model = ForestMixture(50, density=KernelDensity(bandwidth=0.3), random_state=0).fit(X, y)
    trees = model.predict_trees(X[:5])
    exact = expected_improvement(trees, 0.3 * trees.std(1, keepdims=True), 2.0).mean(axis=1)
    np.testing.assert_allclose(model.expected_improvement(X[:5], 2.0), exact, atol=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("density", [None, BayesianGaussianMixture(n_components=3)])
def test_identical_tree_predictions_are_a_point_mass(density):
    X, _ = runs()
    model = ForestMixture(density=density).fit(X, np.full(len(X), 0.1))
    assert model.expected_improvement(X[:3], 0.1).tolist() == [0, 0, 0]
    assert model.expected_improvement(X[:3], 1.1) == pytest.approx(1)


def test_ten_runs_already_rank_candidates():
    X, y = runs(110, 817)
    model = ForestMixture(random_state=0).fit(X[:10], y[:10])
    assert len(np.unique(model.expected_improvement(X[10:], y[:10].min()))) == 100


@pytest.mark.parametrize("unit", [2.0**-40, 2.0**30])
def test_units_do_not_matter(unit):
    X, y = runs()
    plain, scaled = (
        ForestMixture(random_state=0).fit(X * u, y * u).expected_improvement(X * u, u) / u
        for u in (1.0, unit)
    )
    np.testing.assert_allclose(scaled, plain)


def test_each_output_has_its_own_distribution():
    X, y = runs()
    model = ForestMixture(50, random_state=0).fit(X, np.column_stack([y, np.full_like(y, 7)]))
    mean, std = model.predict(X[:4], return_std=True)
    assert (mean[:, 1] == 7).all() and (std[:, 1] == 0).all() and (std[:, 0] > 0).all()
    np.testing.assert_allclose(model.predict_distribution(X[:4]).mean(), mean)


def test_points_are_predicted_alike_in_blocks(monkeypatch):
    X, y = runs()
    model = ForestMixture(20, random_state=0).fit(X, np.column_stack([y, -y]))
    whole = *model.predict(X, return_std=True), model.expected_improvement(X, 1.0)
    monkeypatch.setattr("surrogates.forest._BLOCK", 7)
    monkeypatch.setattr(mixture, "_BLOCK", 3)
    blocks = *model.predict(X, return_std=True), model.expected_improvement(X, 1.0)
    np.testing.assert_allclose(blocks, whole)


def test_follows_scikit_learns_conventions():
    check_estimator(ForestMixture(20), on_skip=None)


@pytest.mark.parametrize(
    "settings",
    [{"n_estimators": 0}, {"max_features": 3}, {"density": GaussianMixture}, {"density": "gmm"}],
)
def test_bad_settings_are_named(settings):
    with pytest.raises((TypeError, ValueError), match=next(iter(settings))):
        ForestMixture(**settings).fit(*runs())
