"""Ending before the budget does: at convergence, at a loss, in time, or with nothing to learn."""

import json
from datetime import UTC, datetime, timedelta
from heapq import heappop, heappush
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import calib
from calib.cli import app
from calib.methods import Method, Proposal, Recommendation
from calib.report import facts
from calib.study import progress, stopping

DAYS = np.arange(12.0)
RANGES = {"height": (1, 10), "rate": (0.05, 1)}
ERRORS = np.random.default_rng(0).normal(0, 0.1, 12)


def decay(params):
    return params["height"] * np.exp(-params["rate"] * DAYS)


def noisy_decay(params, seed):
    return decay(params) + np.random.default_rng(seed).normal(0, 0.1, 12)


def bowl(params):
    return 1 + (params["x"] - 0.3) ** 2 + 2 * (params["y"] - 0.6) ** 2


def noisy_bowl(params, seed):
    return bowl(params) + np.random.default_rng([seed, int(1e9 * params["x"])]).normal(0, 0.02)


EXACT = decay({"height": 4.0, "rate": 0.3})
SQUARE = {"x": (0, 1), "y": (0, 1)}


class AtRandom(Method):
    def propose(self, history, state, rng):
        return Proposal(rng.random(history.space.dimension))


class Clock:
    now = 1e9

    def time(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(stopping, "time", clock := Clock())
    return clock


def calibrate(simulator=decay, observed=EXACT + ERRORS, **options):
    return calib.calibrate(simulator, RANGES, observed, **{"store": "s.calib"} | options)


def invoke(*arguments):
    ran = CliRunner().invoke(app, list(arguments))
    assert ran.exit_code == 0, ran.output
    return ran.stdout


@pytest.mark.parametrize("noise", [None, calib.Normal(0.1)])
def test_a_converged_fit_is_the_least_squares_one_with_a_tested_posterior(noise):
    from scipy.optimize import least_squares

    fit = calibrate(until="converged", budget=200, noise=noise)
    truth = least_squares(lambda x: x[0] * np.exp(-x[1] * DAYS) - EXACT - ERRORS, [4, 0.3]).x
    assert list(fit.best.values()) == pytest.approx(truth, rel=0.01)
    assert len(fit.runs) < 50 and fit.reliable and fit.verdict.runs
    assert fit.stopped == calib.load("s.calib").stopped == "converged"
    assert "Stopped because the search had converged" in repr(fit)
    assert "not settled" not in repr(fit)


def test_a_noisy_fit_converges_and_is_confirmed():
    fit = calibrate(noisy_decay, until="converged", budget=300)
    assert fit.stopped == "converged" and len(fit.runs) < 150
    assert fit.best == pytest.approx({"height": 4, "rate": 0.3}, rel=0.1)
    assert 2 <= len(fit.verdict.runs) <= 15 and fit.reliability.tests >= 8
    assert facts.settings(fit)["Stopped because"] == "the search had converged"


@pytest.mark.parametrize("simulator", [bowl, noisy_bowl])
def test_a_minimisation_converges(simulator):
    plan = calib.minimize(simulator, SQUARE, until="converged", budget=150)
    assert plan.stopped == "converged" and len(plan.runs) < 100
    assert bowl(plan.best) < 1.02


def test_a_study_that_stopped_stays_so_until_more_is_asked():
    first = calibrate(until=0.2)
    assert first.stopped == "loss" and first.loss <= 0.2 and len(first.runs) < 12
    assert calibrate(until=0.2).runs.equals(first.runs)
    second = calibrate(until="converged")
    assert second.stopped == "converged" and second.loss < first.loss
    assert calibrate(budget=len(second.runs) + 4).stopped == "budget"


def test_a_resumed_study_stops_where_an_unbroken_one_does():
    whole = calibrate(until="converged", store=":memory:")
    for _ in range(len(whole.runs) + 1):
        with calib.Study(
            RANGES, EXACT + ERRORS, budget=100, until="converged", store="s.calib"
        ) as study:
            if trial := next(study, None):
                study.tell(trial, decay(trial.params))
    assert trial is None
    pd.testing.assert_frame_equal(calib.load("s.calib").runs, whole.runs)


def test_a_loss_that_confirmation_does_not_bear_out_is_not_reached():
    class Hopeful(Method):
        def propose(self, history, state, rng):
            return Proposal(np.zeros(2))

        def recommend(self, history, state, rng):
            return Recommendation(np.array([0.3, 0.6]), 0.0, 0, 0.0)

    plan = calib.minimize(noisy_bowl, SQUARE, until=0.5, budget=40, method=Hopeful())
    assert plan.stopped == "budget" and len(plan.runs) == 40
    assert 6 < (plan.runs["run_kind"] == "confirmation").sum() < 28


def test_a_lucky_run_does_not_reach_a_loss():
    calls = iter(range(40))

    def once_lucky(params, seed):  # three deviations below the lowest mean
        return 0.94 if next(calls) == 20 else noisy_bowl(params, seed)

    plan = calib.minimize(once_lucky, SQUARE, until=0.95, budget=40)
    assert plan.runs["loss"].min() < 0.95 and plan.stopped == "budget"


@pytest.mark.parametrize("workers", [1, 3, 8])
@pytest.mark.parametrize("seed", range(3))
def test_a_time_limit_is_kept_used_and_leaves_time_to_confirm(clock, workers, seed):
    from calib.study.loop import is_time_to_ask

    rng, began, running = np.random.default_rng(seed), clock.now, []
    options = {"until": timedelta(hours=1), "method": AtRandom(), "store": ":memory:"}
    study = calib.Study(SQUARE, budget=1000, **options)
    while True:
        may_ask = len(running) < workers and is_time_to_ask(study, len(running))
        if may_ask and (trial := next(study, None)):
            heappush(running, (clock.now + rng.uniform(200, 300), trial.id, trial))
        elif running:
            clock.now, _, trial = heappop(running)
            study.tell(trial, noisy_bowl(trial.params, trial.seed))
        else:
            break
    plan = study.result()
    assert plan.stopped == "time" and (plan.runs["run_kind"] == "confirmation").sum() >= 2
    assert 2900 < clock.now - began < 3660


def test_each_attended_call_has_the_time_limit_to_itself(clock):
    def slow(params):
        clock.now += 60
        return bowl(params)

    options = {"until": "10 min", "method": AtRandom(), "store": "s.calib", "same_simulator": True}
    counts = [len(calib.minimize(slow, SQUARE, **options).runs) for _ in range(2)]
    assert 9 <= counts[0] <= 10 and 18 <= counts[1] <= 20


def test_the_clock_runs_on_between_the_calls_of_a_loop_that_others_own(clock):
    def turn(until):
        with calib.Study(SQUARE, until=until, method=AtRandom(), store="s.calib") as study:
            if trial := next(study, None):
                study.tell(trial, bowl(trial.params))
        clock.now += 60
        return trial is not None

    assert 9 <= sum(turn("10 min") for _ in range(15)) <= 10
    assert calib.load("s.calib").stopped == "time"
    assert turn(["converged", datetime.fromtimestamp(clock.now + 900, UTC)])


def test_an_exact_match_ends_the_study_unless_the_budget_is_wanted():
    fit = calibrate(observed=EXACT)
    assert fit.stopped == "exact" and len(fit.runs) < 50 and fit.reliable
    assert fit.best == pytest.approx({"height": 4, "rate": 0.3}, rel=1e-7)
    assert len(calibrate(observed=EXACT, budget=50, until="budget").runs) == 50
    study = calib.Study(RANGES, EXACT, budget=50, store=":memory:")
    for _ in range(50):
        trial = study.ask()
        study.tell(trial, decay(trial.params))
    assert study.result().stopped == "budget"


def test_a_study_says_that_it_has_tried_every_point():
    plan = calib.minimize(lambda p: 0.37 * p["n"] + 0.1, {"n": calib.Integer(1, 5)})
    assert plan.stopped == "exhausted" and len(plan.runs) < 12


@pytest.mark.parametrize(
    ("until", "words"),
    [
        ("convergd", "Did you mean 'converged'"),
        (True, "must be 'converged'"),
        (float("nan"), "must be 'converged'"),
        (timedelta(0), "positive timedelta"),
        ("", "must be 'converged'"),
        (-1, "never below 0"),
        ([0.1, 0.2], "two of a kind"),
        (datetime(2001, 1, 1), "is past"),
    ],
)
def test_a_bad_until_is_refused_before_any_run(until, words):
    with pytest.raises(ValueError, match=words):
        calibrate(lambda params: 1 / 0, until=until)


def test_a_run_that_breaks_a_limit_is_never_shown_as_the_best():
    limits, shown = {"load": calib.AtMost(0.3)}, 0
    with calib.Study({"x": (0, 1)}, objective="cost", limits=limits, store="s.calib") as study:
        for _ in range(8):
            trial = study.ask()
            if best := json.loads(invoke("status", "s.calib", "--json"))["best"]:
                assert best["x"] <= 0.3
                assert f"best loss {1.5 - best['x']:.4g}" in progress._standing(study)[1]
                shown += 1
            study.tell(trial, {"cost": 1.5 - trial.params["x"], "load": trial.params["x"]})
        assert shown and any(run.params["x"] > 0.3 for run in study.runs[:-1])


def test_the_status_of_a_noisy_study_does_not_show_its_luckiest_run():
    with calib.Study({"x": (0, 1)}, budget=60, store="s.calib") as study:
        for _ in range(25):
            trial = study.ask()
            luck = np.random.default_rng(trial.seed).normal(0, 0.2)
            study.tell(trial, (trial.params["x"] - 0.3) ** 2 + luck)
        study.ask()
        shown = json.loads(invoke("status", "s.calib", "--json"))["loss"]
        assert study.history().losses.min() < shown < 0.3


def test_the_bar_and_the_status_say_whether_more_runs_help():
    said = []
    with calib.Study(RANGES, EXACT + ERRORS, budget=60, store="s.calib") as study:
        for _ in range(26):
            trial = study.ask()
            study.tell(trial, decay(trial.params))
            said.append(json.loads(invoke("status", "s.calib", "--json"))["improving"])
        assert progress._standing(study)[1].endswith(", settled")
    assert said[0] is None and True in said and said[-1] is False
    assert "The search has settled" in invoke("status", "s.calib")


def test_a_study_file_and_the_command_line_state_until():
    Path("parabola.py").write_text("def f(params):\n    return 1 + (params['x'] - 0.3) ** 2\n")
    Path("study.toml").write_text(
        "until = [1.01, '2 hours', 2200-01-01T00:00:00Z]\n"
        "[simulator]\nfunction = 'parabola.py:f'\n[parameters]\nx = [0, 1]\n[minimize]\n"
    )
    first = json.loads(invoke("run", "--json"))
    assert (first["state"], first["stopped"]) == ("finished", "loss") and first["loss"] <= 1.01
    assert "Stopped because it reached" in invoke("status")
    assert json.loads(invoke("run", "--until", "converged", "--json"))["stopped"] == "converged"


def test_a_fit_with_cheap_levels_converges_in_few_real_runs():
    def simulator(params):
        return decay(params) * (1 if params["mesh"] == "fine" else 1.1)

    parameters = RANGES | {"mesh": calib.Levels(["coarse", "fine"], costs=[1, 100])}
    options = {"noise": calib.Normal(0.1), "until": "converged", "store": ":memory:"}
    fit = calib.calibrate(simulator, parameters, EXACT + ERRORS, **options)
    assert fit.stopped == "converged" and fit.reliable and fit.history.spent < 20


@pytest.mark.parametrize("workers", [1, 4])
def test_cheap_runs_end_at_a_time_limit_and_one_real_run_is_made(clock, workers):
    ranges = RANGES | {"mesh": calib.Levels(["coarse", "fine"], [1, 100])}
    options = {"budget": 20, "until": timedelta(seconds=60), "store": ":memory:"}
    with calib.Study(ranges, EXACT + ERRORS, **options) as study:
        for _ in range(5):
            study.tell(trial := study.ask(), decay(trial.params))
        clock.now += 61
        late = [trial for _, trial in zip(range(workers), study, strict=False)]
        assert [trial.params["mesh"] for trial in late] == ["fine"]
        study.tell(late[0], decay(late[0].params))
        assert next(study, None) is None and study.result().stopped == "time"
