"""Runs to repeat under a new seed, since nothing else can tell luck from the shape of the surface.

Each `for_` function gives the point to repeat, or None.
"""

from dataclasses import replace

import numpy as np

from calib.methods.bayesian.model import Model
from calib.methods.bayesian.opening import keeps_first_seed
from calib.methods.visits import among, without_extremes
from calib.records.history import History
from calib.support.arrays import Array

_EXTREME_REPEATS = 2


def for_noise(history: History, made: int) -> Array | None:
    """One number may agree by chance, so the best run is repeated and then the worst."""
    if history.deterministic is not None or made >= 2 or keeps_first_seed(history):
        return None
    worst = np.lexsort((history.losses, history.inside))[-1]
    return _unless_running(history, int(worst) if made else history.best_row())


def for_surprise(history: History, model: Model) -> Array | None:
    """A loss that strikes under few seeds makes a simulator look deterministic, until it does."""
    if history.deterministic is False or keeps_first_seed(history):
        return None
    row = model.surprising_row()
    if row is None or len(history.rows_at(history.points[row])) > 1:
        return None
    return _unless_running(history, row)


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
    """As `without_extremes`, unless repeats show that extremes are luck, part of the mean."""
    rows, ordinary = without_extremes(history)
    extreme = np.unique(np.delete(history.sites, rows))
    if not len(extreme) or np.isin(extreme, history.sites[rows]).any():
        return np.arange(len(history)), history
    # Each counts once, or its repeats would look like a whole region that fails.
    return rows, replace(ordinary, failed=np.vstack([history.failed, history.points[extreme]]))


def _unless_running(history: History, row: int) -> Array | None:
    point = history.points[row]
    return None if among(point[None], history.pending)[0] else point
