"""Sequential Monte Carlo with tempering (Del Moral, Doucet and Jasra 2006).

A population moves from the prior to the posterior, so separate modes keep their weights, and
every step is one vectorised call of the likelihood.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.spatial.distance import cdist

from calib.arrays import Array
from calib.posterior.neighbourhood import MOST_SAMPLED
from calib.space.space import Space

_MOST_STAGES = 200
_MOST_CLUSTERS = 8
_FREEDOM = 8  # of the proposal's Student components, whose tails must cover the target's


class Population:
    """Draws from the prior times the likelihood to a `power`, which starts at zero."""

    def __init__(
        self,
        space: Space,
        log_likelihood: Callable[[Array], Array],
        size: int,
        rng: np.random.Generator,
    ) -> None:
        self._space, self._log_likelihood, self._rng = space, log_likelihood, rng
        self.power = 0.0
        self.points = space.sample(rng, size)
        if space.lattice.any():  # positions stay continuous, and each counts as its whole number
            spare = space.lattice & ~space.normal
            self.points[:, spare] = rng.random((size, spare.sum()))
        self._values = log_likelihood(space.snap(self.points))
        self._stride = 1.0

    def temper(self, power: float) -> None:
        for stage in range(_MOST_STAGES):
            if self.power >= power:
                return
            step = self._step(power - self.power) if stage < _MOST_STAGES - 1 else np.inf
            step, self.power = min(step, power - self.power), min(self.power + step, power)
            self._resample(np.exp(step * (self._values - self._values.max())))
            self.move(1.0, 8)

    def move(self, wanted: float, most: int) -> None:
        """Metropolis steps, until each draw has moved `wanted` times on average."""
        few = self._space.dimension <= MOST_SAMPLED
        clusters = _Clusters(self.points, self._rng) if few else None
        moved = 0.0
        for _ in range(most):
            moved += self._jump(clusters) if clusters else self._redraw()
            if moved < wanted and few:
                moved += self._walk() / self._space.dimension
            if moved >= wanted:
                return

    def draws(self) -> Iterator[Array]:
        """The population again and again, moved in between."""
        while True:
            self.move(2.0, 20)
            yield self._space.snap(self._rng.permutation(self.points))

    def _step(self, most: float) -> float:
        """The largest rise in power that leaves half of the draws effective."""
        values = self._values - self._values.max()
        low, high = np.log(most) - 60, np.log(most) + 1
        for _ in range(12):
            middle = (low + high) / 2
            weights = np.exp(np.exp(middle) * values)
            enough = weights.sum() ** 2 >= len(weights) / 2 * (weights @ weights)
            low, high = (middle, high) if enough else (low, middle)
        return float(np.exp(low))

    def _resample(self, weights: Array) -> None:
        marks = (np.arange(len(weights)) + self._rng.random()) / len(weights)
        rows = np.searchsorted(np.cumsum(weights)[:-1] / weights.sum(), marks)
        self.points, self._values = self.points[rows], self._values[rows]

    def _jump(self, clusters: "_Clusters") -> float:
        proposed = clusters.sample(len(self.points), self._rng)
        return self._accept(proposed, clusters.log(self.points) - clusters.log(proposed))

    def _walk(self) -> float:
        """Differential evolution (ter Braak 2006), with strides of many sizes."""
        rng, (size, dimension) = self._rng, self.points.shape
        differences = rng.permutation(self.points) - rng.permutation(self.points)
        strides = self._stride * np.exp(rng.normal(size=(size, 1))) / np.sqrt(dimension)
        rate = self._accept(self.points + strides * differences, 0.0)
        self._stride *= np.exp(2 * (rate - 0.3))
        return rate

    def _redraw(self) -> float:
        """Draw a share of the coordinates from the prior again."""
        fresh = self._space.sample(self._rng, len(self.points))
        share = min(self._stride, 1.0)
        proposed = np.where(self._rng.random(fresh.shape) < share, fresh, self.points)
        prior = self._space.log_prior
        rate = self._accept(proposed, prior(self.points) - prior(proposed))
        self._stride = share * np.exp(2 * (rate - 0.3))
        return rate * share

    def _accept(self, proposed: Array, log_ratio: Array | float) -> float:
        space = self._space
        inside = space.contains(proposed)
        values = np.full(len(proposed), -np.inf)
        values[inside] = self._log_likelihood(space.snap(proposed[inside]))
        log_ratio = log_ratio + space.log_prior(proposed) - space.log_prior(self.points)
        log_ratio[inside] += self.power * (values - self._values)[inside]
        accepted = -self._rng.exponential(size=len(proposed)) < log_ratio
        self.points = np.where(accepted[:, None], proposed, self.points)
        self._values = np.where(accepted, values, self._values)
        return float(accepted.mean())


class _Clusters:
    """A mixture of Student distributions around k-means clusters of the population."""

    def __init__(self, points: Array, rng: np.random.Generator) -> None:
        size, dimension = points.shape
        count = int(np.clip(size // (10 * dimension**2 + 20), 1, _MOST_CLUSTERS))
        whole = np.atleast_2d(np.cov(points.T))
        whole += np.eye(dimension) * (1e-12 * whole.trace() + 1e-26)
        round_ = np.linalg.solve(np.linalg.cholesky(whole), points.T).T
        centres = round_[rng.choice(size, count, replace=False)]
        for _ in range(4):
            labels = cdist(round_, centres, "sqeuclidean").argmin(axis=1)
            members = [labels == label for label in np.unique(labels)]
            centres = np.array([round_[member].mean(axis=0) for member in members])
        self._shares = np.mean(members, axis=1)
        self._means = np.array([points[member].mean(axis=0) for member in members])
        offsets = [points[member] - mean for member, mean in zip(members, self._means, strict=True)]
        self._factors = np.linalg.cholesky([(o.T @ o + 0.2 * whole) / len(o) for o in offsets])
        self._inverses = np.linalg.inv(self._factors).transpose(0, 2, 1)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        chosen = rng.choice(len(self._shares), count, p=self._shares)
        noise = rng.normal(size=(count, self._means.shape[1], 1))
        noise /= np.sqrt(rng.chisquare(_FREEDOM, (count, 1, 1)) / _FREEDOM)
        return self._means[chosen] + (self._factors[chosen] @ noise)[:, :, 0]

    def log(self, points: Array) -> Array:
        squares = (((points - self._means[:, None]) @ self._inverses) ** 2).sum(axis=2)
        heights = np.log(self._shares) - np.log(self._factors.diagonal(0, 1, 2)).sum(axis=1)
        logs = heights[:, None] - (_FREEDOM + points.shape[1]) / 2 * np.log1p(squares / _FREEDOM)
        peak = logs.max(axis=0)
        return peak + np.log(np.exp(logs - peak).sum(axis=0))


def sample(
    space: Space, log_likelihood: Callable[[Array], Array], count: int, rng: np.random.Generator
) -> Array:
    """`count` points of the cube from the posterior."""
    population = Population(space, log_likelihood, 1000, rng)
    population.temper(1.0)
    batches = population.draws()
    return np.vstack([next(batches) for _ in range(-(-count // 1000))])[:count]
