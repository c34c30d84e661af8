import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calib
import simulators

TIMES = np.linspace(0, 1, 30)
DESIGN = np.column_stack([np.ones(30), TIMES])
RANGES = {"level": (-5, 5), "slope": (-5, 5)}
ERRORS = np.random.default_rng(0).normal(size=30)
OBSERVED = DESIGN @ [1, 2] + 0.2 * ERRORS


def line(params):
    return params["level"] + params["slope"] * TIMES


def noisy_line(params, seed):
    return np.random.default_rng(seed).normal(line(params), 0.2)


def fit(simulator, observed=OBSERVED, ranges=RANGES, budget=40, **options):
    options = {"store": ":memory:", "method": calib.methods.Auto()} | options
    return calib.calibrate(simulator, ranges, observed, budget=budget, **options)


def exact(observed, covariance):
    spread = np.linalg.inv(DESIGN.T @ np.linalg.solve(covariance, DESIGN))
    return spread @ DESIGN.T @ np.linalg.solve(covariance, observed), np.sqrt(spread.diagonal())


@pytest.fixture(scope="module")
def stated():
    return fit(line, ranges=RANGES | {"idle": (0, 1), "held": 7}, noise=calib.Normal(0.2))


def test_stated_noise_gives_the_exact_posterior(stated):
    draws = stated.posterior(2000)
    mean, spread = exact(OBSERVED, 0.04 * np.eye(30))
    assert list(draws) == ["level", "slope", "idle", "held"]
    # Four standard errors, had only half of the draws been independent.
    assert (abs(draws.mean()[:2] - mean) < 4 * spread / np.sqrt(1000)).all()
    assert draws.std()[:2].to_numpy() == pytest.approx(spread, rel=4 / np.sqrt(2000))
    assert stats.kstest(draws["idle"], "uniform").statistic < 1.95 / np.sqrt(1000)


def test_unstated_noise_comes_from_the_residuals():
    mean, spread = exact(OBSERVED, np.eye(30))
    spread *= np.sqrt(((DESIGN @ mean - OBSERVED) ** 2).sum() / 28)
    ratios = fit(line).posterior().std() / spread
    assert ratios.between(0.95, 1.6).all()  # above one, as these errors happen to be alike in turn


def test_correlated_simulator_noise_is_counted():
    covariance = 0.04 * 0.9 ** abs(np.subtract.outer(range(30), range(30)))
    root = np.linalg.cholesky(covariance)
    observed = DESIGN @ [1, 2] + root @ ERRORS

    def simulator(params, seed):
        return line(params) + root @ np.random.default_rng(seed).normal(size=30)

    draws, (mean, spread) = (
        fit(simulator, observed, budget=150).posterior(),
        exact(observed, covariance),
    )
    assert (abs(draws.mean() - mean) < spread).all()
    assert (draws.std() / spread).between(0.75, 1.4).all()  # taken as independent, it is 0.45


def test_stated_noise_adds_to_the_simulators():
    draws = fit(noisy_line, budget=100, noise=calib.Normal(0.2)).posterior()
    assert (draws.std() / exact(OBSERVED, 0.08 * np.eye(30))[1]).between(0.85, 1.25).all()


def test_counts_and_a_prior_give_the_conjugate_posterior():
    counts = [0, 1, 0, 0, 2, 0]
    result = fit(
        lambda params: np.full(6, params["rate"]), counts, {"rate": stats.gamma(2)}, noise="poisson"
    )
    distance = stats.kstest(result.posterior()["rate"], stats.gamma(5, scale=1 / 7).cdf).statistic
    assert distance < 1.95 / np.sqrt(1000)


@pytest.mark.parametrize(
    ("simulator", "noise"), [(line, calib.Normal(0.2)), (line, None), (noisy_line, None)]
)
def test_intervals_widen_when_the_model_cannot_match_the_data(simulator, noise):
    draws = fit(simulator, OBSERVED + 2 * np.sin(12 * TIMES), noise=noise).posterior()
    assert (draws.std() > 5 * exact(OBSERVED, 0.04 * np.eye(30))[1]).all()
    assert (abs(draws.mean() - [1, 2]) < 2 * draws.std()).all()


def test_two_modes_keep_their_weights():
    def simulator(params, seed):
        return np.random.default_rng(seed).normal(params["x"] ** 2, 0.1)

    draws = fit(simulator, 1.0, {"x": (-2, 2.5)}, 120).posterior()["x"]
    assert (draws > 0).mean() == pytest.approx(0.5, abs=0.15)
    assert 0.04 < draws.abs().std() < 0.1  # exactly 0.05, plus the error of a mode with few runs


def test_noise_in_two_lumps_gives_a_posterior_in_two_lumps():
    def simulator(params, seed):
        rng = np.random.default_rng(seed)
        return params["x"] + rng.choice([-1, 1]) + 0.1 * rng.normal()

    draws = fit(simulator, 0.0, {"x": (-4, 4)}, 200).posterior()["x"]
    assert (draws.abs() - 1).abs().lt(0.4).mean() > 0.9  # one normal would put 38% there
    assert (draws > 0).mean() == pytest.approx(0.5, abs=4 * 0.5 / np.sqrt(150))


