"""Allowed points near given ones."""

import numpy as np

from calib.problem.space.allocation import Allocation
from calib.problem.space.space import Space
from calib.support.arrays import Array


def neighbours(
    space: Space, centres: Array, count: int, largest: float, rng: np.random.Generator
) -> Array:
    """Points near the centres, by steps of any size up to `largest` in few or many coordinates."""
    start = centres[np.arange(count) % len(centres)]
    sizes = largest * 100.0 ** -(rng.random((count, 1)) ** 1.5)
    draws = rng.random(start.shape)
    moving = draws <= np.maximum(rng.random((count, 1)), draws.min(axis=1, keepdims=True))
    points = start + moving * sizes * rng.normal(size=start.shape)
    for columns, allocation in space.allocations:
        active = moving[:, columns].any(axis=1)
        points[:, columns] = _transfers(allocation, start[:, columns], sizes[:, 0] * active, rng)
    for columns, choice in space.choices.values():  # no value is nearer than another
        switching = rng.random(count) < largest / 2
        points[switching, columns] = rng.choice(choice.codes, switching.sum())
    return space.snap(points)


def _transfers(
    allocation: Allocation, coordinates: Array, sizes: Array, rng: np.random.Generator
) -> Array:
    """Move part of the total from one group to another, once or twice."""
    steps, rows = np.rint(coordinates * allocation.unit), np.arange(len(coordinates))
    for chance in (1.0, 0.5):
        giver = (rng.random(steps.shape) * (steps > 0)).argmax(axis=1)
        room = allocation.room - steps
        room[rows, giver] = 0
        taker = (rng.random(steps.shape) * (room > 0)).argmax(axis=1)
        wanted = np.ceil(sizes * rng.random(len(rows)) * allocation.steps)
        amount = np.minimum(wanted, np.minimum(steps[rows, giver], room[rows, taker]))
        amount *= rng.random(len(rows)) < chance
        steps[rows, giver] -= amount
        steps[rows, taker] += amount
    return steps / allocation.unit
