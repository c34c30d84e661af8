"""Posteriors that are hard to get right: many parameters, unstated errors, and too few runs."""

import numpy as np
import pytest
from scipy import stats

import calib
from calib.inference.misfit import Misfit, Unstated
from calib.problem.goals.groups import Groups


def fit(simulator, parameters, observed, budget, **options):
    options = {"store": ":memory:", "progress": False} | options
    return calib.calibrate(simulator, parameters, observed, budget=budget, **options)


def walk(knots, weeks):
    """Log cases follow a random walk. They are linear in it, so the posterior is normal."""
    design = np.tril(np.ones((weeks, knots))) / 2
    covariance = 0.09 + 0.04 * np.minimum.outer(range(knots), range(knots))
    rng = np.random.default_rng(knots)
    logs = rng.normal(design @ rng.multivariate_normal(np.zeros(knots), covariance / 4), 0.15)
    spread = np.linalg.inv(design.T @ design / 0.15**2 + np.linalg.inv(covariance))
    prior = {"growth": stats.multivariate_normal(np.zeros(knots), covariance)}
    problem = (lambda params: np.exp(design @ params["growth"])), prior, np.exp(logs)
    return problem, spread @ design.T @ logs / 0.15**2, np.sqrt(spread.diagonal())


@pytest.mark.parametrize("knots", [15, 36])
def test_a_random_walk_prior_gives_the_smooth_mode_and_its_posterior(knots):
    problem, mean, spread = walk(knots, knots - 2)  # the last two knots touch no data
    result = fit(*problem, 6 * knots, noise=calib.LogNormal(0.15))
    draws = result.posterior(2000)
    assert (abs(result.best["growth"] - mean) < 0.25 * spread).all()
    assert (abs(draws.mean() - mean) < 0.25 * spread).all()
    assert (draws.std() / spread).between(0.85, 1.2).all()
    assert result.reliable
    assert draws.attrs["reliable"]


def test_a_starved_posterior_says_so_and_how_many_runs_it_wants():
    result = fit(*walk(36, 34)[0], 25, noise=calib.LogNormal(0.15))
    assert not result.reliable
    assert result.reliability.more_runs > 36
    with pytest.warns(calib.UnreliablePosterior, match="more runs"):
        assert not result.posterior(50).attrs["reliable"]


def test_real_runs_that_disagree_with_the_emulator_leave_it_unreliable():
    days = np.arange(20)

    def rough(params):
        ripple = np.sin(3e4 * (params["a"] + np.pi * params["b"]) + days**2)
        return params["a"] + params["b"] * days / 20 + 0.08 * ripple

    observed = np.random.default_rng(0).normal(0.5 + days / 40, 0.1)
    ranges, noise = {"a": (0, 1), "b": (0, 1)}, calib.Normal(0.1)
    found = [fit(rough, ranges, observed, 50, noise=noise, seed=s).reliability for s in range(3)]
    assert not any(one.reliable for one in found)
    assert any(one.error > 1 for one in found)


def test_a_fit_far_outside_the_noise_is_not_reliable():
    days = np.linspace(0, 1, 30)
    result = fit(
        lambda p: p["a"] * days, {"a": (-5, 5)}, np.sin(9 * days), 30, noise=calib.Normal(0.02)
    )
    assert not result.reliable
    assert "miss the data" in str(result.reliability)


def test_without_stated_noise_real_runs_at_draws_fit_the_data():
    (simulator, prior, observed), _, _ = walk(18, 18)
    result = fit(
        lambda p: np.repeat(simulator(p), 3),
        prior,
        noisy := np.repeat(observed, 3) * np.exp(0.1 * np.random.default_rng(0).normal(size=54)),
        200,
    )
    runs = result.simulate(lambda p: np.repeat(simulator(p), 3), 40)
    at_peak = runs.loc[runs["index"] == noisy.argmax(), "value"]
    assert (at_peak.quantile([0.1, 0.9]) / noisy.max()).between(0.6, 1.4).all()


