"""`simulate` keeps its runs, and uses them again only for the same simulator."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import calib

TIMES = np.arange(10.0)
SCENARIOS = {"as is": {}, "closed": {"closed": True}}


class Line:
    def __init__(self, effect=0.5, stop_at=None, seeded=True):
        self.effect, self.stop_at, self.seeded, self.calls = effect, stop_at, seeded, 0
        self.rng = np.random.default_rng(stop_at)

    def __call__(self, params, seed):
        if self.calls == self.stop_at:
            raise KeyboardInterrupt
        self.calls += 1
        slope = params.pop("a") * (self.effect if params.get("closed") else 1)
        return (np.random.default_rng(seed) if self.seeded else self.rng).normal(slope * TIMES, 0.1)


def calibrate(store="s.calib"):
    return calib.calibrate(Line(), {"a": (0, 5)}, 2 * TIMES, budget=12, store=store)


@pytest.mark.parametrize("where", ["loaded", "memory", "no room beside the store"])
def test_an_interrupted_call_goes_on_and_leaves_the_study_alone(where):
    fit = calibrate(":memory:" if where == "memory" else "s.calib")
    if where == "no room beside the store":
        Path("s.calib-forecasts").touch()
    with pytest.raises(KeyboardInterrupt):
        fit.simulate(Line(stop_at=15), 20)
    fit = calib.load("s.calib") if where == "loaded" else fit
    table = fit.simulate(simulator := Line(), 20)
    assert simulator.calls == 1 + 5 and len(fit.runs) == 12
    pd.testing.assert_frame_equal(table, calibrate(":memory:").simulate(Line(), 20))


@pytest.mark.parametrize("store", ["s.calib", ":memory:"])
def test_a_change_to_one_scenario_drops_its_runs_only(store):
    fit, fresh = calibrate(store), calibrate(":memory:")
    fit.simulate(Line(), 10, scenarios=SCENARIOS)
    table = fit.simulate(simulator := Line(effect=0.501), 10, scenarios=SCENARIOS)
    assert simulator.calls == 1 + 2 + 10
    pd.testing.assert_frame_equal(table, fresh.simulate(Line(0.501), 10, scenarios=SCENARIOS))


@pytest.mark.parametrize("store", ["s.calib", ":memory:"])
def test_runs_of_two_versions_never_share_a_shelf(store):
    fit, closed = calibrate(store), {"closed": {"closed": True}}
    fit.simulate(Line(), 5, scenarios=closed, seed=1)
    fit.simulate(Line(effect=0.9), 5, scenarios=closed, seed=2)  # shares no run with the first
    fit.simulate(simulator := Line(), 5, scenarios=closed, seed=1)
    assert simulator.calls >= 5


def test_an_outage_drops_nothing():
    fit, broken = calibrate(), Line(effect=None)
    fit.simulate(Line(), 5, scenarios=SCENARIOS)
    assert fit.simulate(broken, 5, scenarios=SCENARIOS)["failure"].notna().sum() == 5
    fit.simulate(simulator := Line(), 5, scenarios=SCENARIOS)
    assert simulator.calls == 2


def test_a_simulator_that_ignores_its_seed_is_judged_by_its_noise():
    fit = calibrate()
    first = fit.simulate(Line(stop_at=100, seeded=False), 10, scenarios=SCENARIOS)
    again = fit.simulate(Line(stop_at=101, seeded=False), 10, scenarios=SCENARIOS)
    pd.testing.assert_frame_equal(first, again)
    changed = fit.simulate(Line(0.9, stop_at=102, seeded=False), 10, scenarios=SCENARIOS)
    assert (changed["value"] == first["value"]).equals(first["scenario"] == "as is")


def test_it_works_while_the_study_is_open_and_when_its_folder_is_deleted():
    with calib.Study({"a": (0, 5)}, 2 * TIMES, budget=12, store="s.calib") as study:
        for trial in study:
            study.tell(trial, Line()(trial.params, trial.seed))
        table = study.result().simulate(Line(), 3)
        shutil.rmtree("s.calib-forecasts")
        pd.testing.assert_frame_equal(study.result().simulate(Line(), 3), table)
