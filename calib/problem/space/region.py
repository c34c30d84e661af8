"""The part of the cube that `where=` allows. The rule is a black box, so all is done by trial."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from calib.support.arrays import Array

_ANCHORS, _FEWEST_ANCHORS = 256, 5
_TRIALS = 500, 100  # draws at a time, and the most times
_HALVINGS = 12
_MOVES = 4
_POPULATION, _GENERATIONS = 48, 30


class Region:
    """Known by `allows`, and by `anchors`: allowed draws from the prior.

    Args:
        draw: Gives that many points of the prior.
        rounded: Moves points onto the lattice.
        groups: (d,) a number for each coordinate; those with different ones are independent.
    """

    def __init__(
        self,
        allows: Callable[[Array], Array],
        draw: Callable[[np.random.Generator, int], Array],
        rounded: Callable[[Array], Array],
        groups: Array,
    ) -> None:
        self.allows, self._draw, self._rounded, self._groups = allows, draw, rounded, groups
        rng, found = np.random.default_rng(0), list[Array]()
        for _ in range(_TRIALS[1]):
            points = draw(rng, _TRIALS[0])
            found += list(points[allows(points)])
            if len(found) >= _ANCHORS:
                break
        if len(found) < _FEWEST_ANCHORS:
            raise ValueError(
                f"where allows {len(found)} of {np.prod(_TRIALS):,} random points, so its region "
                "is empty or too small to search. Check the rule, or narrow the ranges. For an "
                "equation, search one value fewer and let the simulator work out the last."
            )
        self.anchors = np.array(found[:_ANCHORS])

    def pulled_in(self, points: Array) -> Array:
        """Each forbidden row, moved towards its nearest anchor until it is just allowed."""
        rows = np.flatnonzero(~self.allows(points))
        outside = points[rows]
        inside = self.anchors[cdist(outside, self.anchors).argmin(axis=1)]
        points[rows] = inside
        for _ in range(_HALVINGS * bool(len(rows))):
            middle = (inside + outside) / 2
            allowed = self.allows(rounded := self._rounded(middle))
            points[rows[allowed]] = rounded[allowed]
            inside, outside = np.where(allowed[:, None], (middle, outside), (inside, middle))
        return points

    def lowest(
        self, cost: Callable[[Array], Array], near: Array, rng: np.random.Generator
    ) -> Array:
        """The allowed point of least cost, where the least of all is the forbidden `near`.

        Differential evolution follows an edge whose slope is not known.
        """
        scatter = np.geomspace(1e-3, 0.3, _POPULATION)[:, None]
        points = self.pulled_in(
            self._rounded(near + scatter * rng.normal(size=(len(scatter), len(near))))
        )
        costs = cost(points)
        for _ in range(_GENERATIONS):
            order = np.argsort(costs, kind="stable")[:_POPULATION]
            points, costs = points[order], costs[order]
            leaders = points[rng.integers(_POPULATION // 4, size=_POPULATION)]
            steps = rng.uniform(0.4, 1, (_POPULATION, 1)) * (points - rng.permutation(points))
            trials = self._rounded(leaders + steps)
            if len(trials := trials[self.allows(trials)]):
                points, costs = np.vstack([points, trials]), np.append(costs, cost(trials))
        return points[costs.argmin()]

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """Draws of the prior within the region.

        An anchor stands in for each forbidden one, after Metropolis moves that redraw parts of it.
        """
        points = self._draw(rng, count)
        rows = np.flatnonzero(~self.allows(points))
        chains = self.anchors[rng.integers(len(self.anchors), size=len(rows))]
        for _ in range(_MOVES * bool(len(rows))):
            redrawn = rng.random((len(rows), self._groups.max() + 1)) < rng.random((len(rows), 1))
            proposed = np.where(redrawn[:, self._groups], self._draw(rng, len(rows)), chains)
            chains = np.where(self.allows(proposed)[:, None], proposed, chains)
        points[rows] = chains
        return points
