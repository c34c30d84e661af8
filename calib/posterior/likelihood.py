"""The density of the observed summaries at any point."""

import numpy as np
from scipy.linalg import eigh

from calib.arrays import Array
from calib.posterior.discrepancy import small_sample_factor
from calib.posterior.emulator import Emulator


class Likelihood:
    """Simulator noise, observation noise and the surrogate's error, around the surrogate's mean."""

    def __init__(self, emulator: Emulator) -> None:
        self._summaries, self._chance = emulator.summaries, emulator.chance
        summaries, weights = emulator.summaries, emulator.near.weights
        runs = weights.sum() ** 2 / (weights @ weights)
        simulated = summaries.covariance - summaries.known
        factor = small_sample_factor(max(runs - emulator.space.dimension, 3))
        self._variances, self._axes = eigh(summaries.known + factor * simulated)

    def __call__(self, points: Array) -> Array:
        """The logarithm at each row, up to a constant."""
        mean, doubt = self._summaries.predict(points)
        variances = np.maximum(self._variances, 1e-100) + doubt @ self._axes**2
        value = -0.5 * ((mean @ self._axes) ** 2 / variances + np.log(variances)).sum(axis=1)
        return value if self._chance is None else value + self._chance.log(points)
