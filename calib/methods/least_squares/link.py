"""The scale on which outputs are modelled."""

import numpy as np

from calib.arrays import Array
from calib.goals.observations import Observations, root_mean_square
from calib.history import History


class Link:
    """asinh(output / c), shifted and scaled to equal the residual near the observation.

    Outputs that grow by factors become nearly linear, and a run a million times too large does
    not drown the rest.
    """

    def __init__(self, history: History, share: float, floor: float) -> None:
        goal = history.goal
        assert isinstance(goal, Observations)
        self._target = goal.offset / history.scale
        sizes = np.empty_like(self._target)
        for part in goal.slices.values():
            sizes[part] = root_mean_square(self._target[part]) or 1 / floor
        self._knee = share * abs(self._target) + floor * sizes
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
