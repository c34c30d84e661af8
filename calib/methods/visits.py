"""What the runs so far say about points, short of a model."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from calib.records.history import History
from calib.support.arrays import Array

_BY_ROW = ("ids", "seeds", "points", "outcomes", "losses", "inside")
_SAME = 1e-9
_EXTREME = 1e4  # times the usual distance from the lowest loss


def among(points: Array, others: Array) -> Array:
    """Which of `points` are also in `others`."""
    return cdist(points, others, "chebyshev").min(axis=1, initial=np.inf) < _SAME


def usual_excess(history: History, values: Array, quantile: float = 0.5) -> float:
    """How far the first runs lie above the lowest of `values`. Later ones crowd around it."""
    excess = values - values.min()
    first = excess[excess > 0][: max(2 * history.space.dimension, 12)]
    return float(np.quantile(first, quantile, method="lower")) if len(first) else 0.0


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
    kept = {name: getattr(history, name)[rows] for name in _BY_ROW}
    _, earliest, site = np.unique(history.sites[rows], return_index=True, return_inverse=True)
    failed = np.vstack([history.failed, np.delete(history.points, rows, axis=0)])
    return rows, replace(history, **kept, sites=earliest[site], failed=failed)
