"""What the summary and the report say of fits that went wrong in known ways."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import calib
from calib.problem.goals.error_model import ErrorModel
from calib.problem.goals.observations import Observations
from calib.report import Evidence, findings, outliers

T = np.arange(30.0)
RANGES = {"size": (20, 200), "rate": (0.05, 0.5)}
ERRORS = stats.norm.ppf((11 * T % 30 + 0.5) / 30)


def decay(params):
    return params["size"] * np.exp(-params["rate"] * T)


def counted(params, seed):
    return np.random.default_rng(seed).poisson(decay(params))


TRUE = decay({"size": 80, "rate": 0.1})


def calibrate(simulator, parameters, observed, budget=30, **options):
    """The fit and its findings, which must agree with its summary and follow `reliable`."""
    fit = calib.calibrate(
        simulator, parameters, observed, budget=budget, store=":memory:", **options
    )
    found, notes = findings(Evidence(fit)), fit.notes
    cautions = {topic: one.reason for topic, one in found.items() if one.tone == "caution"}
    assert set(notes) <= set(cautions.values())
    assert {topic for topic in cautions if cautions[topic] not in notes} <= {"runs", "floor"}
    assert str(fit.reliability) in str(fit) and (found["posterior"].answer == "Yes") == fit.reliable
    return fit, found


@pytest.mark.parametrize("simulator", [decay, counted])
def test_nothing_is_green_while_the_posterior_is_untested(simulator):
    fit, found = calibrate(simulator, RANGES, TRUE + ERRORS, 8, noise=calib.Normal(1))
    assert not fit.reliable and "good" not in {one.tone for one in found.values()}
    for text in (found["runs"].reason, fit.notes[0]):
        assert f"bout {fit.reliability.more_runs} more" in text


@pytest.mark.parametrize(
    ("simulator", "code", "days", "noise"),
    [
        (decay, -9999, [3, 9, 17, 21], None),
        (decay, -999, list(range(10, 20)), calib.Normal(1)),
        (decay, 9999, [12], calib.NegativeBinomial()),
        (counted, 9999, [12], None),
    ],
)
def test_observations_that_dominate_the_misfit_are_named(simulator, code, days, noise):
    observed = (TRUE + ERRORS).round()
    observed[days] = code
    fit, _ = calibrate(simulator, RANGES, observed, noise=noise)
    assert Evidence(fit).outliers["index"].tolist() == days
    assert f"of {code} (at {days[0]}" in fit.notes[0]
    assert "widen it" not in str(fit).lower()


@given(st.integers(0, 10**6), st.floats(0.02, 500), st.integers(10, 300), st.booleans())
def test_plain_counts_hold_no_outlier_but_a_code_among_them_is_one(seed, peak, days, stated):
    means = peak * np.exp(-(np.linspace(-3, 3, days) ** 2) / 2)
    counts = np.random.default_rng(seed).poisson(means).astype(float)

    def found(observed):
        goal = Observations(observed, noise=calib.Poisson() if stated else None)
        errors = ErrorModel(goal, scale := goal.scale([]))
        return outliers.dominating(errors, (means - observed) / scale, np.zeros((1, 0)))

    assert found(counts).empty
    counts[seed % days] = 99999
    assert found(counts)["index"].tolist() == [seed % days]


def test_outliers_that_the_noise_allows_for_are_not_named():
    observed = np.where(T == 12, 300, TRUE + ERRORS)
    assert "data" not in calibrate(decay, RANGES, observed, noise=calib.StudentT(1))[1]


def test_knots_past_the_data_are_undetermined_and_their_prior_has_no_bound():
    knots = np.arange(7)
    walk = stats.multivariate_normal(np.zeros(7), 0.2 + 0.2 * np.minimum.outer(knots, knots))

    def curve(params):
        return np.interp(T / 29 * 4, knots, params["level"])

    observed = curve({"level": np.array([0, 0.5, 0.2, 0.9, 0.6, 0, 0])}) + 0.1 * ERRORS
    fit, found = calibrate(curve, {"level": walk}, observed, 80, noise=calib.Normal(0.1))
    table = Evidence(fit).parameters
    assert list(table.index[table["undetermined"]]) == ["level[5]", "level[6]"]
    assert (found["parameters"].answer, found["bounds"].answer) == ("5 of 7", "No")


def test_a_prior_without_bounds_is_never_at_one():
    noise = calib.Normal(0.01)
    fit, found = calibrate(lambda p: p["a"] + 0 * T, {"a": stats.norm()}, 9 + 0 * T, noise=noise)
    assert fit.best["a"] > 4.9 and found["bounds"].answer == "No"
    assert "widen it" not in str(fit)


def test_a_fit_far_below_the_noise_is_called_overfitting():
    mixing = np.random.default_rng(0).normal(size=(12, 16)) * 5
    ranges, noise = {"x": calib.Real(-1, 1, size=16)}, calib.Normal(0.5)
    fit, _ = calibrate(lambda p: mixing @ p["x"], ranges, 2 + ERRORS[:12] / 2, 60, noise=noise)
    assert "overfitting: 16 parameters" in str(fit)


@pytest.mark.parametrize("seed", range(3))
def test_a_random_walk_with_a_rate_for_each_observation_is_not_called_overfitting(seed):
    rng, steps = np.random.default_rng(seed), np.arange(1, 13)
    walk = stats.multivariate_normal(0 * steps, np.minimum.outer(steps, steps))
    seen = walk.rvs(random_state=rng) + rng.normal(0, 0.2, 12)
    fit, found = calibrate(lambda p: p["x"], {"x": walk}, seen, 30, noise=calib.Normal(0.2))
    assert np.std(fit.best["x"] - seen) < 0.1  # as the exact posterior's mode is
    assert "verfitting" not in str(fit) and found["floor"].tone != "caution"


@pytest.mark.parametrize("log", [False, True])
def test_a_plain_range_over_orders_of_magnitude_gets_logs_advised(log):
    ranges = dict.fromkeys(RANGES, calib.Real(1e-8, 1e8, log=log))
    fit, _ = calibrate(decay, ranges, TRUE + ERRORS, 12)
    assert ("log=True" in str(fit)) != log
    assert log or "widen it" not in str(fit)


@pytest.mark.parametrize("low", [20, 100])
def test_a_noisy_fit_is_at_a_bound_if_its_posterior_is(low):
    observed = counted({"size": 80, "rate": 0.1}, 2**31)
    found = calibrate(counted, RANGES | {"size": (low, 200)}, observed, 50)[1]["bounds"]
    assert ("“size”" in found.reason and "widen it" in found.reason) == (low > 80)


@pytest.mark.parametrize(
    ("simulator", "observed", "words"),
    [
        (decay, TRUE + ERRORS, None),
        (decay, TRUE * np.exp(0.2 * ERRORS), "grow with the output"),
        (lambda p: decay(p).cumsum(), counted({"size": 80, "rate": 0.1}, 0).cumsum(), "cumulative"),
        (lambda p: decay(p)[[0, 9]], TRUE[[0, 9]], "5% of the scale is presumed"),
    ],
)
def test_errors_that_would_better_be_stated_are_pointed_out(simulator, observed, words):
    fit, found = calibrate(simulator, RANGES, observed, 40)
    assert words in str(fit) if words else "noise" not in found
