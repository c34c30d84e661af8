"""The scale on which outputs are modelled."""

import numpy as np

from calib.problem.goals.groups import Groups
from calib.problem.goals.observations import Observations
from calib.records.history import History
from calib.support.arrays import Array


class Link:
    """asinh(output / c), shifted and scaled to equal the residual near the observation.

    Outputs that grow by factors become nearly linear, and a run a million times too large does not
    drown the rest. c is the observation's size plus a floor, which for a noisy simulator is about
    as large as the noise: bending within the noise would bias the mean.
    """

    def __init__(self, history: History, noisy: bool) -> None:
        goal = history.goal
        assert isinstance(goal, Observations)
        self._target = goal.offset / history.scale
        groups = goal.groups
        size = _size_by_output(self._target, groups)
        floor = 1e-3 * size
        if noisy:
            scatter = _size_by_output(history.outcomes[history.best_row()], groups)
            floor = np.clip(1.5 * scatter, 0.1 * size, 1.5 * size)
        self._size = np.where(size > 0, size, 1.0)
        self._knee = abs(self._target) + np.where(size > 0, floor, 1.0)
        self._gain = np.hypot(self._knee, self._target)
        self._shift = np.arcsinh(self._target / self._knee)

    def forward(self, residuals: Array) -> Array:
        return self._gain * (np.arcsinh((residuals + self._target) / self._knee) - self._shift)

    def inverse(self, linked: Array) -> Array:
        angle = np.clip(linked / self._gain + self._shift, -100, 100)
        return self._knee * np.sinh(angle) - self._target

    def slope(self, residuals: Array) -> Array:
        """d residual / d linked."""
        return np.sqrt(self._knee**2 + (residuals + self._target) ** 2) / self._gain

    def unbiased(self, residuals: Array, linked: Array, smooth: Array) -> Array:
        """Noisy values to regress on, such that the inverse of their mean is the mean output.

        These are the working responses of a generalised linear model: the link is straightened
        around the `smooth` fit. The mean of `linked` would lie low wherever runs die out.
        """
        fitted = self.inverse(smooth)
        working = smooth + (residuals - fitted) / self.slope(fitted)
        most = 3 * (self._gain + self._size)  # so that a run that blows up is still tamed
        return linked + np.clip(working - linked, -most, most)


def _size_by_output(values: Array, groups: Groups) -> Array:
    """For each entry, the root mean square of the named output that it belongs to."""
    return groups.spread(np.sqrt(groups.mean(values**2)))