def test_a_parameter_that_only_sets_the_noise_is_learned():
    def simulator(params, seed):
        return np.random.default_rng(seed).normal(params["mean"], params["sd"], 50)

    observed = simulator({"mean": 1, "sd": 0.8}, 2**40)
    ranges, error = {"mean": (-3, 3), "sd": (0.2, 3)}, observed.std() / 10
    fits = [fit(simulator, observed, ranges, 200, seed=seed) for seed in range(3)]
    draws = np.array([one.inference.table(500)["sd"] for one in fits])
    assert abs(np.median(draws.mean(axis=1)) - observed.std()) < 1.5 * error
    assert 0.6 * error < np.median(draws.std(axis=1)) < 2 * error


def test_whole_numbers_stay_whole():
    ranges = {"level": calib.Integer(-3, 6), "slope": (-5, 5)}
    draws = fit(line, ranges=ranges, noise=calib.Normal(0.2)).posterior(500)
    assert draws["level"].dtype.kind == "i"
    assert (draws["level"] == 1).all()


def test_many_parameters_keep_their_prior_where_the_data_are_silent():
    slopes = np.eye(3, 60)
    ranges, observed = {"x": calib.Real(0, 1, size=60)}, np.array([0.3, 0.5, 0.8])
    result = fit(lambda p: slopes @ p["x"], observed, ranges, 90, noise=calib.Normal(0.03))
    draws = result.posterior()
    assert list(draws)[:2] == ["x[0]", "x[1]"]
    assert draws.mean()[:3].to_numpy() == pytest.approx(observed, abs=0.02)
    assert draws.std()[:3].between(0.027, 0.06).all()
    assert stats.kstest(draws["x[40]"], "uniform").statistic < 1.95 / np.sqrt(2000)


def test_bolfi_gives_the_threshold_posterior_when_loaded_too():
    options = {"method": "bolfi-forest", "budget": 30}
    results = [fit(noisy_line, store=f"{seed}.calib", seed=seed, **options) for seed in range(5)]
    draws = [result.posterior(500) for result in results]
    pd.testing.assert_frame_equal(draws[0], calib.load("0.calib").posterior(500))
    middles = np.array([one["level"] + one["slope"] / 2 for one in draws])
    assert np.median(np.median(middles, axis=1)) == pytest.approx(2, abs=0.6)
    # Between the exact posterior and the prior.
    assert 2 * 0.2 / np.sqrt(30) < np.median(middles.std(axis=1)) < 1.6


def test_a_loaded_study_gives_the_same_draws():
    result = fit(line, noise={"type": "normal", "sd": 0.2}, store="a.calib", budget=20)
    loaded = calib.load("a.calib")
    pd.testing.assert_frame_equal(result.posterior(50), loaded.posterior(50))
    assert not loaded.posterior(50, seed=5).equals(loaded.posterior(50))


def test_bands_match_the_closed_form(stated):
    bands = stated.predict(0.8)
    spread = 0.2 * np.sqrt((DESIGN @ np.linalg.pinv(DESIGN)).diagonal())
    width = 2 * stats.norm.ppf(0.9)
    assert bands["mean"].to_numpy() == pytest.approx(
        DESIGN @ exact(OBSERVED, np.eye(30))[0], abs=0.02
    )
    assert (bands["mean_high"] - bands["mean_low"]).to_numpy() == pytest.approx(
        width * spread, rel=0.15
    )
    assert (bands["high"] - bands["low"]).to_numpy() == pytest.approx(
        width * np.hypot(spread, 0.2), rel=0.15
    )


def test_sensitivity_is_the_share_of_variance_for_a_linear_model(stated):
    slope = np.mean(TIMES**2)
    shares = stated.sensitivity()["output"][["level", "slope", "idle"]]
    assert shares.to_numpy() == pytest.approx(np.array([1, slope, 0]) / (1 + slope), abs=0.01)


def test_sensitivity_of_an_objective():
    ranges = {"a": (0, 1), "b": (0, 1)}
    plan = calib.minimize(lambda p: 3 * p["a"] + p["b"], ranges, budget=12, store=":memory:")
    assert plan.sensitivity()["objective"].to_numpy() == pytest.approx([0.9, 0.1], abs=0.02)
    with pytest.raises(ValueError, match="no posterior"):
        plan.posterior()


def test_scenarios_share_draws_and_unused_seeds(stated):
    scenarios = {"as is": {}, "up": lambda p: {"level": p["level"] + 1}, "flat": {"slope": 0}}
    table = stated.simulate(noisy_line, 5, scenarios=scenarios)
    values = table.pivot(index=["draw", "index"], columns="scenario", values="value")
    assert (values["up"] - values["as is"]).to_numpy() == pytest.approx(1)
    gaps = (values["as is"] - values["flat"]).xs(29, level="index")
    assert gaps.to_numpy() == pytest.approx(stated.posterior(5)["slope"].to_numpy())
    assert table["seed"].nunique() == 5
    assert not set(table["seed"]) & set(stated.runs["seed"])


