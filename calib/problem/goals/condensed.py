"""Outcomes in few columns, for surrogates whose cost grows with the number of outputs."""

import numpy as np

from calib.problem.goals.goal import Goal
from calib.problem.goals.objective import Objective
from calib.problem.goals.observations import root_mean_square
from calib.support.arrays import Array

_MOST_COLUMNS = 10


class Condensed:
    """The `targets` to fit, and the `loss` of a row of them, which for a run is its own loss.

    An objective is its own target. Many residuals are turned onto their leading axes, and the
    length of what those leave is one more column.
    """

    def __init__(self, goal: Goal, outcomes: Array) -> None:
        self._goal, self._width = goal, outcomes.shape[1]
        self.targets = outcomes[:, :1] if isinstance(goal, Objective) else outcomes
        if self.targets.shape[1] > _MOST_COLUMNS:
            # Each run counts alike, or the worst would choose the axes.
            sizes = np.linalg.norm(outcomes, axis=1, keepdims=True)
            directions = outcomes / np.where(sizes > 0, sizes, 1)
            axes = np.linalg.svd(directions, full_matrices=False)[2][: _MOST_COLUMNS - 1]
            scores = outcomes @ axes.T
            rest = np.linalg.norm(outcomes - scores @ axes, axis=1)
            self.targets = np.column_stack([scores, rest])

    def loss(self, targets: Array) -> Array:
        if isinstance(self._goal, Objective):
            return targets[:, 0]
        return root_mean_square(targets) * np.sqrt(targets.shape[1] / self._width)
