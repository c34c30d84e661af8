"""Sequential Monte Carlo with tempering (Del Moral, Doucet and Jasra 2006).

A population moves from a starting distribution to the posterior, so separate modes keep their
weights, and every step is one vectorised call of the likelihood.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import ndtr, ndtri

from calib.inference.neighbourhood import MOST_SAMPLED
from calib.inference.students import Students
from calib.problem.space.space import Space
from calib.support.arrays import Array

_POPULATION = 1000
_MOST_STAGES = 100
_PRIOR_SHARE = 0.4  # of the starting distribution, when there are hints

LogLikelihood = Callable[[Array], Array]


def sample(
    space: Space,
    log_likelihood: LogLikelihood,
    count: int,
    rng: np.random.Generator,
    hints: Sequence[Array] = (),
) -> Array:
    """`count` points of the cube from the posterior."""
    population = Population(space, log_likelihood, _POPULATION, rng, hints)
    batches = []
    for _ in range(-(-count // _POPULATION)):
        population.move(2.0, 15)
        batches.append(space.snap(rng.permutation(population.points)))
    return np.vstack(batches)[:count]


class Population:
    """`points` from the posterior. They stay continuous, and each counts as its snapped self.

    `hints` are clouds of points where the posterior may lie. Starting partly there, the sampler
    cannot miss a needle; the result does not depend on them otherwise.
    """

    def __init__(
        self,
        space: Space,
        log_likelihood: LogLikelihood,
        size: int,
        rng: np.random.Generator,
        hints: Sequence[Array] = (),
    ) -> None:
        self._space, self._log_likelihood, self._rng = space, log_likelihood, rng
        self._start = _Start(space, hints)
        self._power, self._stride = 0.0, 1.0
        self.points = self._start.sample(size, rng)
        self._base, self._gain = self._evaluate(self.points)
        for stage in range(_MOST_STAGES, 0, -1):
            left = 1 - self._power
            step = min(self._step(left), left) if stage > 1 else left
            self._resample(np.exp(step * (self._gain - self._gain.max())))
            self._power += step
            self.move(1.0, 6)
            if step == left:
                break

    def move(self, wanted: float, most: int) -> None:
        """Metropolis steps, until each point has moved `wanted` times on average."""
        dimension = self._space.dimension
        proposal = Students.around(self.points, self._rng) if dimension <= MOST_SAMPLED else None
        moved = 0.0
        for _ in range(most):
            moved += self._jump(proposal) if proposal else self._redraw()
            if moved < wanted and proposal:
                moved += self._walk() / dimension
            if moved >= wanted:
                return

    def _evaluate(self, points: Array) -> tuple[Array, Array]:
        """The log density at power p is the first plus p times the second."""
        lift = self._start.log_ratio(points)
        likelihood = self._log_likelihood(self._space.snap(points))
        return self._space.log_prior(points) + lift, likelihood - lift

    def _step(self, most: float) -> float:
        """The largest rise in power that leaves half of the points effective."""
        gain = self._gain - self._gain.max()
        low, high = np.log(most) - 60, np.log(most) + 1
        for _ in range(10):
            middle = (low + high) / 2
            weights = np.exp(np.exp(middle) * gain)
            enough = weights.sum() ** 2 >= len(weights) / 2 * (weights @ weights)
            low, high = (middle, high) if enough else (low, middle)
        return float(np.exp(low))

    def _resample(self, weights: Array) -> None:
        marks = (np.arange(len(weights)) + self._rng.random()) / len(weights)
        rows = np.searchsorted(np.cumsum(weights)[:-1] / weights.sum(), marks)
        self.points, self._base, self._gain = self.points[rows], self._base[rows], self._gain[rows]

    def _jump(self, proposal: Students) -> float:
        proposed = proposal.sample(len(self.points), self._rng)
        log_ratio = proposal.log_density(self.points) - proposal.log_density(proposed)
        return self._accept(proposed, log_ratio)

    def _walk(self) -> float:
        """Differential evolution (ter Braak 2006), with strides of many sizes."""
        rng, (size, dimension) = self._rng, self.points.shape
        differences = rng.permutation(self.points) - rng.permutation(self.points)
        strides = self._stride * np.exp(rng.normal(size=(size, 1))) / np.sqrt(dimension)
        rate = self._accept(self.points + strides * differences, np.zeros(size))
        self._stride *= np.exp(2 * (rate - 0.3))
        return rate

    def _redraw(self) -> float:
        """Draw a share of the coordinates from the prior again."""
        fresh = self._start.sample(len(self.points), self._rng)
        share, prior = min(self._stride, 1.0), self._space.log_prior
        proposed = np.where(self._rng.random(fresh.shape) < share, fresh, self.points)
        rate = self._accept(proposed, prior(self.points) - prior(proposed))
        self._stride = share * np.exp(2 * (rate - 0.3))
        return rate * share

    def _accept(self, proposed: Array, log_ratio: Array) -> float:
        rows = np.flatnonzero(self._space.contains(proposed))
        if not len(rows):
            return 0.0
        base, gain = self._evaluate(proposed[rows])
        rise = log_ratio[rows] + base - self._base[rows] + self._power * (gain - self._gain[rows])
        accepted = -self._rng.exponential(size=len(rows)) < rise
        rows = rows[accepted]
        self.points[rows] = proposed[rows]
        self._base[rows], self._gain[rows] = base[accepted], gain[accepted]
        return len(rows) / len(proposed)


class _Start:
    """The prior, mixed with a component around each hint. Both are held in normal scores."""

    def __init__(self, space: Space, hints: Sequence[Array]) -> None:
        self._space = space
        clouds = [self._scores(hint) for hint in hints]
        self._hinted = Students(clouds, 1e-10 * np.eye(space.dimension)) if hints else None

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        space = self._space
        scores = rng.normal(size=(count, space.dimension))
        if self._hinted:
            hinted = rng.random((count, 1)) > _PRIOR_SHARE
            scores = np.where(hinted, self._hinted.sample(count, rng), scores)
        return np.where(space.normal, 0.5 + space.spread * scores, ndtr(scores)).clip(0, 1)

    def log_ratio(self, points: Array) -> Array:
        """Of this density to the prior's."""
        if not self._hinted:
            return np.zeros(len(points))
        scores = self._scores(points)
        hinted = self._hinted.log_density(scores) + (scores**2 + np.log(2 * np.pi)).sum(axis=1) / 2
        return np.logaddexp(np.log(_PRIOR_SHARE), np.log(1 - _PRIOR_SHARE) + hinted)

    def _scores(self, points: Array) -> Array:
        uniform = ndtri(points.clip(1e-12, 1 - 1e-12))
        return np.where(self._space.normal, (points - 0.5) / self._space.spread, uniform)
