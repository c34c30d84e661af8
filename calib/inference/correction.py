"""Making draws fit the data when the runs were fewer than the parameters.

A draw is free along directions that no run explored, so its real run misses the data. It is moved
along the explored directions to undo that, and run again, as in null-space Monte Carlo (Tonkin and
Doherty 2009). What the data leave open keeps the spread of its prior.
"""

import numpy as np

from calib.inference.evidence import singular_axes
from calib.inference.exact import ExactLikelihood
from calib.inference.inference import Inference
from calib.support.arrays import Array

MOST_CORRECTIONS = 2  # of each draw, so that it costs at most three runs


def needs_correction(inference: Inference) -> bool:
    history = inference.history
    return len(np.unique(history.sites)) <= history.space.dimension


class Correction:
    """For `count` draws, each of which aims at residuals of its own, as the posterior's differ."""

    def __init__(self, inference: Inference, count: int, rng: np.random.Generator) -> None:
        likelihood = inference.likelihood
        if not isinstance(likelihood, ExactLikelihood):
            likelihood = ExactLikelihood(inference.history, np.zeros(0, int))
        self._likelihood, self._space = likelihood, inference.history.space
        residuals, jacobian = likelihood.without_emulator_error()
        self._axes, self._sizes, self._moves = singular_axes(jacobian)
        spreads = self._sizes / np.hypot(1, self._sizes)
        self._aims = residuals @ self._axes + spreads * rng.normal(size=(count, len(spreads)))

    def gaps(self, draws: Array, outcomes: Array) -> Array:
        """How far the real `outcomes` of the numbered `draws` are from their aims, squared."""
        return (self._gaps(draws, outcomes) ** 2).sum(axis=1)

    @property
    def tolerance(self) -> float:
        """A gap that is small beside the posterior's own spread."""
        return max(len(self._sizes), 1) / 4

    def moved(self, draws: Array, points: Array, outcomes: Array) -> Array:
        """Those draws' `points` after one Gauss-Newton step towards their aims."""
        steps = self._gaps(draws, outcomes) * self._sizes / (1 + self._sizes**2) @ self._moves
        return self._space.snap(points - steps * self._space.spread)

    def _gaps(self, draws: Array, outcomes: Array) -> Array:
        return self._likelihood.real_residuals(outcomes) @ self._axes - self._aims[draws]
