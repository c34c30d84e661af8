"""Where to run before there is anything to learn from."""

import numpy as np
from scipy.spatial.distance import cdist

from calib.records.history import History
from calib.support.arrays import Array


def tried(history: History) -> Array:
    """Every point that has been run or is running."""
    return np.vstack([history.points, history.pending, history.failed, history.missed])


def far_point(history: History, rng: np.random.Generator) -> Array:
    """A draw from the prior that keeps its distance from recent runs."""
    draws = history.space.sample(rng, 12)
    return draws[cdist(draws, tried(history)[-1000:]).min(axis=1).argmax()]


def unexplored(directions: Array, points: Array) -> Array:
    """`directions` less their parts along which `points` already differ, while room is left."""
    if not 1 < len(points) <= points.shape[1]:
        return directions
    offsets = points[1:] - points[0]
    gram = offsets @ offsets.T
    gram += (1e-10 * gram.trace() + 1e-300) * np.eye(len(gram))
    return directions - np.linalg.solve(gram, offsets @ directions.T).T @ offsets


def first_step(history: History, base: Array, size: float, rng: np.random.Generator) -> Array:
    """A step from `base` of `size` prior standard deviations a coordinate, in a new direction."""
    space, known = history.space, tried(history)[-1000:]
    steps = unexplored(rng.normal(size=(8, space.dimension)), known / space.spread)
    steps *= size * space.spread / np.sqrt((steps**2).mean(axis=1, keepdims=True))
    points = space.snap(base + steps)
    gaps = cdist(points, known).min(axis=1)
    return points[gaps.argmax()] if gaps.max() > 0 else far_point(history, rng)