def test_predictions_show_the_model_with_its_misfit():
    days = np.linspace(0, 1, 26)
    observed = 5 + 3 * days + np.sin(14 * days)
    result = fit(lambda p: p["a"] + p["b"] * days, {"a": (0, 9), "b": (-9, 9)}, observed, 30)
    bands, line = result.predict(), np.polyval(np.polyfit(days, observed, 1), days)
    assert bands["mean"].to_numpy() == pytest.approx(line, abs=0.3)
    assert (bands["high"] - bands["low"]).min() > 2 * 1.645 * 0.8 * np.std(observed - line)
    assert bands["observed"].between(bands["low"], bands["high"]).mean() > 0.8


def test_intervals_from_running_totals_are_as_wide_as_their_increments_ask():
    days = np.arange(41)

    def totals(params):
        curve = params["size"] / (1 + np.exp(-params["rate"] * (days - 20)))
        return curve[1:] - curve[0]

    ranges, widths = {"size": (1000, 20000), "rate": (0.05, 0.6)}, []
    for seed in range(5):
        increments = np.diff(totals({"size": 5000, "rate": 0.25}), prepend=0)
        observed = np.random.default_rng(seed).poisson(increments).cumsum()
        widths.append(fit(totals, ranges, observed, 30, seed=seed).posterior(500)["size"].std())
    assert 0.7 < np.median(widths) / np.sqrt(5000) < 1.8  # taken as independent, it is 0.15


@pytest.mark.parametrize("kind", ["independent", "correlated", "growing"])
def test_the_default_error_model_covers_in_a_linear_fit(kind):
    rng, days, held = np.random.default_rng(0), np.linspace(0, 1, 30), []
    curve = np.exp(-3 * days)
    slopes = 50 * np.column_stack([curve, curve * days])
    root = {
        "independent": np.eye(30),
        "correlated": np.linalg.cholesky(0.8 ** abs(np.subtract.outer(range(30), range(30)))),
        "growing": np.diag(2 * curve),
    }[kind]
    estimator, unstated = (
        np.linalg.pinv(slopes),
        Unstated(curve > 0, curve, curve, 1 + 0 * days, 1e-3),
    )
    for errors in rng.normal(size=(80, 30)) @ root.T:
        misfit = Misfit(errors - slopes @ estimator @ errors, slopes, Groups([30]), unstated)
        held.append(
            abs(estimator @ errors) < 1.645 * np.sqrt(misfit.covariance(estimator).diagonal())
        )
    assert np.mean(held) == pytest.approx(0.9, abs=2.5 * np.sqrt(0.09 / 80))


def test_more_parameters_than_data_do_not_follow_the_noise():
    rng = np.random.default_rng(0)
    slopes = rng.normal(size=(6, 14)) / 4
    observed = rng.normal(slopes @ rng.uniform(-1, 1, 14), 0.5)
    ranges, noise = {"x": calib.Real(-1, 1, size=14)}, calib.Normal(0.5)
    best = fit(lambda p: slopes @ p["x"], ranges, observed, 60, noise=noise).best["x"]
    held = np.linalg.solve(slopes.T @ slopes / 0.25 + 3 * np.eye(14), slopes.T @ observed / 0.25)
    assert best == pytest.approx(held, abs=0.03)


def test_ranges_that_span_sixteen_orders_of_magnitude_are_searched_by_ratios():
    days, wide = np.arange(20), (1e-8, 1e8)

    def decay(params):
        return params["size"] * np.exp(-params["rate"] * days)

    observed = decay({"size": 80, "rate": 0.2})
    fits = [fit(decay, {"size": wide, "rate": wide}, observed, 100, seed=s) for s in range(4)]
    assert sum(result.loss < 1e-3 for result in fits) >= 3


def test_an_exact_fit_on_whole_numbers_is_a_reliable_point():
    days, truth = np.arange(20), {"height": 37, "day": 13, "width": 3}

    def wave(params):
        return params["height"] * np.exp(-(((days - params["day"]) / params["width"]) ** 2))

    ranges = {
        "height": calib.Integer(1, 100),
        "day": calib.Integer(0, 19),
        "width": calib.Integer(1, 8),
    }
    result = fit(wave, ranges, wave(truth), 80)
    assert result.reliable
    assert result.posterior(200).drop_duplicates().to_dict("records") == [truth]


