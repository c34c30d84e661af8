import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import calib
from calib.problem.space.space import Space
from calib.records.runs import run_seed

DRAWS = 2000


def draws(prior):
    space = Space(Space({"x": prior}).describe())  # as a store gives it back
    points = space.sample(np.random.default_rng(0), DRAWS)
    values = [space.decode(point) for point in points]
    np.testing.assert_allclose([space.encode(value) for value in values], points, atol=1e-7)
    return np.array([value["x"] for value in values])


@pytest.mark.parametrize(
    ("prior", "truth"),
    [
        ((2, 5), stats.uniform(2, 3)),
        (calib.Real(1e-3, 10, log=True), stats.loguniform(1e-3, 10)),
        *[(prior, prior) for prior in (stats.norm(3, 2), stats.gamma(2), stats.beta(2, 5))],
        (stats.Normal(mu=1, sigma=2), stats.norm(1, 2)),
    ],
)
def test_the_cube_maps_to_the_prior(prior, truth):
    values = draws(prior)
    assert stats.kstest(values, truth.cdf).pvalue > 1e-4
    assert stats.kstest(values + 0.3 * values.std(), truth.cdf).pvalue < 1e-4


@pytest.mark.parametrize(
    ("prior", "truth"), [(calib.Integer(1, 4), stats.randint(1, 5)), (stats.binom(4, 0.4),) * 2]
)
def test_whole_numbers_get_their_masses(prior, truth):
    values, counts = np.unique(draws(prior), return_counts=True)
    assert stats.chisquare(counts, DRAWS * truth.pmf(values)).pvalue > 1e-4


def test_joint_priors_keep_their_dependence():
    covariance = np.array([[1.0, 1.6], [1.6, 4.0]])
    offsets = draws(stats.multivariate_normal([1, -1], covariance)) - [1, -1]
    distances = (offsets * np.linalg.solve(covariance, offsets.T).T).sum(axis=1)
    assert stats.kstest(distances, stats.chi2(2).cdf).pvalue > 1e-4
    shares = draws(stats.dirichlet([2, 3, 5]))
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert stats.kstest(shares[:, 1], stats.beta(3, 7).cdf).pvalue > 1e-4


@given(st.floats(1e-12, 1e9), st.floats(1.001, 1e6), st.booleans(), st.floats(0, 1))
def test_values_stay_in_range_and_map_back(low, ratio, log, coordinate):
    parameter = calib.Real(low, low * ratio, log=log)
    value = parameter.decode(np.array([coordinate]))
    assert low <= value <= low * ratio
    assert parameter.encode(value)[0] == pytest.approx(coordinate, abs=1e-9)


@given(st.integers(0, 2**64))
def test_seeds_are_distinct_and_fit_31_bits(study_seed):
    seeds = {run_seed(study_seed, replicate) for replicate in range(2000)}
    assert len(seeds) == 2000
    assert min(seeds) >= 0 and max(seeds) < 2**31


def test_every_kind_of_parameter_reaches_the_simulator_and_is_recovered():
    parameters = {
        "count": calib.Integer(1, 20),
        "rates": calib.Real(0.1, 10, log=True, size=2),
        ("east", "north"): stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]]),
        "shift": stats.norm(0, 2),
        "people": 763,
    }

    def simulator(params):
        assert type(params["count"]) is int and params["people"] == 763
        return np.hstack([params[name] for name in ("count", "rates", "east", "north", "shift")])

    truth = [7, 0.5, 3, 1, -0.5, 2]
    fit = calib.calibrate(simulator, parameters, truth, budget=40, store="s.calib")
    np.testing.assert_allclose(simulator(fit.best), truth, atol=1e-2)
    assert {"count", "rates[1]", "east", "people"} <= set(fit.runs)
    assert calib.load("s.calib").runs.equals(fit.runs)


