"""Faults that users of similar tools report, as they would arise here with default settings."""

import numpy as np
import pytest
from scipy import stats

import calib

TIMES = np.linspace(0, 4, 20)
RANGES = {"height": (0.5, 5.0), "rate": (0.0, 1.0)}


def decay(params):
    return params["height"] * np.exp(-params["rate"] * TIMES)


OBSERVED = decay({"height": 2.0, "rate": 0.6})


def calibrate(simulator=decay, parameters=RANGES, observed=OBSERVED, budget=25, **options):
    return calib.calibrate(
        simulator, parameters, observed, budget=budget, store=":memory:", **options
    )


def assert_recovered(fit, rel=1e-2):
    assert fit.best == pytest.approx({"height": 2.0, "rate": 0.6}, rel=rel)


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: exit(3), "SystemExit: 3"),
        (lambda: OBSERVED * np.nan, "nan"),
        (lambda: OBSERVED * np.inf, "inf"),
        (lambda: float("nan"), "nan"),
        (lambda: None, "None"),
        (lambda: OBSERVED[:5], "5 values"),
    ],
)
def test_one_bad_call_costs_only_that_run(bad, reason):
    calls = []

    def simulator(params):
        calls.append(params)
        return bad() if len(calls) == 3 else decay(params)

    runs = calibrate(simulator, budget=8).runs
    assert runs["status"].tolist() == ["ok"] * 2 + ["failed"] + ["ok"] * 5
    assert reason in runs["failure"][2]
    assert runs.loc[2, ["height", "rate"]].to_dict() == calls[2]
    assert np.isnan(runs["loss"][2])


def test_a_broken_simulator_stops_early_with_its_cause():
    calls = []

    def simulator(params):
        calls.append(params)
        raise KeyError("no licence")

    with pytest.raises(calib.SimulatorError, match="no licence"):
        calibrate(simulator, budget=500)
    assert len(calls) <= 10


def failing_above(limit):
    def simulator(params):
        if params["rate"] > limit:
            raise RuntimeError("diverged")
        return decay(params)

    return simulator


@pytest.mark.parametrize("seed", range(3))
def test_the_search_learns_to_stay_out_of_a_failing_region(seed):
    fit = calibrate(failing_above(0.7), budget=60, seed=seed)
    assert_recovered(fit)
    assert (fit.runs["status"] == "failed").mean() < 0.15  # blind sampling would lose 0.3


@pytest.mark.parametrize("seed", range(3))
def test_an_optimum_inside_a_failing_region_gives_its_edge(seed):
    observed = decay({"height": 2.0, "rate": 0.9})
    fit = calibrate(failing_above(0.7), observed=observed, budget=50, seed=seed)
    assert 0.65 < fit.best["rate"] <= 0.7
    assert (fit.runs["status"] == "failed").mean() < 0.4


@pytest.mark.parametrize("seed", range(3))
def test_a_failing_centre_is_left(seed):
    observed = decay({"height": 2.0, "rate": 0.2})
    fit = calibrate(failing_above(0.4), observed=observed, budget=35, seed=seed)
    assert fit.best == pytest.approx({"height": 2.0, "rate": 0.2}, rel=1e-2)


@pytest.mark.parametrize("seed", range(3))
def test_failures_at_random_wall_nothing_off(seed):
    def simulator(params, seed):
        return None if np.random.default_rng(seed).random() < 0.3 else decay(params)

    assert_recovered(calibrate(simulator, budget=45, seed=seed))


def test_a_gap_in_the_observations_is_skipped():
    def simulator(params):
        return [params["a"], np.nan, 3 * params["a"]]

    fit = calibrate(simulator, {"a": (0, 5)}, [1, np.nan, 3], budget=15)
    assert fit.best["a"] == pytest.approx(1, rel=1e-3)
    assert (fit.runs["status"] == "ok").all()


def test_constant_and_all_zero_outputs_are_normal():
    def simulator(params):
        return {"y": decay(params), "flat": [7, 7], "zero": [0, 0]}

    assert_recovered(calibrate(simulator, observed={"y": OBSERVED, "flat": [7, 7], "zero": [0, 0]}))
    assert calibrate(lambda params: [1.0, 2.0], observed=[1.0, 2.0]).loss == 0
    assert calibrate(lambda params: [0, 0], observed=[3, 4]).loss == pytest.approx(1)


