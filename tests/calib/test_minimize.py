import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calib
import simulators
from calib.emulation.policy.parts import parts_of

PLANE = {"x": (-2, 2), "y": (-2, 2)}


def minimize(simulator, parameters=PLANE, objective=None, **options):
    return calib.minimize(simulator, parameters, objective, **{"store": ":memory:"} | options)


def bowl(params):
    return (params["x"] - 0.6) ** 2 + 2 * (params["y"] + 0.4) ** 2


def noisy_bowl(params, seed):
    """A seed shifts all points alike, and also each on its own."""
    own = np.random.default_rng([seed, int(1e6 * (params["x"] + 9))]).normal(0, 0.05)
    return {"cost": bowl(params) + np.random.default_rng(seed).normal() + own, "note": "text"}


def test_a_study_without_observations_minimises_a_number():
    study = calib.Study(PLANE, store=":memory:")
    for _ in range(20):
        trial = study.ask()
        study.tell(trial, bowl(trial.params))
    assert bowl(study.result().best) < 1e-3


def test_it_finds_a_global_minimum_of_branins_function():
    def branin(params):
        x, y = params["x"], params["y"]
        valley = y - 5.1 / (4 * np.pi**2) * x**2 + 5 / np.pi * x - 6
        return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10

    result = minimize(branin, {"x": (-5, 10), "y": (0, 15)}, budget=40)
    assert result.loss == pytest.approx(0.397887, abs=0.01)
    assert (result.runs["run_kind"] == "confirmation").sum() == 1


def test_under_heavy_noise_the_best_is_not_the_luckiest_run():
    studies, regrets, lucky, errors = 12, [], 0, []
    for seed in range(studies):
        rng = np.random.default_rng(seed)
        result = minimize(
            lambda p, rng=rng: p["x"] ** 2 + rng.normal(0, 2),
            {"x": (-1.5, 3)},
            budget=40,
            seed=seed,
        )
        regrets.append(result.best["x"] ** 2)
        searched = result.runs[result.runs["run_kind"] == "search"]
        lucky += result.best["x"] == searched["x"][searched["loss"].idxmin()]
        errors.append(result.loss - regrets[-1])
    assert lucky <= 2  # one of 36 runs taken blindly would pass this 199 times in 200
    # Over 180 studies the regret has mean 0.08 and deviation 0.12; the luckiest run's mean is 0.35.
    assert np.mean(regrets) < 0.08 + 4 * 0.12 / np.sqrt(studies)
    # Four confirming runs give each loss. The luckiest run's is too low by 4.
    assert abs(np.mean(errors)) < 3.5 * 2 / np.sqrt(4 * studies)


def test_it_minimises_the_mean_and_not_the_median():
    rng = np.random.default_rng(0)

    def gamble(params):
        """The median falls with x, and the mean rises three times as fast."""
        return 2 - params["x"] + 10 * params["x"] * (rng.random() < 0.4) + rng.normal(0, 0.01)

    assert minimize(gamble, {"x": (0, 1)}, budget=60).best["x"] < 0.5


@pytest.mark.parametrize(("unit", "shift"), [(1e-12, 0), (1e9, 0), (1, -1e6)])
def test_units_do_not_matter(unit, shift):
    ranges = dict.fromkeys("xy", (-2 * unit, 2 * unit))
    result = minimize(
        lambda p: shift + unit * bowl({name: p[name] / unit for name in p}), ranges, budget=25
    )
    assert [result.best[name] / unit for name in "xy"] == pytest.approx([0.6, -0.4], abs=0.01)


@pytest.mark.parametrize(
    "is_huge",
    [lambda p: p["x"] < -0.5, lambda p: int(1e6 * p["x"]) % 5 == 3, lambda p: p["x"] == 0],
)
def test_a_few_huge_values_do_not_flatten_the_fit(is_huge):
    result = minimize(lambda p: 1e9 * (2 + p["y"] / 9) if is_huge(p) else bowl(p), budget=35)
    assert (result.runs["loss"] > 1e9).any()
    assert result.loss < 0.01


