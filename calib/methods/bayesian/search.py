"""Searching the surrogate for its lowest point."""

import numpy as np
from scipy.optimize import minimize

from calib.emulation.feasibility import Feasibility
from calib.methods.bayesian.model import Model
from calib.methods.hsaga.evolution import Settings, evolve
from calib.methods.neighbours import neighbours
from calib.records.history import History
from calib.support.arrays import Array

_HSAGA = Settings(generations=8)  # it starts from the last search's end, so a few suffice


def lowest(
    history: History, model: Model, walls: Feasibility, start: Array, rng: np.random.Generator
) -> Array:
    """The allowed point with the lowest mean."""

    def cost(points: Array) -> Array:
        shortfall = walls.shortfall(points)
        return np.where(shortfall > 0, 1e100 * (1 + shortfall), model.mean(points))

    space = history.space
    known = space.snap(np.vstack([start, history.points[-1000:]]))
    points = np.vstack([known, space.sample(rng, 64)])
    points = points[np.argsort(cost(points), kind="stable")]
    if space.allocations:
        points = evolve(cost, space, points, _HSAGA, rng).candidates
    best = points[0]
    if not space.lattice.all():
        path = np.linspace(best, _descend(model, best, space.lattice), 9)
        best = path[cost(path).argmin()]  # the end may be walled off
    for largest in (0.5, 0.2, 0.1, 0.03):
        points = np.vstack([best, neighbours(space, best[None], 48, largest, rng)])
        best = points[cost(points).argmin()]
    return best


def _descend(model: Model, point: Array, fixed: Array) -> Array:
    """Follow the gradient in the coordinates that are continuous."""
    bounds = np.column_stack([np.where(fixed, point, 0), np.where(fixed, point, 1)])
    options = {"maxfun": 40, "ftol": 1e-12, "gtol": 1e-8}
    function = model.mean_and_gradient
    return minimize(function, point, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
