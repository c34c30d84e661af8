"""Where a deterministic simulator's posterior may go on, beyond what its runs have shown.

A thin, curved ridge seems to end soon after the last run on it, where runs at draws seldom land.
So here the emulator's error is integrated out point by point. With residuals a distance s from the
mode's, an error e, and k directions that the data determine,

    L = v^(-k/2) exp(-s^2 / 2v),    v = 1 + e^2 / k

Past the runs a ridge is then wider and lower, and keeps its mass.
"""

import numpy as np

from calib.inference.exact import ExactLikelihood
from calib.inference.likelihood import Likelihood
from calib.inference.sampling import Chains
from calib.support.arrays import Array

# The most error that counts, in standard deviations of the noise. Far from all runs an emulator
# allows anything, so the first sees only what adjoins the posterior, and the second other modes.
ADJOINING, DISTANT = 3.0, 20.0
MOST_PATROLLED = 10  # parameters; with more, what is distant is too vast to search

_DRAWS, _COORDINATES = (60, 200), 3000  # each draw is a chain, which costs more in many dimensions


def draws(dimension: int) -> int:
    return int(np.clip(_COORDINATES // dimension, *_DRAWS))


def in_doubt(likelihood: ExactLikelihood, reach: float, rng: np.random.Generator) -> Array:
    """Those of the `draws` under L at which the emulator is rougher than can be tolerated."""
    space = likelihood.emulator.history.space
    expected = _Expected(likelihood.trusting(), reach)
    points = Chains(space, expected, draws(space.dimension), rng).points
    return points[likelihood.distances(points)[1] > likelihood.tolerated_error]


class _Expected(Likelihood):
    def __init__(self, likelihood: ExactLikelihood, reach: float) -> None:
        self.mode, self.starts = likelihood.mode, likelihood.starts
        self._plain, self._reach = likelihood, reach
        self._directions = max(likelihood.determined, 1)

    def log_density(self, points: Array, settings: Array) -> Array:
        squares, variances = self._squares(points)
        logs = -(squares / variances + self._directions * np.log(variances)) / 2
        return logs + self._plain.feasibility.log_chance(points)

    def gradient(self, points: Array, settings: Array) -> Array:
        gradients = self._plain.gradient(points, self._plain.target.settings)
        return gradients / self._squares(points)[1][:, None]

    def jacobian(self, point: Array) -> Array:
        return self._plain.jacobian(point)

    def is_sure(self, points: Array) -> Array:
        return self._plain.is_sure(points, 3 * self._reach)

    def _squares(self, points: Array) -> tuple[Array, Array]:
        distances, errors = self._plain.distances(points)
        return distances**2, 1 + np.minimum(errors, self._reach) ** 2 / self._directions
