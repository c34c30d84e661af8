"""CPU time of a simulator run, and of a `"bolfi-mixture"` iteration beside the plain version."""

import time
from collections.abc import Callable
from itertools import islice

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.mixture import GaussianMixture

from benchmarks.tours.problem import PAPER_RUNS, case_for
from calib.methods import BolfiMixture
from calib.records.history import History
from calib.support.process import one_thread
from simulators import Tours
from surrogates import expected_improvement

_TIMED_AT = range(10, PAPER_RUNS, 7)  # runs so far


def measure() -> dict[str, float]:
    """Seconds; those of an iteration are means over the paper's fifty."""
    tours, case, method = Tours(), case_for(0), BolfiMixture()
    study, rng = case.study(method), np.random.default_rng(0)
    ours, plain = [], []
    with one_thread():
        for trial in islice(study, PAPER_RUNS):
            study.tell(trial, case.simulate(trial.params["point"], trial.seed))
            if len(history := study.history()) in _TIMED_AT:
                ours.append(_seconds(method.propose, history, {}, rng))
                plain.append(_seconds(_plain_iteration, history, rng))
        run = np.median([_seconds(tours, tours.defaults, seed) for seed in range(21)])
    return {"run": float(run), "iteration": float(np.mean(ours)), "plain": float(np.mean(plain))}


def _plain_iteration(history: History, rng: np.random.Generator) -> object:
    """The same iteration at the same settings, from scikit-learn's parts."""
    best = history.best_row()
    steps = 0.1 * rng.normal(size=(100, history.space.dimension))
    candidates = np.clip(history.points[best] + steps, 0, 1).astype(np.float32)
    forest = RandomForestRegressor(500, max_features=1 / 3, min_samples_split=5, random_state=0)
    forest.fit(history.points, history.losses)
    gains = []
    for row in np.transpose([tree.predict(candidates, check_input=False) for tree in forest]):
        fit = GaussianMixture(3, random_state=0).fit(row[:, None])
        means, stds = fit.means_.ravel(), np.sqrt(fit.covariances_.ravel())
        gains.append(fit.weights_ @ expected_improvement(means, stds, history.losses[best]))
    return candidates[np.argmax(gains)]


def _seconds(function: Callable[..., object], *arguments: object) -> float:
    started = time.process_time()
    function(*arguments)
    return time.process_time() - started
