"""What the runs so far say about the points that were visited."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from calib.emulation.policy.emulator import PolicyEmulator
from calib.emulation.policy.parts import usual_excess
from calib.problem.goals.objective import Objective
from calib.records.history import History
from calib.support.arrays import Array

_SAME = 1e-9
_EXTREME = 1e4  # times the usual distance from the lowest loss


def among(points: Array, others: Array) -> Array:
    """Which of `points` are also in `others`."""
    return cdist(points, others, "chebyshev").min(axis=1, initial=np.inf) < _SAME


def shortfalls(history: History, emulator: PolicyEmulator) -> Array:
    """How far each run's point is from meeting the limits: as it ran, unless that was noisy."""
    goal, total = history.goal, np.zeros(len(history))
    assert isinstance(goal, Objective)
    if goal.limits and history.deterministic is False:
        return emulator.shortfall(history.points)
    for values, (_, limit) in zip(history.outcomes.T[len(goal.names) :], goal.limits, strict=False):
        total += limit.excess(values).clip(0) / (values.std() or 1)
    return total


def without_extremes(history: History) -> tuple[Array, History]:
    """The rows that a model should see, and their history, with the rest counted as failures.

    A few losses of 1e9 among single digits would flatten any fit. As failures they still wall
    off their region, if they have one.
    """
    excess = history.losses - history.losses.min()
    # Values that repeat count once: a penalty is often one number, and may fill half the box.
    first = np.sort(np.unique(excess, return_index=True)[1])
    usual = usual_excess(history, excess[first], 0.4) if len(first) > 3 else np.inf
    rows = np.flatnonzero(excess <= _EXTREME * usual)
    if len(rows) == len(history):
        return rows, history
    failed = np.vstack([history.failed, np.delete(history.points, rows, axis=0)])
    return rows, replace(history.only(rows), failed=failed)
