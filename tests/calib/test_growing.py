"""A study that gains parameters or observations keeps the runs that it has paid for."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from typer.testing import CliRunner

import calib
from calib.analysis.run_table import run_table
from calib.cli import app
from calib.problem.space.space import Space
from calib.records.growing import Growth

DAYS = np.arange(10.0)
RANGES = {"height": (1, 10), "rate": (0.05, 1)}
TRUTH = {"height": 4.0, "rate": 0.3, "floor": 0.5}


class Decay:
    def __init__(self):
        self.calls = 0

    def __call__(self, params):
        self.calls += 1
        return params["height"] * np.exp(-params["rate"] * DAYS) + params.get("floor", 0.2)


class Weekly:
    """A growth rate for each week of five days, of which the last holds from then on."""

    def __init__(self, days, form=np.asarray):
        self.days, self.form = days, form

    def __call__(self, params):
        rates = np.atleast_1d(params["rates"])
        daily = rates[np.minimum(np.arange(self.days) // 5, len(rates) - 1)]
        return self.form(10.5 * np.exp(np.cumsum(daily)))


def by_day(cases):
    return pd.Series(cases, pd.Index(np.arange(len(cases)), name="day"))


def as_table(cases):
    return pd.DataFrame({"day": np.arange(len(cases)), "cases": cases})


OBSERVED = Decay()(TRUTH)
RATES = [0.2, 0.05, -0.1]


def calibrate(parameters, simulator=None, **options):
    options = {"store": "s.calib", "budget": 8} | options
    return calib.calibrate(simulator or Decay(), parameters, OBSERVED, **options)


def update(weeks, days, form=np.asarray, **options):
    observed = Weekly(5 * weeks, form)({"rates": RATES})
    parameters = {"rates": calib.Real(-0.3, 0.3, size=weeks)}
    options = {"store": "s.calib", "budget": 10} | options
    return calib.calibrate(Weekly(days, form), parameters, observed, **options)


def growth_note(fit):
    [note] = [note for note in fit.settings["notes"] if note.startswith("The study grew")]
    return note


@pytest.mark.parametrize(
    ("floor", "previously"),
    [
        ((0, 1), {"floor": 0.2}),
        (stats.uniform(0, 1), {"floor": lambda params: 0.2}),
        (calib.Real(0, 1, start=0.2), None),
    ],
)
def test_a_parameter_is_added_and_the_runs_are_kept(floor, previously):
    before, simulator = calibrate(RANGES), Decay()
    fit = calibrate(RANGES | {"floor": floor}, simulator, budget=22, previously=previously)
    assert simulator.calls == 1 + len(fit.runs) - 8
    pd.testing.assert_frame_equal(fit.runs[:8].drop(columns="floor"), before.runs)
    assert (calib.load("s.calib").runs["floor"][:8] == 0.2).all()
    assert fit.best == pytest.approx(TRUTH, rel=0.01)
    assert "kept 8" in growth_note(fit) and "bore out" in growth_note(fit)
    assert calibrate(RANGES | {"floor": floor}, budget=22).runs.equals(fit.runs)


def test_a_fixed_parameter_is_freed():
    calibrate(RANGES | {"floor": 0.2})
    fit = calibrate(RANGES | {"floor": (0, 1)}, budget=22)
    assert fit.best == pytest.approx(TRUTH, rel=0.01) and "freed 'floor'" in growth_note(fit)


@pytest.mark.parametrize(
    ("floor", "options", "words"),
    [
        ((0, 1), {}, r"previously=\{'floor': 0.5\}.*previously = \{ 'floor' = 0.5 \}"),
        ((0, 1), {"previously": {"floor": 0.0}}, "With floor = 0.0, a run .* does not come out"),
        (calib.Real(0, 1, start=0.3), {}, "With floor = 0.3.*previously="),
        (0.3, {}, "With floor = 0.3"),
        (calib.Real(0, 1, start=0.2), {"same_simulator": True}, "State what 'floor' was"),
        ((0, 1), {"previously": {"flor": 0.2}}, "Did you mean 'floor'"),
        ((0, 1), {"previously": {"floor": "last"}}, "must be finite numbers"),
        ((0, 1), {"previously": {"floor": [0.1, 0.2]}}, "does not suit"),
        ((0, 1), {"previously": 0.2}, "must map new parameters"),
    ],
)
def test_a_missing_or_wrong_earlier_value_is_refused_and_nothing_is_written(floor, options, words):
    calibrate(RANGES, budget=4)
    before = Path("s.calib").read_bytes()
    with pytest.raises(ValueError, match=words):
        calibrate(RANGES | {"floor": floor}, budget=4, **options)
    assert Path("s.calib").read_bytes() == before


def test_a_start_is_not_presumed_where_noise_would_hide_its_being_wrong():
    rng = np.random.default_rng(0)

    def unseeded(params):
        return Decay()(params) + rng.normal(0, 0.3, len(DAYS))

    calibrate(RANGES, unseeded)
    with pytest.raises(calib.StoreError, match="State what 'floor' was"):
        calibrate(RANGES | {"floor": calib.Real(0, 1, start=0.25)}, unseeded)


@pytest.mark.parametrize("form", [by_day, as_table])
def test_a_weekly_update_keeps_the_runs_that_reach_the_new_week(form):
    update(2, 20, form)
    with pytest.raises(calib.StoreError, match="With rates = 0"):
        update(3, 25, form, previously={"rates": 0})
    fit = update(3, 25, form, previously={"rates": "last"}, budget=24)
    old = fit.runs[:10]
    assert (old["status"] == "ok").all() and old["rates[2]"].equals(old["rates[1]"])
    assert fit.best["rates"] == pytest.approx(RATES, abs=0.003)
    assert len(run_table(fit)) == len(fit.runs)


@pytest.mark.parametrize("form", [np.asarray, by_day])
def test_runs_that_end_too_soon_are_set_aside_and_the_search_starts_at_their_best(form):
    before = update(2, 10, form)
    fit = update(3, 15, form, budget=14)
    assert list(fit.runs["status"][:10]) == ["outdated"] * 10 and fit.history.spent <= 14
    assert fit.runs["loss"][:10].isna().all() and not len(fit.history.failed)
    assert fit.records[10].params["rates"][:2] == pytest.approx(before.best["rates"])
    assert fit.best["rates"] == pytest.approx(RATES, abs=0.003)
    assert "10 end before the observations" in growth_note(fit) and "10 outdated" in repr(fit)
    assert calib.load("s.calib").runs.equals(fit.runs)
    assert update(3, 15, form, budget=14).runs.equals(fit.runs)
    seeded = update(3, 15, form, store=":memory:", earlier=run_table(fit), budget=1)
    assert len(seeded.runs) == len(fit.runs) - 10 + 1


def test_longer_observations_than_the_simulator_gives_are_refused():
    update(2, 10, budget=4)
    before = Path("s.calib").read_bytes()
    with pytest.raises(calib.OutputMismatch, match=r"10 values.*15 values"):
        update(3, 10)
    with pytest.raises(calib.OutputMismatch, match="Give the study its simulator"):
        calib.Study({"rates": calib.Real(-0.3, 0.3, size=2)}, np.ones(15), store="s.calib")
    assert Path("s.calib").read_bytes() == before


def test_days_that_no_run_reached_are_not_read_as_absent_zeros():
    def fit(days):
        observed = calib.Sparse(Weekly(days, by_day)({"rates": 0.1}))
        options = {"store": "s.calib", "budget": 4}
        return calib.calibrate(Weekly(days, by_day), {"rates": (0, 0.3)}, observed, **options)

    fit(10)
    assert list(fit(15).runs["status"]) == ["outdated"] * 4 + ["ok"] * 4


def test_an_earlier_result_grows_as_a_store_does():
    last_week = update(2, 15, by_day, store=":memory:")
    with pytest.raises(calib.StoreError, match="With rates = 0"):
        update(3, 15, by_day, earlier=last_week, previously={"rates": 0})
    for _ in range(2):
        fit = update(3, 15, by_day, earlier=last_week, previously={"rates": "last"}, budget=4)
        assert (fit.history.spent, len(fit.history)) == (4, 14) and "kept 10" in growth_note(fit)
    short = update(2, 10, store=":memory:")
    fit = update(3, 15, earlier=short, store=":memory:", budget=4)
    assert fit.records[0].params["rates"][:2] == pytest.approx(short.best["rates"])
    assert len(fit.runs) == len(fit.history) == 4


@given(st.lists(st.integers(0, 9), min_size=1, max_size=4), st.integers(1, 3), st.integers(0, 9))
def test_filling_keeps_what_a_run_had(old, more, value):
    space = Space({"n": calib.Integer(0, 9, size=len(old) + more), "x": (0, 1)})
    params = {"n": np.array(old), "x": 0.25}
    for stated, new in ((value, value), ("last", old[-1]), ([value] * (len(old) + more), value)):
        filled = Growth(space, {"n": stated}).filled(params)
        assert filled["n"].tolist() == old + [new] * more and filled["x"] == 0.25
        assert filled["n"].dtype.kind == "i"


def test_a_study_file_grows_by_what_its_error_says_to_write():
    Path("sum_of.py").write_text("def f(p):\n    return (p['x'] - 0.3) ** 2 + p.get('y', 0.5)\n")
    head, rest = "budget = 5\n", "[simulator]\nfunction = 'sum_of.py:f'\n[minimize]\n[parameters]\n"

    def invoke(text, *arguments):
        Path("study.toml").write_text(text)
        return json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)

    invoke(head + rest + "x = [0, 1]\n", "run")
    rest += "x = [0, 1]\ny = [0, 1]\n"
    head += invoke(head + rest, "run")["error"].split("study file, ")[1].split("}")[0] + "}\n"
    assert any("kept 5" in note for note in invoke(head + rest, "check")["notes"])
    assert invoke(head + rest, "run", "--budget", "7")["ok"] == 7
