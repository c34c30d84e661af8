"""How well a classifier tells calib's draws from the true posterior's, on the sbibm tasks."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neural_network import MLPClassifier

import calib
from benchmarks.common import cached
from benchmarks.posterior.tasks import TASKS, observation
from calib.support.arrays import Array


def fit(name: str, number: int) -> calib.Result:
    parameters, simulate = TASKS[name]()

    def simulator(params: dict[str, Any], seed: int) -> Array:
        return simulate(np.hstack(list(params.values())), np.random.default_rng(seed))

    observed = observation(name, number)[0]
    return calib.calibrate(
        simulator, parameters, observed, budget=500, seed=number, store=":memory:", progress=False
    )


def c2st(reference: Array, draws: Array, fold: int) -> float:
    """One of the five folds of sbibm's test. An accuracy of 0.5 means that they look alike."""
    samples = (np.vstack([reference, draws]) - reference.mean(0)) / reference.std(0, ddof=1)
    labels = np.repeat([0, 1], [len(reference), len(draws)])
    width = 10 * samples.shape[1]
    network = MLPClassifier(hidden_layer_sizes=(width, width), max_iter=10_000, random_state=1)
    split = list(KFold(5, shuffle=True, random_state=1).split(samples))[fold]
    return float(cross_val_score(network, samples.astype(np.float32), labels, cv=[split])[0])


def score(name: str, number: int, folds: int, fresh: bool) -> float:
    """Scoring fewer than five folds is quicker and noisier, with the same expectation."""
    reference, folder = observation(name, number)[1], f"posterior/{name}"

    def draw() -> Any:
        return fit(name, number).posterior(len(reference)).to_numpy().tolist()

    draws = np.array(cached(f"{folder}/draws-{number}", draw, fresh=fresh))
    accuracies = [
        cached(f"{folder}/c2st-{number}-{fold}", partial(c2st, reference, draws, fold), fresh=fresh)
        for fold in range(folds)
    ]
    return float(np.mean(accuracies))


def measure(names: list[str], folds: int, fresh: bool) -> pd.DataFrame:
    rows = {name: [score(name, number, folds, fresh) for number in range(1, 11)] for name in names}
    return pd.DataFrame(rows).agg(["mean", "sem", "min", "max"]).T
