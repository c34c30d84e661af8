"""Limits, several objectives and the value of information, against closed forms."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import calib
import surrogates
from calib.cli import app
from calib.report import Evidence, facts, findings

LINE = {"x": (0, 10)}


def minimize(simulator, parameters=LINE, objective="cost", **options):
    options = {"store": ":memory:", "budget": 30} | options
    return calib.minimize(simulator, parameters, objective, **options)


def ward(params, seed):
    """More spending lowers the peak, whose mean is 10 - x and whose deviation is 1."""
    peak = 10 - params["x"] + params.get("surge", np.random.default_rng(seed).normal())
    return {"cost": params["x"], "peak": peak, "spare": -peak, "full": float(peak > 5)}


@pytest.mark.parametrize(
    ("limits", "edge"),
    [
        ({"peak": calib.AtMost(5)}, 5),
        ({"spare": calib.AtLeast(-5, chance=0.9)}, 5 + stats.norm.ppf(0.9)),
        ({"full": calib.AtMost(0.2)}, 5 + stats.norm.ppf(0.8)),
    ],
)
def test_a_plan_lies_just_on_the_safe_side_of_its_limit(limits, edge):
    plans = [minimize(ward, limits=limits, seed=seed) for seed in range(3)]
    assert edge < np.median([plan.best["x"] for plan in plans]) < edge + 2
    assert all(plan.feasible for plan in plans)


def test_a_chance_over_given_is_found_to_within_a_few_draws_and_is_stored():
    draws = pd.DataFrame({"surge": np.random.default_rng(0).exponential(1, 1000)})
    options = {"limits": {"peak": calib.AtMost(5, chance=0.95)}, "given": draws}
    plan = minimize(ward, **options)
    assert 0.95 <= (10 - plan.best["x"] + draws["surge"] <= 5).mean() < 0.97
    (row,) = plan.limits.to_dict("records")
    interval = stats.binomtest(round(3 * row["measured"]), 3).proportion_ci()
    assert (row["measured_low"], row["measured_high"]) == pytest.approx(interval)
    assert row["met"] and not row["shown"]
    surges = [outputs["peak"] + outputs["cost"] - 10 for outputs in plan.outputs]
    assert plan.runs["surge"].tolist() == pytest.approx(surges)
    for _ in range(3):
        with calib.Study(LINE, objective="cost", budget=30, store="s", **options) as study:
            for _ in range(10):
                trial = study.ask()
                study.tell(trial, ward(trial.params, trial.seed))
    pd.testing.assert_frame_equal(calib.load("s").runs, plan.runs, check_exact=True)
    pd.testing.assert_frame_equal(calib.load("s").limits, plan.limits)
    assert "Limit met: peak at most 5 with chance 0.95" in str(plan)


def test_without_noise_best_is_a_run_that_keeps_to_both_limits():
    def disc(params):
        x, y = params["x"], params["y"]
        return {"cost": x + y, "radius": np.hypot(x, y), "x": x}

    limits = {"radius": calib.AtMost(1), "x": [calib.AtLeast(-0.6), calib.AtMost(2)]}
    plan = minimize(disc, dict.fromkeys("xy", (-2, 2)), limits=limits)
    assert -1.4 <= plan.loss < -1.35
    assert plan.limits["shown"].all()


@pytest.mark.parametrize("surrogate", [None, surrogates.Linear()])
def test_hsaga_keeps_to_limits_and_to_where(surrogate):
    options = {"limits": {"peak": calib.AtMost(5)}, "where": "x < 9", "budget": 60}
    plan = minimize(ward, method=calib.methods.Hsaga(surrogate, 6, replicates=2), **options)
    assert plan.feasible and 5 < plan.best["x"] < 8
    assert plan.runs["x"].max() < 9


def test_an_impossible_limit_gives_the_nearest_miss(tmp_path):
    plan = minimize(ward, limits={"peak": calib.AtMost(-4)}, budget=20)
    assert not plan.feasible
    assert plan.best["x"] > 9.5
    assert "nearest miss" in plan.notes[0]
    assert "missed" in plan.report(tmp_path / "r.html").read_text()


def test_it_explores_until_some_run_meets_a_yes_or_no_limit():
    def flood(params):
        return {"cost": params["x"] + params["y"], "wet": float(min(params.values()) < 7.5)}

    ranges, limits = dict.fromkeys("xy", (0, 10)), {"wet": calib.AtMost(0)}
    plans = [minimize(flood, ranges, limits=limits, seed=seed) for seed in range(3)]
    assert all(min(plan.best.values()) >= 7.5 for plan in plans)


def test_confirmation_refutes_a_limit_that_the_search_believed():
    study = calib.Study(
        LINE, objective="cost", limits={"peak": calib.AtMost(5)}, budget=30, store=":memory:"
    )
    for trial in study:
        outputs = ward(trial.params, trial.seed)
        study.tell(trial, outputs | {"peak": outputs["peak"] + 20 * (trial.id >= 27)})
    plan = study.result()
    assert not plan.feasible or (plan.verdict.fell_back and plan.best != study.runs[-1].params)


def test_a_cheaper_baseline_that_breaks_a_limit_is_not_best():
    plan = minimize(ward, limits={"peak": calib.AtMost(5)}, baselines={"nothing": {"x": 0}})
    assert plan.best["x"] > 4
    found = findings(Evidence(plan))["baselines"]
    assert found.answer == "Yes" and "“nothing” breaks the limit on “peak”" in found.reason


def test_a_baseline_that_wins_on_another_objective_is_not_said_to_be_beaten(tmp_path):
    plan = minimize(ward, objective=["peak", "cost"], baselines={"nothing": {"x": 0}}, budget=20)
    found = findings(Evidence(plan))["baselines"]
    assert found.answer == "A trade-off" and "“nothing” is lower in “cost”" in found.reason
    shown = facts.front(plan, plan.verdict, 3)
    assert shown["cost"][:3].agg(["min", "max"]).equals(plan.front["cost"].agg(["min", "max"]))
    assert shown.sort_index().equals(plan.front)


def test_a_table_of_draws_gives_a_vector_as_the_calibration_had_it():
    draws = pd.DataFrame(np.arange(20.0).reshape(10, 2), columns=["rate[1]", "rate[0]"])
    with calib.Study(LINE, given=draws, store=":memory:") as study:
        params = study.ask().params
    assert params.keys() == {"x", "rate"} and params["rate"][0] == params["rate"][1] + 1


def test_with_a_condition_its_share_is_stated_and_no_lucky_run_is_reported():
    def simulator(params, seed):
        return {"cost": (params["x"] - 3) ** 2 + np.random.default_rng(seed).normal(0, 5), "id": 0}

    def plan_under(condition):
        study = calib.Study(
            LINE, objective="cost", condition=condition, budget=30, store=":memory:"
        )
        for trial in study:
            study.tell(trial, simulator(trial.params, trial.seed) | {"id": trial.id})
        return study.result()

    plan = plan_under(lambda outputs: outputs["id"] < 27)  # which no confirming run meets
    assert plan.loss not in plan.runs["loss"].tolist()
    assert "estimated" in str(plan) and "Condition met in" in str(plan)
    assert "Condition met in 2 of 3 runs" in str(plan_under(lambda outputs: outputs["id"] != 28))


def test_every_output_at_the_plan_has_its_student_interval():
    plan = minimize(ward, objective="peak", budget=20)
    peaks = [plan.outputs[number]["spare"] for number in plan.verdict.runs]
    interval = stats.ttest_1samp(peaks, 0).confidence_interval()
    assert plan.output_table().loc["spare", ["low", "high"]].tolist() == pytest.approx(interval)


def two_aims(params, seed):
    """The front is y = 0 with x from 0 to 1."""
    x, y = params["x"], params["y"]
    noise = np.random.default_rng([seed, int(1e9 * (x + 2))]).normal(0, 0.05, 2)
    return {"a": x**2 + y**2 + noise[0], "<b>": (x - 1) ** 2 + y**2 + noise[1], "x": x}


def test_the_front_holds_means_near_the_true_one_and_keeps_to_limits(tmp_path):
    ranges, limits = dict.fromkeys("xy", (-1, 2)), {"x": calib.AtMost(0.8)}
    plan = minimize(two_aims, ranges, ["a", "<b>"], limits=limits, store="s")
    front = plan.front
    assert front.columns.tolist() == ["x", "y", "a", "<b>"]
    assert front["x"].min() < 0.2 and 0.7 < front["x"].max() <= 0.8
    assert front["y"].abs().max() < 0.15
    assert (front["a"] - front["x"] ** 2 - front["y"] ** 2).abs().max() < 0.07
    assert front["<b>"].is_monotonic_decreasing
    pd.testing.assert_frame_equal(calib.load("s").front, front)
    page = plan.report(tmp_path / "r.html").read_text()
    assert "Trade-offs" in page and "<b>" not in page


def test_the_value_of_information_is_that_of_its_closed_form(tmp_path):
    rng = np.random.default_rng(0)
    draws = pd.DataFrame(rng.normal(0, [1, 0.5, 1], (1000, 3)), columns=["a", "b", "idle"])
    plan = minimize(
        lambda p: (p["x"] - 5 - p["a"] - p["b"]) ** 2 + p["idle"],
        LINE,
        None,
        given=draws,
        budget=50,
    )
    values = plan.value_of_information()["value"]
    assert values.index.tolist() == ["a", "b", "idle", "all"]
    total = draws["a"] + draws["b"]
    expected = [total.cov(draws[name]) ** 2 / draws[name].var() for name in draws] + [total.var()]
    assert values.tolist() == pytest.approx(expected, rel=0.15, abs=0.03)
    assert "What is worth measuring" in plan.report(tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limits": {"peak": 5}}, "must be calib.AtMost"),
        ({"limits": {"peak": {"at_mots": 5}}}, "at_most = 9000"),
        ({"limits": {"peak": {"at_most": 5, "chance": 95}}}, "between 0 and 1"),
        ({"limits": [calib.AtMost(5)]}, "must map the names"),
        ({"objective": ["cost", "cost"]}, "different names"),
        ({"objective": list("abcde")}, "up to 4"),
        ({"objective": ["cost", "peak"], "method": "hsaga"}, "cannot trade"),
        ({"limits": {"peak": calib.AtMost(5)}, "method": "bolfi-gp"}, "cannot keep to limits"),
    ],
)
def test_what_cannot_be_served_is_refused_before_any_run(options, message):
    with pytest.raises(ValueError, match=message):
        minimize(lambda params: pytest.fail("It ran."), **options)


def test_a_misspelt_limit_is_named():
    with pytest.raises(ValueError, match="Did you mean 'peak'"):
        minimize(ward, limits={"paek": calib.AtMost(5)})


def test_a_study_file_takes_limits_and_several_objectives(tmp_path):
    (tmp_path / "aims.py").write_text("def run(p):\n    return {'a': p['x'], 'b': 1 / p['x']}\n")
    (tmp_path / "study.toml").write_text(
        'budget = 14\n[simulator]\nfunction = "aims.py:run"\n[parameters]\nx = [0.5, 4]\n'
        '[minimize]\nobjective = ["a", "b"]\nlimits.a = { at_most = 2 }\n'
    )
    found = json.loads(
        CliRunner().invoke(app, ["run", str(tmp_path / "study.toml"), "--json"]).stdout
    )
    assert found["feasible"]
    assert 1.8 < max(plan["x"] for plan in found["front"]) < 2.01