def test_observations_that_are_all_zero_are_scaled_by_the_first_runs():
    def simulator(params):
        return 1e-9 * (decay(params) - OBSERVED)

    fit = calibrate(simulator, observed=np.zeros(20))
    assert_recovered(fit)
    assert 0.1 < fit.runs["loss"][0] < 10


def test_the_start_may_be_the_optimum():
    ranges = {"height": calib.Real(0.5, 5, start=2.0), "rate": calib.Real(0, 1, start=0.6)}
    fit = calibrate(parameters=ranges, budget=40)
    assert fit.best == {"height": 2.0, "rate": 0.6}
    assert fit.loss == 0


@pytest.mark.parametrize("seed", range(3))
def test_a_few_huge_outputs_do_not_stop_convergence(seed):
    def simulator(params):
        return decay(params) * (1e9 if params["height"] > 2.7 else 1)  # which holds the start

    fit = calibrate(simulator, budget=50, seed=seed)
    assert (fit.runs["loss"] > 1e8).any()
    assert_recovered(fit)


def test_a_plateau_around_the_start_is_left():
    def simulator(params):
        return max(params["x"] - 0.8, 0) * TIMES

    fit = calibrate(simulator, {"x": (0, 1)}, 0.1 * TIMES)
    assert fit.best["x"] == pytest.approx(0.9, rel=1e-3)


@pytest.mark.parametrize(
    ("outputs", "observed", "words"),
    [
        ({"y": [1, 2, 3, 4]}, {"y": [1, 2, 3]}, "'y' has 4 values.*3 values"),
        ({"y": 1.0}, {"y": [1, 2, 3]}, "1 values.*3 values"),
        ({"y": np.ones((2, 3))}, {"y": np.ones((3, 2))}, r"\(2, 3\).*\(3, 2\)"),
        ({"cases": [1]}, {"case": [1]}, "'case' was observed.*'cases'"),
        ({"a": [1], "b": [1]}, [1], "no name.*'a', 'b'"),
    ],
)
def test_mismatched_outputs_are_refused_after_one_run(outputs, observed, words):
    calls = []
    with pytest.raises(calib.OutputMismatch, match=words):
        calib.calibrate(lambda p: calls.append(p) or outputs, RANGES, observed, store="s.calib")
    assert len(calls) == 1
    assert len(calib.load("s.calib").outputs) == 1


@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_units_do_not_matter(unit):
    observed = OBSERVED + np.random.default_rng(0).normal(0, 0.05, 20)
    ranges = {name: (low * unit, high * unit) for name, (low, high) in RANGES.items()}

    def simulator(params):
        return decay({name: value / unit for name, value in params.items()}) * unit

    plain, scaled = calibrate(observed=observed), calibrate(simulator, ranges, observed * unit)
    assert {k: v / unit for k, v in scaled.best.items()} == pytest.approx(plain.best, rel=1e-3)
    assert scaled.loss == pytest.approx(plain.loss, rel=1e-4)


def test_sparse_deaths_do_not_draw_the_fit_to_silence():
    # The lowest mean loss is at a rate of zero; the loss of the mean is lowest at the data's mean.
    def simulator(params, seed):
        return np.random.default_rng(seed).poisson(params["rate"], 100)

    observed = simulator({"rate": 0.2}, 1)
    rates = [
        calibrate(simulator, {"rate": (0.005, 1.0)}, observed, 40, seed=seed).best["rate"]
        for seed in range(5)
    ]
    # A study's own error is about that of the data, and it has no lean towards zero.
    errors = (np.array(rates) - observed.mean()) / np.sqrt(0.2 / 100)
    assert abs(errors.mean()) < 3 / np.sqrt(len(rates)) and abs(errors).max() < 3.5


def outbreak_that_may_die_out(params, seed):
    rng = np.random.default_rng(seed)
    wave = params["size"] * np.exp(-(((np.arange(20) - params["peak"]) / 3) ** 2))
    return rng.poisson(wave * (rng.random() < 0.5))