def test_it_learns_to_stay_out_of_a_failing_region():
    result = minimize(lambda p: np.nan if p["x"] > 0.3 else bowl(p), budget=45)
    assert result.best["x"] <= 0.3
    assert result.loss < 0.2  # 0.09 at the very edge
    assert (result.runs["status"] == "failed").mean() < 0.4


@pytest.mark.parametrize("doomed", [None, 0.0])
def test_a_seed_that_spoils_every_run_is_soon_dropped(doomed):
    seeds = []

    def simulator(params, seed):
        seeds.append(seed)
        return doomed if seed == seeds[0] else bowl(params)

    minimize(simulator, budget=12)
    assert seeds.count(seeds[0]) <= 2


def test_a_constant_objective_is_a_normal_result():
    assert minimize(lambda p: 0.0, budget=15).loss == 0


def test_a_small_lattice_is_not_run_twice():
    ranges = dict.fromkeys("xy", calib.Integer(-1, 1))
    result = minimize(bowl, ranges, budget=40)
    assert result.best == {"x": 1, "y": 0}
    assert len(result.runs) < 20


@pytest.mark.parametrize(("top", "budget"), [(4, 60), (20, 30)])
def test_whole_numbers_with_whole_outputs_are_seldom_repeated(top, budget):
    ranges = dict.fromkeys("xy", calib.Integer(1, top))
    result = minimize(lambda p: (p["x"] - 3) ** 2 + 2 * (p["y"] - 2) ** 2, ranges, budget=budget)
    assert result.best == {"x": 3, "y": 2}
    assert result.runs.duplicated(["x", "y"]).sum() <= 5


def test_it_learns_that_positive_ranges_act_by_ratios():
    def costs(params):
        return (params["x"] * [0.5, 1, 2, 4, 0.7, 1.5] + 1 / params["x"]).sum()

    result = minimize(costs, {"x": calib.Real(0.05, 8, size=6)}, budget=45)
    assert result.loss < 1.1 * 2 * np.sqrt([0.5, 1, 2, 4, 0.7, 1.5]).sum()  # the start has 2.8


@pytest.mark.parametrize("budget", [1, 2, 3, 4, 9])
def test_tiny_budgets_are_kept_exactly(budget):
    assert len(minimize(noisy_bowl, objective="cost", budget=budget).runs) == budget


def test_runs_asked_at_once_differ_in_point_and_seed():
    study = calib.Study(PLANE, objective="cost", store=":memory:")
    for _ in range(7):
        trials = [study.ask() for _ in range(4)]
        assert len({trial.seed for trial in trials}) == 4
        assert len({tuple(trial.params.values()) for trial in trials}) == 4
        for trial in trials:
            study.tell(trial, noisy_bowl(trial.params, trial.seed))
    assert bowl(study.result().best) < 0.1


def test_shared_seeds_cancel_their_noise_and_confirmation_uses_others():
    result = minimize(noisy_bowl, objective="cost", budget=30)
    seeds = result.runs.groupby("run_kind")["seed"].agg(set)
    assert bowl(result.best) < 0.05  # a run's noise is 1
    assert len(seeds["search"]) <= 27 / 2
    assert len(seeds["confirmation"]) == 3
    assert not seeds["search"] & seeds["confirmation"]


@pytest.mark.parametrize(
    ("objective", "weights"),
    [
        ("total", [1, 1, 1]),
        (lambda outputs: outputs["by_age"] @ [2, 0, 5], [2, 0, 5]),
        (lambda outputs: outputs["by_age"].max(), None),
    ],
)
def test_the_parts_of_an_objective_are_found_if_it_has_any(objective, weights):
    def simulator(params):
        by_age = np.exp([params["x"], params["y"], -params["x"] - params["y"]])
        return {"weekly": by_age[:2] ** 2, "by_age": by_age, "total": by_age.sum()}

    result = minimize(simulator, objective=objective, budget=12)
    by_age = np.array([outputs["by_age"] for outputs in result.outputs])
    expected = by_age.max(axis=1)[:, None] if weights is None else by_age * weights
    assert parts_of(result.history) == pytest.approx(expected[:, expected.any(axis=0)])


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        ("cots", "Did you mean 'cost'"),
        ("note", "must be one number"),
        (None, "pass objective"),
        (lambda outputs: [1, 2], "must return one number"),
        (3, "objective is 3"),
    ],
)
def test_a_wrong_objective_is_named_after_one_run(objective, message):
    calls = []
    with pytest.raises(ValueError, match=message):
        minimize(lambda p: calls.append(1) or noisy_bowl(p, 0), objective=objective)
    assert len(calls) <= 1


