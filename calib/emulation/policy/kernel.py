"""The covariance of runs: a mean over seeds, and the seed effect by which each run differs from it.

The mean has the usual kernel k and a quadratic one, because an objective must turn at its minimum.
With u_i = x_i^2 - 1, most of that is common to all coordinates, so that one run can reveal it:

    quadratic(x, x') = (COMMON sum(u) sum(u') + OWN u . u') / d

A seed changes the surface's level, and may also change its shape, as a draw from a posterior does
(Pearce, Poloczek and Branke 2022). Its effect has the heteroscedastic scale h = exp(trend . x),
since a die-out matters most where least is done:

    shape(r) = h h' (level + linear * k's linear term + curved * k's Matern term, metric times r)
    covariance = k + quadratic + shape(1) + rho(s, s') shape(rough)
    nugget = floor + scatter h^2

The mean gets a shape too. Otherwise a loss that only adds, and only under some seeds, would be
taken to average zero. But a mean smooths the kinks and steps of single seeds, so theirs is rougher.
rho is [s = s'], less what the `Chaos` of the two draws explains.

The last two inputs are the draw's row, or -1, and the seed. NaN, which equals nothing, asks for the
mean over seeds.
"""

from dataclasses import dataclass

import numpy as np

from calib.support.arrays import Array
from surrogates.gaussian_process.kernel import CONSTANT, Kernel, matern

MOST_GROWTH = 4.0  # of log h
UNUSED_SEED = 0.5
_COMMON, _OWN = 0.5, 0.1


def with_seeds(inputs: Array, seeds: Array | float = np.nan, rows: Array | int = -1) -> Array:
    whole = np.empty((len(inputs), inputs.shape[1] + 2))
    whole[:, :-2], whole[:, -2], whole[:, -1] = inputs, rows, seeds
    return whole


@dataclass(frozen=True)
class SeedKernel(Kernel):
    floor: float
    trend: Array
    features: Array  # of the `Chaos`
    shares: Array
    level: float = 0.0
    linear: float = 0.0
    curved: float = 0.0
    scatter: float = 0.0
    rough: float = 1.0

    def __call__(self, left: Array, right: Array) -> Array:
        seeded = bool(self.level) and not (_is_mean(left) or _is_mean(right))
        mean, effect = self.terms(left[:, :-2], right[:, :-2], seeded)
        return mean + self.correlation(left, right) * effect if seeded else mean

    def terms(self, left: Array, right: Array, seeded: bool = True) -> tuple[Array, Array | float]:
        """Between coordinates, the covariance of the mean and if `seeded` of a seed's effect."""
        squares, linear = self.square_distances(left, right), (left * self.slopes) @ right.T
        smooth = matern(squares)[0]
        mean = CONSTANT + linear + smooth + self.quadratic(left, right)
        if not self.level:  # a deterministic simulator
            return mean, 0.0
        grown = np.outer(self.growth(left), self.growth(right))
        mean += grown * self.shape(linear, smooth)
        if not seeded:
            return mean, 0.0
        return mean, grown * self.shape(linear, matern(self.rough * squares)[0])

    def shape(self, linear: Array, curved: Array | float) -> Array:
        return self.level + self.linear * linear + self.curved * curved

    def quadratic(self, left: Array, right: Array) -> Array:
        return _quadratic_weights(left) @ (right**2 - 1).T

    def correlation(self, left: Array, right: Array) -> Array:
        explained = self.drawn(left) * self.shares[:-1] @ self.drawn(right).T
        return explained + (left[:, -1:] == right[:, -1]) * self._own(right)

    def diagonal(self, points: Array) -> Array:
        x = points[:, :-2]
        mean = super().diagonal(x) + (_quadratic_weights(x) * (x**2 - 1)).sum(axis=1)
        share = self.drawn(points) ** 2 @ self.shares[:-1]
        share += np.isfinite(points[:, -1]) * self._own(points)
        return mean + (1 + share) * self.growth(x) ** 2 * self.shape(x**2 @ self.slopes, 1)

    def nugget(self, points: Array) -> Array:
        return self.floor + self.scatter * self.growth(points[:, :-2]) ** 2

    def growth(self, coordinates: Array) -> Array:
        return np.exp((coordinates @ self.trend).clip(-MOST_GROWTH, MOST_GROWTH))

    def drawn(self, points: Array) -> Array:
        """The features of each point's draw."""
        return self.features[points[:, -2].astype(int)]

    def _own(self, points: Array) -> Array:
        return np.where(points[:, -2] < 0, 1.0, self.shares[-1])


def _is_mean(inputs: Array) -> bool:
    return bool(np.isnan(inputs[:, -1]).all() and inputs[:, -2].max(initial=-1) < 0)


def _quadratic_weights(coordinates: Array) -> Array:
    """What u' is multiplied by in quadratic(x, x')."""
    squares = coordinates**2 - 1
    return (_COMMON * squares.sum(axis=1, keepdims=True) + _OWN * squares) / squares.shape[1]