@pytest.mark.parametrize("seed", range(3))
def test_whole_numbers_alone_are_found_exactly(seed):
    parameters = {"a": calib.Integer(0, 2), "b": calib.Integer(1, 50), "c": calib.Integer(-5, 5)}

    def simulator(params):
        return (params["a"] + 1) * np.sqrt(np.arange(10) + params["b"]) + params["c"]

    truth = {"a": 2, "b": 11, "c": -3}
    fit = calib.calibrate(
        simulator, parameters, simulator(truth), budget=50, seed=seed, store=":memory:"
    )
    assert fit.best == truth


def test_a_budget_larger_than_the_space_is_fine():
    parameters = {"n": calib.Integer(0, 2)}
    fit = calib.calibrate(lambda p: p["n"] / 3, parameters, 0.7, budget=30, store=":memory:")
    assert fit.best == {"n": 2}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"parameters": {"x": (5, 1)}}, r"'x'.*\(5, 1\) is reversed.*Swap"),
        ({"parameters": {"x": (1, 1)}}, "empty.*bare number"),
        ({"parameters": {"x": (0, np.inf)}}, "high is inf.*finite"),
        ({"parameters": {"x": (np.nan, 1)}}, "low is nan"),
        ({"parameters": {"x": ("0", "1")}}, "low is '0'"),
        ({"parameters": {"x": {"low": 0, "high": 1, "log": True}}}, "reaches zero"),
        ({"parameters": {"x": {"low": 0, "high": 1, "start": 2}}}, "start=2"),
        ({"parameters": {"x": {"low": 0, "hihg": 1}}}, "Did you mean 'high'"),
        ({"parameters": {"x": {"low": 0.5, "high": 3, "type": "integer"}}}, "whole number"),
        ({"parameters": {"x": {"low": 0, "high": 1, "size": 10**12}}}, "limit"),
        ({"parameters": {"x": {"low": 1, "high": 2, "log": "false"}}}, "log is 'false'"),
        ({"parameters": {"x": {"type": ["real"]}}}, "not one of 'real'"),
        ({"parameters": {"x": {"type": "fixed"}}}, "missing.*'value'"),
        ({"parameters": {"x": stats.norm("0", 1)}}, "must be numbers"),
        ({"parameters": {"x": stats.rv_discrete(values=([0.5, 1], [0.4, 0.6]))}}, "only 60%"),
        ({"parameters": {"x": (0, 1, 2)}}, "not a parameter"),
        ({"parameters": {"x": stats.norm(0, -1)}}, "median is nan"),
        ({"parameters": {"x": stats.gamma}}, "frozen"),
        ({"parameters": {("x", "y"): (0, 1)}}, "joint prior on 2"),
        ({"parameters": {"loss": (0, 1)}}, "'loss' is taken"),
        ({"parameters": {"x": 3}}, "nothing to search"),
        ({"parameters": {}}, "must map names"),
        ({"budget": 0}, "budget is 0.*at least 1"),
        ({"budget": 2.5}, "budget is 2.5"),
        ({"seed": -1}, "seed is -1"),
        ({"method": "atuo"}, "Did you mean 'auto'"),
        ({"observed": {"y": [np.nan]}}, "no value"),
        ({"observed": {"y": [np.inf]}}, "finite"),
        ({"observed": {"y": ["many"]}}, "finite numbers"),
        ({"scale": {"z": 1}}, "scale names 'z'"),
        ({"scale": 0}, "positive"),
        ({"scale": [1, 2, 3]}, "each of its 2"),
        ({"simulator": lambda beta, gamma, delta: 0}, "params is a dict"),
    ],
)
def test_bad_input_is_refused_before_any_run(change, words):
    calls = []
    call = {"simulator": calls.append, "parameters": {"x": (0, 1)}, "observed": {"y": [1, 2]}}
    with pytest.raises(ValueError, match=words):
        calib.calibrate(**call | change)
    assert not calls


def test_a_discrete_prior_is_searched():
    fit = calib.calibrate(lambda p: p["n"], {"n": stats.poisson(3)}, 5, budget=15, store=":memory:")
    assert fit.best == {"n": 5}
