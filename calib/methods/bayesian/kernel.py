"""The covariance of runs: a mean over seeds, and the luck by which each run differs from it.

The mean has the usual kernel k, and a bowl, because an objective must turn at its minimum. With
u_i = x_i^2 - 1, most of the bowl is common to all coordinates, so that one run can reveal it:

    bowl(x, x') = (COMMON sum(u) sum(u') + OWN u . u') / d

A seed shifts the surface, and may also lift, tilt and bend it, as a draw from a posterior does.
These three grow by g = exp(trend . x), since a die-out matters most where least is done:

    shape(x, x') = g g' (lift + tilt * k's linear term + bend * k's Matern term)
    covariance = k + bowl + shape + [s = s'] (shift + shape),   nugget = floor + scatter g^2

The mean gets the shape too. Otherwise a loss that only adds, and only under some seeds, would be
taken to average zero.

The last input is the seed s. NaN, which equals nothing, asks for the mean over seeds.
"""

from dataclasses import dataclass

import numpy as np

from calib.support.arrays import Array
from surrogates.gaussian_process.kernel import CONSTANT, Kernel

MOST_GROWTH = 4.0  # of log g
UNUSED_SEED = 0.5
_COMMON, _OWN = 0.5, 0.1


def with_seeds(inputs: Array, seeds: Array | float = np.nan) -> Array:
    return np.column_stack([inputs, np.broadcast_to(seeds, len(inputs))])


@dataclass(frozen=True)
class RunKernel(Kernel):
    floor: float
    trend: Array
    shift: float = 0.0
    lift: float = 0.0
    tilt: float = 0.0
    bend: float = 0.0
    scatter: float = 0.0

    def __call__(self, left: Array, right: Array) -> Array:
        same, left, right = left[:, -1:] == right[:, -1], left[:, :-1], right[:, :-1]
        usual = self.with_decay(left, right)[0]
        covariance = usual + _bowl_weights(left) @ (right**2 - 1).T
        if not self.lift:  # a deterministic simulator
            return covariance
        shape = self._shape(usual, (left * self.slopes) @ right.T)
        shape *= np.outer(self.growth(left), self.growth(right))
        return covariance + shape + same * (self.shift + shape)

    def diagonal(self, points: Array) -> Array:
        seeded, points = np.isfinite(points[:, -1]), points[:, :-1]
        usual, bowl = super().diagonal(points), (_bowl_weights(points) * (points**2 - 1)).sum(1)
        shape = self._shape(usual, points**2 @ self.slopes) * self.growth(points) ** 2
        return usual + bowl + shape + seeded * (self.shift + shape)

    def with_gradient(self, point: Array, others: Array) -> tuple[Array, Array]:
        """For the mean over seeds at `point`, which has no seed among its entries."""
        others = others[:, :-1]
        usual, by_usual = super().with_gradient(point, others)
        bowl, by_linear = _bowl_weights(others), others * self.slopes
        growth = self.growth(point) * self.growth(others)
        shape = growth * self._shape(usual, by_linear @ point)
        by_shape = growth[:, None] * (self.tilt * by_linear + self.bend * (by_usual - by_linear))
        by_shape += np.outer(shape, self.trend * (abs(point @ self.trend) < MOST_GROWTH))
        return usual + bowl @ (point**2 - 1) + shape, by_usual + 2 * bowl * point + by_shape

    def nugget(self, points: Array) -> Array:
        return self.floor + self.scatter * self.growth(points[:, :-1]) ** 2

    def growth(self, coordinates: Array) -> Array:
        return np.exp(np.clip(coordinates @ self.trend, -MOST_GROWTH, MOST_GROWTH))

    def _shape(self, usual: Array, linear: Array) -> Array:
        return self.lift + self.tilt * linear + self.bend * (usual - CONSTANT - linear)


def _bowl_weights(coordinates: Array) -> Array:
    """What u' is multiplied by in bowl(x, x')."""
    squares = coordinates**2 - 1
    return (_COMMON * squares.sum(axis=1, keepdims=True) + _OWN * squares) / squares.shape[1]