def test_a_failed_forecast_keeps_its_row(stated):
    table = stated.simulate(lambda p: 1 / p["held"], 2, scenarios={"a": {}, "b": {"held": 0}})
    assert table["failure"].notna().tolist() == [False, True] * 2
    with pytest.raises(calib.SimulatorError, match="ZeroDivisionError"):
        stated.simulate(lambda p: 1 / 0, 2)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_gets_chains_that_agree(stated):
    arviz = pytest.importorskip("arviz")
    data = stated.to_arviz(300)
    assert data.posterior["level"].shape == (4, 300)
    assert float(arviz.rhat(data)["slope"]) < 1.02


def test_bad_requests_are_refused(stated):
    for call, message in [
        (lambda: stated.posterior(0), "n is 0"),
        (lambda: stated.posterior(10**9), "past the limit"),
        (lambda: stated.predict(90), "between 0 and 1"),
        (lambda: stated.simulate(line, 2, scenarios={"slope": 1}), "scenario's name"),
        (lambda: fit(line, budget=2).posterior(), "Raise the budget"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_the_boarding_school_outbreak_is_near_its_long_reference():
    """The box holds the 90% intervals of ABC on 1.5 million runs, by counts or by their roots."""
    model = simulators.Outbreak()
    ranges = model.parameters | {"first": calib.Integer(1, 20)}
    draws = pd.concat(
        fit(model, model.observed, ranges, 60, seed=seed).posterior(500) for seed in range(3)
    )
    box = pd.DataFrame({"beta": [1.5, 2.2], "gamma": [0.42, 0.55], "first": [1, 6]})
    assert ((draws >= box.min()) & (draws <= box.max())).mean().min() > 0.6


def test_a_wrong_shape_is_unmatched_where_errors_of_its_size_are_not():
    wave, zigzag = (0.25 * np.sqrt(2) * np.cos(np.pi * turns * TIMES) for turns in (4, 20))
    bent, rough = (
        fit(line, DESIGN @ [1, 2] + errors, noise=calib.Normal(0.2)) for errors in (wave, zigzag)
    )
    assert bent.inference.likelihood.misfit.unmatched.all()
    assert not rough.inference.likelihood.misfit.unmatched.any()
    assert (bent.posterior().std() > 2 * rough.posterior().std()).all()


def test_few_runs_do_not_blame_a_model_that_is_right():
    def simulator(params, seed):
        return np.random.default_rng(seed).poisson(params["size"] * np.exp(-params["rate"] * TIMES))

    ranges, alarms = {"size": (20, 200), "rate": (1, 10)}, 0
    for seed in range(30):
        observed = simulator({"size": 30 + 5 * seed, "rate": 9 - seed / 4}, 2**40 + seed)
        alarms += fit(
            simulator, observed, ranges, 7, seed=seed
        ).inference.likelihood.misfit.unmatched.any()
    assert alarms <= 1  # at a rate of 0.4%, more would happen once in 150 times


def test_an_exact_output_beside_a_noisy_one():
    def simulator(params, seed):
        return {
            "line": line(params),
            "counts": np.random.default_rng(seed).poisson(params["c"], 12),
        }

    counts = simulator({"level": 0, "slope": 0, "c": 5}, 2**40)["counts"]
    result = fit(simulator, {"line": OBSERVED, "counts": counts}, RANGES | {"c": (0.5, 10)}, 80)
    draws, (mean, spread) = result.posterior(), exact(OBSERVED, 0.04 * np.eye(30))
    rate = stats.gamma(counts.sum() + 1, scale=1 / 12)
    mean, spread = np.append(mean, rate.mean()), np.append(spread, rate.std())
    assert not result.inference.likelihood.misfit.unmatched.any()
    assert (abs(draws.mean() - mean) < spread).all()
    assert (draws.std() / spread).between(0.7, 1.6).all()


def test_bands_cover_and_stay_positive_with_fewer_runs_than_parameters():
    slopes = np.random.default_rng(0).normal(size=(40, 200)) / 4
    levels, truth = np.geomspace(1, 1000, 40), np.random.default_rng(1).uniform(-1, 1, 200)

    def simulator(params, seed):
        return np.random.default_rng(seed).poisson(levels * np.exp(slopes @ params["x"] / 3))

    observed = simulator({"x": truth}, 2**40)
    bands = fit(simulator, observed, {"x": calib.Real(-1, 1, size=200)}, 40).predict()
    again = np.array([simulator({"x": truth}, seed) for seed in range(20)])
    assert (bands[["low", "mean_low"]] >= 0).all(axis=None)
    held = (again >= bands["low"].to_numpy()) & (again <= bands["high"].to_numpy())
    assert held.mean() > 0.9 - 3 * np.sqrt(0.09 / 40)
