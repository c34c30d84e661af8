import numpy as np
import pandas as pd

import calib

QUIET = {"store": ":memory:", "progress": False}


class Wide:
    """Linear in 60 parameters, with 6 observations."""

    MIXING = np.random.default_rng(0).normal(size=(6, 60))
    runs = 0

    def __call__(self, params):
        Wide.runs += 1
        return {"seen": self.MIXING @ params["x"] + params.get("shift", 0), "x": params["x"]}


def test_draws_from_fewer_runs_than_parameters_are_moved_towards_the_data():
    model, ranges = Wide(), {"x": calib.Real(-2, 2, size=60)}
    observed = {"seen": Wide.MIXING @ np.random.default_rng(1).uniform(-1, 1, 60)}
    fit = calib.calibrate(model, ranges, observed, noise=calib.Normal(0.5), budget=40, **QUIET)
    scenarios, before = {"as is": {}, "shifted": {"shift": 100}}, Wide.runs
    table = fit.simulate(model, 12, scenarios=scenarios)
    assert 2 * 12 < Wide.runs - before <= 4 * 12

    def values(scenario, output):
        rows = table[(table["scenario"] == scenario) & (table["output"] == output)]
        return rows["value"].to_numpy().reshape(12, -1)

    def misfit(seen):
        return np.median((((seen - observed["seen"]) / 0.5) ** 2).sum(axis=1))

    uncorrected = fit.inference.table(12).to_numpy() @ Wide.MIXING.T
    assert misfit(values("as is", "seen")) < misfit(uncorrected) / 5
    assert values("as is", "x").std(axis=0).mean() > 0.7 * 4 / np.sqrt(12)  # the prior's spread
    np.testing.assert_allclose(values("shifted", "seen") - values("as is", "seen"), 100)
    before = Wide.runs
    pd.testing.assert_frame_equal(fit.simulate(model, 12, scenarios=scenarios), table)
    assert Wide.runs - before == 2  # a check of each scenario's stored runs
