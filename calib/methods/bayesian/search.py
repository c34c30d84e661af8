"""Searching the surrogate: for its lowest point, and for the run that would teach most."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import exprel

from calib.arrays import Array
from calib.history import History
from calib.methods.bayesian.doubts import Doubts
from calib.methods.bayesian.model import Model
from calib.methods.feasibility import Feasibility
from calib.methods.hsaga.evolution import Settings, evolve
from calib.methods.neighbours import neighbours
from surrogates.improvement import expected_improvement

_HSAGA = Settings(generations=8)  # it starts from the last search's end, so a few suffice
_RIVALS = 48


class Search:
    def __init__(
        self, history: History, model: Model, walls: Feasibility, rng: np.random.Generator
    ) -> None:
        self._space, self._model, self._walls, self._rng = history.space, model, walls, rng
        self._runs = history.points[-1000:]

    def lowest(self, start: Array) -> Array:
        """The allowed point with the lowest mean."""
        space = self._space
        points = np.vstack(
            [space.snap(np.vstack([start, self._runs])), space.sample(self._rng, 64)]
        )
        points = points[np.argsort(self._cost(points), kind="stable")]
        if space.allocations:
            points = evolve(self._cost, space, points, _HSAGA, self._rng).candidates
        best = self._descend(points[0])
        for largest in (0.5, 0.2, 0.1, 0.03):
            points = np.vstack([best, neighbours(space, best[None], 48, largest, self._rng)])
            best = points[self._cost(points).argmin()]
        return best

    def lessons(self, best: Array, doubts: Doubts) -> Array:
        """Points to run, ordered by how much each may improve the choice between best and rivals.

        This is a knowledge gradient: a run counts for what it says about good points, so under
        noise it may well be made far from them.
        """
        space, rng = self._space, self._rng
        points = self._allowed(
            np.vstack([space.sample(rng, 192), neighbours(space, best[None], 192, 0.7, rng)]), best
        )
        wide = points[rng.permutation(len(points))[:96]]
        for largest in (0.3, 0.1):
            points = self._rivals(points, best, doubts)
            nearby = neighbours(space, points[:12], 128, largest, rng)
            points = self._allowed(np.vstack([points, nearby]), best)
        rivals = self._rivals(points, best, doubts)
        runs = np.vstack([rivals, wide, best])
        gaps = self._gaps(rivals, best)[:, None]
        gains = expected_improvement(gaps, doubts.revealed(rivals, best, runs), 0)
        return runs[np.argsort(-gains.mean(axis=0), kind="stable")]

    def _rivals(self, points: Array, best: Array, doubts: Doubts) -> Array:
        spread = doubts.of_differences(points, best)
        promise = expected_improvement(self._gaps(points, best), spread, 0)
        return points[np.argsort(-promise, kind="stable")[:_RIVALS]]

    def _gaps(self, points: Array, best: Array) -> Array:
        """How far each mean is above the best's, on the scale of the covariances."""
        means, scales = self._model.mean_and_scale(np.vstack([best, points]))
        # Dividing by the logarithmic mean of the two scales undoes the link.
        between = scales[0] * exprel(np.log(scales[1:] / scales[0]))
        return abs(means[1:] - means[0]) / between

    def _allowed(self, points: Array, best: Array) -> Array:
        points = np.unique(points, axis=0)
        return np.vstack([best, points[self._walls.shortfall(points) == 0]])

    def _cost(self, points: Array) -> Array:
        shortfall = self._walls.shortfall(points)
        return np.where(shortfall > 0, 1e100 * (1 + shortfall), self._model.mean(points))

    def _descend(self, point: Array) -> Array:
        """Follow the gradient in the coordinates that are continuous."""
        fixed = self._space.lattice
        if fixed.all():
            return point
        bounds = np.column_stack([np.where(fixed, point, 0), np.where(fixed, point, 1)])
        options = {"maxfun": 40, "ftol": 1e-12, "gtol": 1e-8}
        function = self._model.mean_and_gradient
        end = minimize(function, point, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        path = point + np.linspace(0, 1, 9)[:, None] * (end.x - point)  # the end may be walled off
        return path[self._cost(path).argmin()]
