"""What every method owes a study: budget, bounds, pending runs, failures and resuming."""

import numpy as np
import pandas as pd
import pytest

import calib
import surrogates
from calib import methods

TIMES = np.linspace(0, 1, 12)
RANGES = {"size": calib.Real(0.5, 5, log=True), "rate": (0, 4), "delay": calib.Integer(0, 5)}
BUDGET = 26


def curve(params, seed):
    mean = params["size"] * np.exp(-params["rate"] * TIMES) + 0.1 * params["delay"]
    return np.random.default_rng(seed).normal(mean, 0.05)


OBSERVED = curve({"size": 2, "rate": 1.5, "delay": 2}, 2**40)


def forest():
    return surrogates.ForestMixture(20)


def bolfi_on_a_process():
    pytest.importorskip("elfi")
    return methods.BolfiGP(n_initial=BUDGET - 4)


METHODS = {
    "auto": methods.Auto,
    "least squares": methods.LeastSquares,
    "bayesian": methods.Bayesian,
    "bolfi mixture": lambda: methods.BolfiMixture(n_initial=16, surrogate=forest()),
    "bolfi forest": lambda: methods.BolfiForest(n_initial=16, surrogate=forest()),
    "bolfi process": bolfi_on_a_process,
    "hsaga": lambda: methods.Hsaga(population=4, replicates=2),
    "hsaga on a plane": lambda: methods.Hsaga(surrogates.Linear(), generations=5),
}


@pytest.fixture(params=METHODS)
def open_study(request):
    def opened(store=":memory:"):
        method = METHODS[request.param]()
        options = {"budget": BUDGET, "method": method, "store": store}
        if isinstance(method, methods.Bayesian):
            return calib.Study(RANGES, objective=lambda y: ((y - OBSERVED) ** 2).sum(), **options)
        return calib.Study(RANGES, OBSERVED, **options)

    return opened


def assert_in_range(params):
    assert 0.5 <= params["size"] <= 5
    assert 0 <= params["rate"] <= 4
    assert params["delay"] in range(6)


def test_it_keeps_to_the_budget_and_the_bounds_and_resumes_as_if_unbroken(open_study):
    for stop in (3, 19, BUDGET):
        with open_study("a.calib") as study:
            for trial in study:
                if trial.id == stop:
                    break
                study.tell(trial, curve(trial.params, trial.seed))
    for trial in (unbroken := open_study()):
        assert_in_range(trial.params)
        unbroken.tell(trial, curve(trial.params, trial.seed))
    result = unbroken.result()
    assert len(result.runs) == BUDGET
    assert_in_range(result.best)
    pd.testing.assert_frame_equal(calib.load("a.calib").runs, result.runs)


def test_it_bears_pending_runs_told_out_of_order_and_failures(open_study):
    study = open_study()
    while trials := [trial for _, trial in zip(range(4), study, strict=False)]:
        assert len({(*trial.params.values(), trial.seed) for trial in trials}) == len(trials)
        for trial in reversed(trials):
            assert_in_range(trial.params)
            fails = trial.params["rate"] > 3 or trial.id == 0
            study.tell(trial, None if fails else curve(trial.params, trial.seed))
    result = study.result()
    assert len(result.runs) == BUDGET
    assert "pending" not in set(result.runs["status"])
    assert result.best["rate"] <= 3
    assert np.isfinite(result.loss)
