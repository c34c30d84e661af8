"""Which outputs of a noisy simulator are noisy themselves."""

import numpy as np

from calib.inference.warping import count_step
from calib.problem.goals.observations import Observations
from calib.records.history import History
from calib.support.arrays import Array

_LEAST_DISTINCT = 8  # counts that would not all agree by chance


def noisy_outputs(history: History, goal: Observations) -> Array:
    """For each named output, whether the seed may change it."""
    repeats = np.flatnonzero(history.seeds != history.seeds[history.sites])
    if history.deterministic or not len(repeats):
        return np.full(len(goal.slices), not history.deterministic)
    outputs, firsts = goal.restore(history.outcomes, history.scale), history.sites[repeats]
    return np.array(
        [not _is_exact(outputs[:, part], repeats, firsts) for part in goal.slices.values()]
    )


def _is_exact(values: Array, repeats: Array, firsts: Array) -> bool:
    """Whether the rows `repeats` equal the rows `firsts`, and by no coincidence."""
    again, tolerance = values[repeats], 1e-11 * np.median(abs(values).max(axis=1))
    if not np.allclose(again, values[firsts], rtol=1e-11, atol=tolerance):
        return False
    if len(np.unique(again)) >= _LEAST_DISTINCT:
        return True
    # Small counts repeat by chance, and a value at a floor or a ceiling repeats at other points.
    others = np.delete(values, np.union1d(repeats, firsts), axis=0)
    return not count_step(values) and not (others == again[-1]).all(axis=1).any()
