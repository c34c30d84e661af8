"""Finding the parts of an objective among a run's other outputs."""

from collections.abc import Iterator

import numpy as np

from calib.problem.goals.objective import Objective
from calib.records.history import History
from calib.support.arrays import Array

_EXACT = 1e-9
_SPARE_RUNS = 2  # more runs than weights, so that an exact fit is no accident


def parts_of(history: History, column: int = 0) -> Array:
    """(n, p) columns that sum to the objective: its weighted parts, or else itself alone.

    They are found from the runs, so that a function which weighs cases by age is seen through as
    readily as a plain total.
    """
    total, goal = history.outcomes[:, column], history.goal
    size = abs(total).max()
    if isinstance(goal, Objective) and size > 0:
        for columns in _groups(goal, history.outcomes, total):
            if (parts := _weighted(history.outcomes[:, columns], total / size)) is not None:
                return parts * size
    return total[:, None]


def usual_excess(history: History, values: Array, quantile: float = 0.5) -> float:
    """How far the first runs lie above the lowest of `values`. Later ones crowd around it."""
    excess = values - values.min()
    first = excess[excess > 0][: max(2 * history.space.dimension, 12)]
    return float(np.quantile(first, quantile, method="lower")) if len(first) else 0.0


def _groups(goal: Objective, outcomes: Array, total: Array) -> Iterator[list[int]]:
    """Sets of columns to try: each vector, all single numbers, and everything together."""
    outputs = [list(range(part.start, part.stop)) for part in (goal.columns or {}).values()]
    vectors = [columns for columns in outputs if len(columns) > 1]
    singles = [one[0] for one in outputs if len(one) == 1 and (outcomes[:, one[0]] != total).any()]
    yield from sorted(vectors, key=len)
    if len(singles) > 1:
        yield singles
    if vectors and (singles or len(vectors) > 1):
        yield [column for columns in vectors for column in columns] + singles


def _weighted(outputs: Array, total: Array) -> Array | None:
    outputs = outputs[:, np.ptp(outputs, axis=0) > 0]
    sums = outputs.sum(axis=1)
    if outputs.shape[1] < 2:
        return None
    if len(np.unique(total)) >= outputs.shape[1] + _SPARE_RUNS:
        unit = outputs / abs(outputs).max(axis=0)
        parts = unit * np.linalg.lstsq(unit, total)[0]
    else:  # too few runs to tell weights, but enough to recognise equal ones
        parts = outputs * (abs(total).max() / (abs(sums).max() or 1))
    parts = parts[:, abs(parts).max(axis=0) > _EXACT]
    exact = parts.shape[1] > 1 and abs(parts.sum(axis=1) - total).max() < 100 * _EXACT
    # Large parts that cancel would each have to be modelled far better than their sum.
    return parts if exact and abs(parts).sum(axis=1).max() < 10 else None
