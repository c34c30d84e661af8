import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils.estimator_checks import check_estimator

from surrogates import InterpolationTable

UPPER = np.array([1.0, 2.0, 5.0])


def filled(order, function, **settings):
    table = InterpolationTable(order)
    X = table.design(UPPER, **settings)
    return table.fit(X, function(X))


def test_designs_have_the_published_sizes():
    assert InterpolationTable(1).design([2.5e6] * 7).shape == (182, 7)
    X = InterpolationTable(2).design([2.5e6] * 7)
    assert np.bincount((X > 0).sum(axis=1)).tolist() == [7, 175, 525]


@given(st.integers(0, 1000), st.integers(2, 9), st.integers(1, 9), st.floats(-9, 0.5))
def test_order_two_is_exact_on_bilinear_functions(seed, levels, pair_levels, lower):
    rng = np.random.default_rng(seed)
    slopes, pairs = rng.normal(size=(3, 2)), np.triu(rng.normal(size=(3, 3)), 1)

    def function(X):
        return 4 + X @ slopes + ((X @ pairs) * X).sum(axis=1, keepdims=True)

    table = filled(2, function, lower=lower, levels=levels, pair_levels=pair_levels)
    X = rng.uniform(lower, UPPER, (20, 3))
    np.testing.assert_allclose(table.predict(X), function(X), atol=1e-9)


def test_each_order_misses_exactly_the_higher_interactions():
    def function(X):
        return X[:, 0] ** 2 + X[:, 0] * X[:, 1] + X.prod(axis=1)

    halfway = (0.48**2 + 0.52**2) / 2
    assert filled(1, function).predict([[0.5, 1, 2]]) == pytest.approx([halfway])
    assert filled(2, function).predict([[0.5, 1, 2]]) == pytest.approx([halfway + 0.5])


def test_entries_come_back_averaged_whatever_the_order_and_rounding():
    rng = np.random.default_rng(0)
    X = np.unique(InterpolationTable().design([7, 30, 100, 0]).round(), axis=0)
    y, order = rng.normal(size=(2, len(X))), rng.permutation(2 * len(X))
    table = InterpolationTable().fit(np.vstack([X, X])[order], y.ravel()[order])
    np.testing.assert_allclose(table.predict(X), y.mean(axis=0), atol=1e-12)


def test_it_says_when_points_are_off_its_design():
    scattered = np.random.default_rng(0).random((50, 3))
    with pytest.raises(ValueError, match=r"lack the base point.*design\(upper"):
        InterpolationTable(1).fit(scattered, np.ones(50))
    axes = InterpolationTable(1).design(UPPER)
    with pytest.raises(ValueError, match=r"only the inputs \[0, 1\]"):
        InterpolationTable(2).fit(axes, np.ones(len(axes)))
    with pytest.raises(ValueError, match=r"Input 1 is 2\.5 in row 0"):
        filled(1, lambda X: X[:, 0]).predict([[0, 2.5, 0]])
    with pytest.raises(ValueError, match="bounds for each input"):
        InterpolationTable().design(UPPER, lower=[0, 0])
    with pytest.raises(ValueError, match="order is 3"):
        InterpolationTable(3).design(UPPER)


def test_stray_points_are_counted_and_change_nothing():
    X = InterpolationTable().design(UPPER)
    strays = [[0.5, 0.5, 0.5], [0.33, 0.77, 0], [1, 0.9, 0]]
    with pytest.warns(UserWarning, match="3 of 154 distinct points"):
        table = InterpolationTable().fit([*X, *strays], [*X.sum(axis=1), 99, 99, 99])
    np.testing.assert_allclose(table.predict(strays), np.sum(strays, axis=1))


@pytest.mark.filterwarnings("ignore")
def test_fails_only_the_estimator_checks_that_need_scattered_points():
    results = check_estimator(InterpolationTable(), on_fail=None)
    assert sum(result["status"] == "passed" for result in results) > 15
    for result in results:
        if result["status"] == "failed":
            error = result["exception"]
            assert "not the design" in f"{error} {error.__cause__}", result["check_name"]