BASELINES = {"centre": {"x": 0, "y": 0}, "outside": {"x": 5, "y": 0}}


def test_baselines_run_on_the_winners_seeds_inside_the_budget():
    result = minimize(noisy_bowl, objective="cost", budget=45, baselines=BASELINES)
    runs, table = result.runs, result.comparison()
    winner = runs[runs["run_kind"] == "confirmation"]
    centre = runs[(runs["run_kind"] == "baseline") & (runs["x"] == 0)]
    assert len(runs) == 45
    assert centre["seed"].tolist() == winner["seed"].tolist()
    assert table.index.tolist() == ["best", "centre", "outside"]
    assert table.loc["best", "mean"] == pytest.approx(result.loss)
    interval = stats.ttest_rel(centre["loss"], winner["loss"]).confidence_interval()
    assert table.loc["centre", ["difference_low", "difference_high"]].tolist() == pytest.approx(
        interval
    )
    assert "95% interval" in repr(result)


def test_an_allowed_baseline_that_wins_becomes_the_best():
    def needle(params, seed):
        return noisy_bowl(params, seed)["cost"] - 50 * (params["x"] in (1.234, 7))

    baselines = {"needle": {"x": 1.234, "y": 0}, "outside": {"x": 7, "y": 0}}
    result = minimize(needle, budget=40, baselines=baselines)
    assert result.best == baselines["needle"]
    assert "a baseline that beat it" in result.notes[0]


def test_a_deterministic_comparison_takes_one_run_each():
    table = minimize(bowl, budget=25, baselines=BASELINES).comparison()
    assert table["runs"].tolist()[1:] == [1, 1]
    assert table.loc["centre", "difference_low"] == pytest.approx(0.68, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baselines": {"a": {"x": 0}}}, "no value for 'y'"),
        ({"baselines": {"a": {"x": 0, "yy": 0}}}, "Did you mean 'y'"),
        ({"baselines": {"a": {"x": 0, "y": "low"}}}, "y is 'low'"),
        ({"baselines": {"best": {"x": 0, "y": 0}}}, "other than 'best'"),
        ({"baselines": [1]}, "must map names"),
        ({"baselines": BASELINES, "budget": 10}, "at least 12"),
        ({"given": "fit.calib"}, "result of a calibration"),
        ({"given": pd.DataFrame({"x": [1.0]})}, "no run would get a draw"),
        ({"given": pd.DataFrame({"z": [np.nan]})}, "no missing values"),
    ],
)
def test_bad_options_are_refused_before_any_run(options, message):
    with pytest.raises(ValueError, match=message):
        minimize(lambda params: pytest.fail("It ran."), **options)


def cost_or_nan(outputs):
    return np.nan if outputs["cost"] > 9 else 2 * outputs["cost"]


