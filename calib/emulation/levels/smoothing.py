"""A level's mean outcomes at any point, by the emulator that its goal has."""

from collections.abc import Callable

import numpy as np

from calib.emulation.outcomes import OutcomeEmulator
from calib.emulation.policy.output import OutputModel
from calib.emulation.policy.parts import parts_of
from calib.emulation.region import Region, capacity
from calib.problem.goals.objective import Objective
from calib.records.history import History
from calib.support.arrays import Array

_MOST_NOISY_RUNS = 500
_LOCAL_RUNS = 6  # for each parameter and one more


def mean_outcomes(history: History, focus: Array) -> Callable[[Array], Array]:
    """Most accurate near `focus`. For a minimisation they are the objectives and limits alone."""
    if isinstance(history.goal, Objective):
        columns = range(history.goal.width)
        models = [OutputModel(history, parts_of(history, at), focus, {}) for at in columns]
        return lambda points: np.column_stack([m.centre + m.unit * m.total(points) for m in models])
    dimension = history.space.dimension
    most = min(_LOCAL_RUNS * (dimension + 1), capacity(dimension))
    most = _MOST_NOISY_RUNS if history.noisy else most
    rows = np.sort(np.linalg.norm(history.points - focus, axis=1).argsort()[:most])
    local = not history.noisy and len(history) > most
    return OutcomeEmulator(history, Region(rows, focus, local)).mean