def test_best_lies_inside_the_intervals_of_a_real_outbreak():
    from simulators import Outbreak

    model, inside = Outbreak(), 0
    for seed in range(4):
        options = {"seed": seed, "condition": lambda outputs: outputs["in_bed"].sum() > 100}
        result = fit(model, model.parameters, model.observed, 60, **options)
        low, high = result.posterior(500).quantile([0.05, 0.95]).to_dict("records")
        inside += all(low[name] <= value <= high[name] for name, value in result.best.items())
    assert inside >= 3


def test_a_mirror_mode_gets_its_share():
    times = np.arange(1, 13)

    def decays(params):
        return 100 * (np.exp(-params["one"] * times) + np.exp(-params["other"] * times))

    ranges, data = {"one": (0.02, 1), "other": (0.03, 1.2)}, decays({"one": 0.1, "other": 0.6})
    options = {"noise": calib.Normal(1), "store": ":memory:"}
    fits = [calib.calibrate(decays, ranges, data, seed=seed, **options) for seed in range(3)]
    shares = [fit.inference.table(1000).eval("one < other").mean() for fit in fits]
    assert np.median(shares) == pytest.approx(0.5, abs=0.12)


def fit_ridge(rate, low, seed, budget):
    times = np.arange(1, 13)
    ranges, data = {"a": (low, 2), "b": (low, 2)}, 100 * np.exp(-0.2 * times)
    options = {"noise": calib.Normal(0.5), "seed": seed, "budget": budget, "store": ":memory:"}
    return calib.calibrate(lambda p: 100 * np.exp(-rate(**p) * times), ranges, data, **options)


def test_a_ridge_of_products_is_covered_from_end_to_end():
    # Along a * b = 0.2 the density of a is 1 / a, so its logarithm is uniform.
    fits = [fit_ridge(lambda a, b: a * b, 0.1, seed, 30) for seed in range(3)]
    shares = [np.log(fit.inference.table(400)["a"] / 0.1) / np.log(20) for fit in fits]
    found = np.median(np.quantile(shares, [0.1, 0.5, 0.9], axis=1), axis=1)
    assert found == pytest.approx([0.1, 0.5, 0.9], abs=0.07)


def test_a_ridge_that_the_runs_cover_in_part_is_not_called_reliable():
    # Ranges from zero have no log scale to straighten it, and thirty runs cover about half.
    fits = [fit_ridge(lambda a, b: a * b, 0, seed, 30) for seed in range(4)]
    assert sum(fit.inference.reliability.cut_short for fit in fits) >= 2
    assert sum(fit.reliable for fit in fits) <= 1


def test_a_ridge_among_other_parameters_is_covered_or_flagged():
    times, slopes = np.arange(1, 13), np.random.default_rng(0).normal(size=(12, 9))
    ranges = {"a": (0, 2), "b": (0, 2), "x": calib.Real(-1, 1, size=9)}

    def model(params):
        return np.append(np.exp(-params["a"] * params["b"] * times), slopes @ params["x"] / 20)

    # Along a * b = 0.2 the logarithm of either is uniform, from 0.1 to 2.
    data, spread = model({"a": 0.2, "b": 1, "x": np.zeros(9)}), np.log(20) / np.sqrt(12)
    for seed in range(3):
        result = fit(model, ranges, data, 90, noise=calib.Normal(0.005), seed=seed)
        width = np.log(result.inference.table(300)[["a", "b"]]).std().min() / spread
        assert width > 0.5 or not result.reliable


def test_a_thin_noisy_ridge_does_not_pass_for_data_that_say_nothing():
    # Runs along the ridge all look alike, so an emulator of them may be flat everywhere.
    times, ranges = np.linspace(0.5, 1.5, 10), {"x": calib.Real(0.3, 3, size=3)}

    def model(params, seed):
        return np.random.default_rng(seed).normal(params["x"].prod() * times, 0.015)

    for seed in range(4):
        result = fit(model, ranges, model({"x": np.array([1, 1, 3])}, 2**40 + seed), 60, seed=seed)
        spread = result.inference.table(300).prod(axis=1).std()
        assert spread < 2 or not result.reliable  # under the prior it is 4.3
