import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import calib
from calib.analysis.run_table import run_table
from calib.study.earlier import add_earlier
from simulators import read_table, write_table

DATES = pd.date_range("2024-01-30", periods=4)
PAIRS = pd.MultiIndex.from_product([["north", "south"], [1, 2]])
RANGES = {"a": (0, 1), "n": calib.Integer(1, 9), "v": calib.Real(0, 1, size=2), "held": "text"}
SOME = np.array([0.1, 0.2, 0.3, 0.4])

# How the simulator gives four numbers, and how they were observed.
FORMS = {
    "bare array": (lambda y: y, SOME),
    "number": (lambda y: y[0], 0.5),
    "matrix": (lambda y: {"y": y.reshape(2, 2)}, {"y": SOME.reshape(2, 2)}),
    "dates": (lambda y: {"y": pd.Series(y, DATES)}, {"y": pd.Series([0.5, 1], DATES[[3, 1]])}),
    "days from 0": (lambda y: {"y": pd.Series(y)}, {"y": pd.Series([0.5, 1], [3, 1])}),
    "array beside days": (lambda y: {"y": y}, {"y": pd.Series(SOME, [1, 2, 3, 4])}),
    "falling labels": (lambda y: {"y": pd.Series(y, [9, 7, 5, 3])}, {"y": SOME}),
    "times": (lambda y: pd.Series(y, SOME * 3), pd.Series([1.0], [0.9])),
    "odd labels": (
        lambda y: {"=y": pd.Series(y, ["007", "5-9", "a, b]", "85+"])},
        {"=y": pd.Series([1.0, 2], ["a, b]", "007"])},
    ),
    "two levels": (lambda y: {"y": pd.Series(y, PAIRS)}, {"y": pd.Series(SOME, PAIRS[::-1])}),
    "taken names": (
        lambda y: {"loss": y[0], "a": y[1:], "note": "fine", "in": {"side": y[0]}},
        {"loss": 1.0, "a": SOME[1:], "in": {"side": 2.0}},
    ),
}


def few_runs(shape, observed):
    study = calib.Study(RANGES, observed, store=":memory:", method=Random())
    for _ in range(3):
        p = (trial := study.ask()).params
        study.tell(trial, shape(np.array([p["a"], p["n"] / 7, *p["v"]])))
    study.fail(study.ask(), "=crashed\nbadly")
    study.ask()
    return study


class Random(calib.methods.Method):
    def propose(self, history, state, rng):
        return calib.methods.base.Proposal(history.space.sample(rng, 1)[0])


def seeded(earlier, observed, parameters=RANGES):
    study = calib.Study(parameters, observed, store=":memory:")
    add_earlier(study, earlier)
    return study


@pytest.mark.parametrize("form", FORMS)
def test_an_exported_table_gives_the_same_runs_exactly(form):
    shape, observed = FORMS[form]
    original = few_runs(shape, observed)
    write_table(run_table(original.result()), "runs.csv")
    study = seeded(read_table("runs.csv"), observed)
    for name in ("points", "outcomes", "seeds", "failed"):
        assert np.array_equal(getattr(study.history(), name), getattr(original.history(), name))
    assert isinstance(study.runs[0].params["n"], int) and len(study.runs) == 4


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=10)
@given(st.randoms())
def test_the_order_of_columns_does_not_matter(random):
    original = few_runs(*FORMS["matrix"])
    table = run_table(original.result())
    study = seeded(table[random.sample(list(table), table.shape[1])], FORMS["matrix"][1])
    assert np.array_equal(study.history().outcomes, original.history().outcomes)


def test_earlier_runs_are_outside_the_budget_inform_the_fit_and_are_added_once():
    calls = []

    def curve(params):
        calls.append(params)
        return {"y": np.exp(params["a"] * SOME) * params["b"]}

    grid = [{"a": a, "b": b} for a in np.linspace(0, 1, 4) for b in np.linspace(1, 2, 4)]
    table = pd.DataFrame([point | curve(point) | {"by": "me"} for point in grid])
    arguments = curve, {"a": (0, 1), "b": (1, 2)}, curve({"a": 0.83, "b": 1.21})
    calls.clear()
    for _ in range(2):
        fit = calib.calibrate(*arguments, budget=2, earlier=table, store="s.calib")
    assert (len(calls), len(fit.runs)) == (1 + 2, 18)
    assert fit.best == pytest.approx({"a": 0.83, "b": 1.21}, abs=0.03)
    for own in (fit, run_table(fit)):
        assert len(calib.calibrate(*arguments, budget=2, earlier=own, store="s.calib").runs) == 18


def test_a_table_of_losses_seeds_a_minimisation():
    table = pd.DataFrame({"a": [0.1, 0.9], "loss": [3.0, 2.0]})
    assert list(seeded(table, None, {"a": (0, 1)}).history().losses) == [3, 2]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"rates": [1], "y": [1]}, "no column 'rate'. Did you mean 'rates'"),
        ({"rate": [1, None], "y": [1, 2]}, "run 2 has rate = nan"),
        ({"rate": [1.5], "y": [1]}, "whole number"),
        ({"rate": [1], "loss": [1]}, "none holds an output"),
        ({"rate": [1], "z": [1]}, "do not suit the study. 'y' was observed"),
        ({"rate": [1, 2], "y": [1, "many"]}, "run 2 has y = many"),
        ({"rate": [1], "y": [1], "seed": [0.5]}, "seed = 0.5"),
        ({"rate": np.ones(100_001), "y": 1}, "past the limit"),
    ],
)
def test_a_bad_table_is_refused_by_name(columns, message):
    with pytest.raises(ValueError, match=message):
        seeded(pd.DataFrame(columns), {"y": 1.0}, {"rate": calib.Integer(0, 5)})


def test_runs_whose_entries_differ_keep_their_own_columns():
    study = calib.Study({"x": (0, 1)}, objective="cost", store=":memory:")
    for curve in ([1, 2], [3, 4, 5], pd.Series([6, 7], [2, 0]), pd.Series([8, 9], [0, 2])):
        study.tell(study.ask(), {"cost": 1.0, "curve": curve})
    table = run_table(study.result()).filter(like="curve").fillna(0)
    assert table.to_numpy().tolist() == [[1, 2, 0], [3, 4, 5], [7, 0, 6], [8, 0, 9]]
