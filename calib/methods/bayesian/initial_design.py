"""The initial design: the runs that are made before a model can be fitted."""

import numpy as np

from calib.methods.starting import far_point, first_step
from calib.records.history import History
from calib.support.arrays import Array

_MOST_RUNS = 12
_FEW_COORDINATES = 20  # beyond these, draws from the whole box say little about the start


def is_initial(history: History) -> bool:
    """Whether runs are too few to fit a model to."""
    return _has_fewer(history, max(history.space.dimension // 2 + 2, 5))


def keeps_first_seed(history: History) -> bool:
    """Whether runs are too few for a level, each slope, a curvature and one to spare.

    Until then a new seed's level would be one more unknown.
    """
    return _has_fewer(history, max(history.space.dimension + 3, 5))


def initial_point(history: History, rng: np.random.Generator) -> Array:
    space = history.space
    if not history.asked:
        return space.origin
    if space.dimension > _FEW_COORDINATES and len(history) >= len(history.failed):
        return first_step(history, space.origin, 0.5, rng)
    return far_point(history, rng)


def _has_fewer(history: History, wanted: int) -> bool:
    if history.remaining is not None:
        wanted = min(wanted, (history.asked + history.remaining) // 2)
    return len(history) < 3 or len(history) + len(history.pending) < min(wanted, _MOST_RUNS)
