"""The scale on which outputs are modelled."""

import numpy as np

from calib.arrays import Array
from calib.goals.observations import Observations, root_mean_square
from calib.history import History


class Link:
    """asinh(output / c), shifted and scaled to equal the residual near the observation.

    c is the observation's own size plus `floor` times that of its whole output. Outputs that grow
    by factors become nearly linear, and a run a million times too large does not drown the rest.
    """

    def __init__(self, history: History, floor: float) -> None:
        goal = history.goal
        assert isinstance(goal, Observations)
        self._target = goal.offset / history.scale
        self._knee = abs(self._target)
        for part in goal.slices.values():
            self._knee[part] += floor * root_mean_square(self._target[part]) or 1.0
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
        return linked + np.clip(working - linked, -2 * self._gain, 2 * self._gain)
