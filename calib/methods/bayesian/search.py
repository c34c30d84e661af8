"""Searching the emulator for its lowest safe point."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtri, ndtri_exp

from calib.emulation.frame import Frame
from calib.emulation.policy.emulator import PolicyEmulator
from calib.methods.hsaga.evolution import Settings, evolve
from calib.methods.neighbours import neighbours
from calib.problem.space.space import Space
from calib.records.history import History
from calib.support.arrays import Array

_HSAGA = Settings(generations=8)  # it starts from the last search's end, so a few suffice
_STEP = 1e-4  # of central differences; the kernel's sums are too rough for a smaller one
_REACH = 0.15  # of the ranges: half the width of a trust region, to within a factor of two
_IN_REGION = 192
_HEDGE = 0.5  # standard errors; more would hold plans back from a distant optimum
_INSIDE = 0.01  # standard errors, so that the solver's tolerance still leaves a point safe


def anywhere(space: Space, frame: Frame, count: int, rng: np.random.Generator) -> Array:
    """Draws that are spread evenly in a model's own coordinates."""
    points = space.sample(rng, count)
    return space.snap(frame.points((points - frame.centre) / frame.unit))


def trust_region(
    space: Space, frame: Frame, centres: Array, rng: np.random.Generator
) -> Array | None:
    """Draws from boxes about the `centres`; None if a lattice leaves too few that differ."""
    reach = _REACH * 2 ** rng.uniform(-1, 1) / frame.unit
    inputs = frame.inputs(centres[np.arange(_IN_REGION) % len(centres)])
    inputs = np.clip(inputs + reach * rng.uniform(-1, 1, inputs.shape), *frame.bounds)
    points = rng.permutation(np.unique(space.snap(frame.points(inputs)), axis=0))
    return points if len(points) > _IN_REGION // 8 else None


def hedged(emulator: PolicyEmulator, space: Space, best: Array) -> Array:
    """`best`, drawn back towards the start as far as its lead over the start is in doubt."""
    path = space.snap(np.linspace(best, space.origin, 33))
    means, scales, errors = emulator.objectives[0].with_errors(path)
    bounds = means + _HEDGE * scales * errors.of_differences(errors[-1:])[:, 0]
    return path[np.lexsort((bounds, emulator.shortfall(path)))[0]]


def lowest(
    history: History, emulator: PolicyEmulator, start: Array, rng: np.random.Generator
) -> Array:
    """The safe point with the lowest mean, or else the nearest miss."""

    def cost(points: Array) -> Array:
        shortfall = emulator.shortfall(points)
        return np.where(shortfall > 0, 1e100 * (1 + shortfall), model.total(points))

    space, model = history.space, emulator.objectives[0]
    known = space.snap(np.vstack([start, history.points[-1000:]]))
    points = np.vstack([known, anywhere(space, model.frame, 64, rng)])
    points = points[np.argsort(cost(points), kind="stable")]
    if space.allocations:
        points = evolve(cost, space, points, _HSAGA, rng).candidates
    best = points[0]
    if not space.lattice.all():
        end = _descend(emulator, best, space.lattice)
        if space.region and not space.allows(end[None])[0]:
            end = space.region.lowest(cost, end, rng)
        path = space.snap(np.linspace(best, end, 9))
        best = path[cost(path).argmin()]  # the end may be where runs fail
    for largest in (0.5, 0.2, 0.1, 0.03):
        points = np.vstack([best, neighbours(space, best[None], 48, largest, rng)])
        best = points[cost(points).argmin()]
    return best


def _descend(emulator: PolicyEmulator, point: Array, fixed: Array) -> Array:
    """Follow the gradient in the coordinates that are continuous, keeping to the limits."""
    model, frame = emulator.objectives[0], emulator.objectives[0].frame
    stencil = np.vstack([0 * point, np.eye(len(point)), -np.eye(len(point))])

    def safety(points: Array) -> Array:
        """The normal score of the chance that all limits hold, less the one that is asked for."""
        logs = log_ndtr(emulator.margins(points)[1]).sum(axis=1)
        return ndtri_exp(logs.clip(max=-1e-300)) - ndtri(emulator.confidence) - _INSIDE

    def with_gradient(
        at: Array, function: Callable[[Array], Array], step: float
    ) -> tuple[float, Array]:
        values = function(frame.points(at + step * stencil))
        return values[0], np.subtract(*values[1:].reshape(2, -1)) / 2 / step

    start, (low, high) = frame.inputs(point), frame.bounds
    bounds = np.column_stack([np.where(fixed, start, low), np.where(fixed, start, high)])
    how: dict[str, object] = {"options": {"maxfun": 40, "ftol": 1e-12, "gtol": 1e-8}}
    if emulator.limits:  # a quantile has small kinks, which a longer step smooths
        limit = {
            "type": "ineq",
            "fun": lambda at: safety(frame.points(at[None])),
            "jac": lambda at: with_gradient(at, safety, 100 * _STEP)[1],
        }
        how = {"method": "SLSQP", "constraints": limit, "options": {"maxiter": 12}}
    found = minimize(with_gradient, start, (model.total, _STEP), jac=True, bounds=bounds, **how).x
    return np.where(fixed | np.isnan(found), point, frame.points(found))