WAVE_RANGES = {"size": (10, 1000), "peak": (5, 15)}
WAVE = 200 * np.exp(-(((np.arange(20) - 8) / 3) ** 2))


@pytest.mark.parametrize(("scale", "size"), [(None, 200), (100, 400)])
def test_die_outs_draw_the_fit_neither_to_silence_nor_to_a_corner(scale, size):
    fits = [
        calibrate(outbreak_that_may_die_out, WAVE_RANGES, WAVE, 80, seed=seed, scale=scale)
        for seed in range(5)
    ]
    # The likelihood knows that this outbreak took off. A stated scale asks for the mean output,
    # which matches at twice the size. Even 30 useful runs give its logarithm to 1 / sqrt(30).
    errors = np.log([fit.best["size"] / size for fit in fits])
    assert abs(errors).max() < 3.5 / np.sqrt(30)
    assert abs(errors.mean()) < 3 / np.sqrt(30 * len(fits))
    assert all(abs(fit.best["peak"] - 8) < 1 for fit in fits)


def test_runs_that_miss_the_condition_are_counted_but_not_fitted():
    fit = calibrate(outbreak_that_may_die_out, WAVE_RANGES, WAVE, 60, condition=np.any)
    runs = fit.runs
    assert len(runs) == 60
    assert (runs["status"] == "ok").all()
    assert runs["condition_met"].tolist() == [outputs.any() for outputs in fit.outputs]
    assert runs["loss"].isna().equals(~runs["condition_met"])
    # One run's thousand cases alone give the size to 3%.
    assert fit.best["size"] == pytest.approx(200, rel=0.1)


def test_heavy_noise_does_not_make_the_luckiest_run_the_answer():
    def simulator(params, seed):
        return params["x"] + np.random.default_rng(seed).normal(0, 0.5)

    fits = [calibrate(simulator, {"x": (-1, 1)}, 0.3, 50, seed=seed) for seed in range(8)]
    errors = np.array([fit.best["x"] - 0.3 for fit in fits])
    # Regression on 40 runs gives 0.5 / sqrt(40); allow twice that. The luckiest run gives 0.4.
    assert (errors**2).sum() < (2 * 0.5) ** 2 / 40 * stats.chi2.ppf(0.99, len(fits))


def test_four_trials_at_once_differ():
    study = calib.Study(RANGES, OBSERVED, store=":memory:")
    for _ in range(6):
        trials = [study.ask() for _ in range(4)]
        assert len({tuple(trial.params.values()) for trial in trials}) == 4
        assert len({trial.seed for trial in trials}) == 4
        for trial in reversed(trials):
            study.tell(trial, decay(trial.params))
    assert_recovered(study.result())


@pytest.mark.parametrize("budget", [1, 2, 3, 4, 5, 9, 37])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_the_budget_is_met_exactly(budget, noise):
    calls = []

    def simulator(params, seed):
        calls.append(seed)
        return decay(params) + np.random.default_rng(seed).normal(0, noise, 20)

    fit = calibrate(simulator, budget=budget, until="budget")
    assert fit.runs["seed"].tolist() == calls
    assert len(set(calls)) == budget
    assert np.isfinite(fit.loss)
    if not noise and budget >= 9:
        assert fit.loss == pytest.approx(fit.runs["loss"].min(), abs=1e-8)


def test_data_that_conflict_with_the_range_are_pointed_out():
    fit = calibrate(lambda params: params["p"], {"p": stats.uniform(0, 1)}, 50.0)
    assert fit.runs["p"].between(0, 1).all()
    assert fit.best["p"] == pytest.approx(1)
    assert "conflict with the range" in repr(fit)


@pytest.mark.parametrize("seed", [0, 9])
def test_sparse_counts_beside_a_smooth_curve_are_not_taken_for_deterministic(seed):
    def simulator(params, seed):
        return {"y": decay(params), "deaths": np.random.default_rng(seed).poisson(params["c"], 12)}

    observed = {"y": OBSERVED, "deaths": [0] * 10 + [1, 1]}
    fit = calibrate(simulator, RANGES | {"c": (0, 1)}, observed, 40, seed=seed)
    assert fit.history.deterministic is False
