"""Runs to repeat under a new seed, since nothing else can tell noise from the surface.

Each `for_` function gives the point to repeat, or None.
"""

from dataclasses import replace

import numpy as np

from calib.emulation.policy.emulator import PolicyEmulator
from calib.emulation.policy.limits import MeanLimit
from calib.methods.bayesian.initial_design import keeps_first_seed
from calib.methods.visits import among, shortfalls, without_extremes
from calib.problem.goals.objective import Objective
from calib.records.history import History
from calib.support.arrays import Array

_MOST_PROBES = 4
_EXTREME_REPEATS = 2


def for_noise(history: History, made: int) -> Array | None:
    """One number may agree by chance, so the best run is repeated, and then the worst ones."""
    if history.deterministic is not None or made >= _MOST_PROBES or keeps_first_seed(history):
        return None
    worst = np.lexsort((history.losses, history.inside))[::-1]
    worst = worst[history.sites[worst] == worst]
    is_telling = not made and (history.losses % 1).any()  # the smallest counts often agree
    return _unless_running(history, history.best_row() if is_telling else worst[made % len(worst)])


def for_surprise(history: History, emulator: PolicyEmulator) -> Array | None:
    """A loss or an event under few seeds makes a simulator look deterministic, until it strikes."""
    if history.deterministic is False or keeps_first_seed(history):
        return None
    goal = history.goal
    assert isinstance(goal, Objective)
    limited = history.outcomes[:, len(goal.names) : goal.width]
    if any(len(np.unique(values)) == 2 for values in limited.T):  # the best may be a narrow escape
        row = np.lexsort((history.losses, shortfalls(history, emulator), ~history.inside))[0]
        return _unless_running(history, row)
    # A struck run seldom recurs, whereas its spared neighbour, which seems as far out, mostly does.
    rows = [row for model in emulator.objectives for row in model.surprising_rows(1)]
    for fitted, (_, limit) in zip(emulator.limits, goal.limits, strict=True):
        rows += [*fitted.model.surprising_rows(limit.sign)] if isinstance(fitted, MeanLimit) else []
    rows = [row for row in rows if len(history.rows_at(history.points[row])) == 1]
    return _unless_running(history, rows[0]) if rows else None


def for_extreme(history: History) -> Array | None:
    """A value too large to model may be a penalty, or an outbreak that took off for once."""
    extreme = np.setdiff1d(np.flatnonzero(history.inside), modelled(history)[0])
    made = len(extreme) - len(np.unique(history.sites[extreme]))
    if not len(extreme) or made >= _EXTREME_REPEATS or keeps_first_seed(history):
        return None
    if among(history.points[extreme], np.vstack([history.pending, history.failed])).any():
        return None
    return history.points[extreme[-1]]


def modelled(history: History) -> tuple[Array, History]:
    """As `without_extremes`, unless repeats show that extremes are noise, part of the mean."""
    rows, ordinary = without_extremes(history)
    extreme = np.unique(np.delete(history.sites, rows))
    if not len(extreme) or np.isin(extreme, history.sites[rows]).any():
        return np.arange(len(history)), history
    # Each counts once, or its repeats would look like a whole region that fails.
    return rows, replace(ordinary, failed=np.vstack([history.failed, history.points[extreme]]))


def _unless_running(history: History, row: int) -> Array | None:
    point = history.points[row]
    return None if among(point[None], history.pending)[0] else point