@pytest.mark.parametrize("killed_at", [3, 14, 27])
def test_a_resumed_study_repeats_an_unbroken_one_and_loads_without_its_function(killed_at):
    draws = pd.DataFrame({"shift": np.linspace(0, 1, 50)})
    options = {"objective": cost_or_nan, "budget": 30, "given": draws}
    options["baselines"] = {"centre": BASELINES["centre"]}
    calls = []

    def simulator(params, seed):
        calls.append(seed)
        if len(calls) == killed_at:
            raise KeyboardInterrupt
        return noisy_bowl(params | {"x": params["x"] - params["shift"]}, seed)

    with pytest.raises(KeyboardInterrupt):
        minimize(simulator, store="s", **options)
    assert len(calib.load("s").runs) == killed_at
    resumed, unbroken = minimize(simulator, store="s", **options), minimize(simulator, **options)
    assert (unbroken.runs["status"] == "failed").any()
    for result in (resumed, calib.load("s")):
        pd.testing.assert_frame_equal(result.runs, unbroken.runs, check_exact=True)
        pd.testing.assert_frame_equal(result.comparison(), unbroken.comparison())
        assert result.best == unbroken.best
    for other in (None, draws + 1):
        with pytest.raises(calib.StoreError, match="given"):
            minimize(simulator, store="s", **options | {"given": other})


def test_a_new_objective_reuses_the_stored_runs():
    def simulator(params):
        return {"one": bowl(params), "other": (params["x"] + 1) ** 2 + params["y"] ** 2}

    minimize(simulator, objective="one", budget=15, store="s")
    result = minimize(simulator, objective="other", budget=22, store="s")
    assert result.runs["loss"].tolist() == [outputs["other"] for outputs in result.outputs]
    assert calib.load("s").best == pytest.approx({"x": -1, "y": 0}, abs=0.05)


def test_given_a_fit_each_run_holds_a_draw_that_compared_runs_share():
    def survey(params, seed):
        return params["demand"] + np.random.default_rng(seed).normal(0, 1, 2)

    ranges = {"demand": calib.Real(0, 20, size=2), "days": calib.Integer(1, 3), "price": 4}
    fit = calib.calibrate(survey, ranges, [6, 12], budget=50, store=":memory:")
    seen = {}

    def regret(params, seed):
        assert isinstance(params["days"], int) and params["price"] == 4
        assert (seen.setdefault(seed, params["demand"]) == params["demand"]).all()
        return (params["stock"] - params["demand"].sum()) ** 2

    plan = minimize(regret, {"stock": (0, 50)}, given=fit, baselines={"a": {"stock": 9}}, budget=60)
    totals = fit.posterior(1000)[["demand[0]", "demand[1]"]].sum(axis=1)
    assert (plan.runs["status"] == "ok").all()
    assert len({tuple(draw) for draw in seen.values()}) > 10
    # The search sees eight draws or more.
    assert plan.best == {"stock": pytest.approx(totals.mean(), abs=4 * totals.std() / 8**0.5)}


def test_schoolchildren_come_first():
    flu = simulators.Influenza(55_300)
    doses = calib.Allocation(6250, flu.group_sizes, 25)
    baselines = {"pro rata": {"doses": doses.pro_rata()}, "no vaccine": {}}
    plan = minimize(flu, {"doses": doses}, "cases", budget=50, baselines=baselines)
    assert sum(plan.best["doses"][school] for school in ("elementary", "middle", "high")) > 5600
    assert (plan.comparison()["difference_low"][1:] > 0).all()
    assert plan.notes == []


def test_it_runs_on_workers():
    result = minimize(noisy_bowl, objective=lambda o: o["cost"], budget=21, workers=2)
    assert result.runs["status"].tolist() == ["ok"] * 21


def test_fidelity_scores_held_out_losses():
    table = minimize(bowl, budget=18, method=calib.methods.Hsaga(replicates=1)).fidelity()
    assert table.loc["Gaussian process", "spearman"] > 0.9 > table.loc["linear", "spearman"]
    assert table["failure"].tolist() == ["", "", ""]


def test_fidelity_of_a_calibration_is_that_of_its_loss():
    import surrogates
    from calib.analysis.fidelity import fidelity

    times = np.arange(40)
    fit = calib.calibrate(
        lambda p: p["x"] * times + p["y"], PLANE, np.sin(times), budget=12, store=":memory:"
    )
    _, held_out = fidelity(fit, {"linear": surrogates.Linear()}, return_predictions=True)
    held_out = held_out.sort_values("row")
    assert held_out["actual"].tolist() == pytest.approx(fit.history.losses)
    assert held_out["predicted"].tolist() == pytest.approx(fit.history.losses)
