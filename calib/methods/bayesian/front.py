"""The Pareto front of the emulator's means.

A hypervolume is the mean, over directions w from the reference point r, of the k-th power of the
furthest reach, max_x min_j (r_j - f_j(x)) / w_j (Golovin and Zhang 2020). So the front is kept as
one champion for each direction. With one objective that is the optimum.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from moocore import is_nondominated
from scipy.special import ndtri

from calib.emulation.policy.emulator import PolicyEmulator
from calib.methods.bayesian.search import anywhere
from calib.methods.neighbours import neighbours
from calib.records.history import History
from calib.support.arrays import Array

_BEYOND = 0.1  # the reference point lies this share of the front's extent beyond its worst values
_LEAST_RETURN = 0.003  # a point must gain this share of what it gives up, in the models' units
_REACHES = np.array([0.5, 0.2, 0.1, 0.03])


@dataclass(frozen=True)
class Front:
    """`points` (w, d) is each direction's champion. The first is the compromise."""

    points: Array
    directions: Array  # (w, k), in the models' units
    reference: Array

    @classmethod
    def at(cls, optimum: Array) -> Self:
        return cls(optimum[None], np.ones((1, 1)), np.zeros(1))

    @classmethod
    def among(cls, points: Array, means: Array, count: int) -> Self:
        proper = is_nondominated(means + _LEAST_RETURN * means.sum(axis=1, keepdims=True))
        points, means = points[proper], means[proper]
        extent = np.maximum(np.ptp(means, axis=0), 1e-6)
        directions = _directions(means.shape[1], count) * extent
        front = cls(points, directions, means.max(axis=0) + _BEYOND * extent)
        return cls(points[front.reaches(means).min(axis=2).argmax(0)], directions, front.reference)

    def reaches(self, means: Array) -> Array:
        """(q, w, k): how far each objective lets each point reach in each direction."""
        return (self.reference - means)[:, None] / self.directions


def search_front(
    history: History, emulator: PolicyEmulator, starts: Array, final: bool, rng: np.random.Generator
) -> Front:
    """Of safe points, or else the nearest miss alone. The `final` one is finer."""
    space, (count, rounds) = history.space, (96, 8) if final else (24, 1)
    points = space.snap(np.vstack([starts, history.points[-1000:]]))
    points = np.vstack([points, anywhere(space, emulator.objectives[0].frame, 128, rng)])
    for reach in np.tile(_REACHES, rounds):
        shortfall = emulator.shortfall(points)
        points = points[shortfall == shortfall.min()]
        front = Front.among(points, emulator.means(points), count)
        points = np.vstack([front.points, neighbours(space, front.points, 6 * count, reach, rng)])
    return front


@cache
def _directions(objectives: int, count: int) -> Array:
    """The diagonal, the axes, and others spread evenly over the sphere's positive part."""
    from scipy.stats import qmc

    levels = qmc.Halton(objectives, seed=0).random(count - objectives - 1)
    even = ndtri(0.5 + levels / 2)
    if objectives == 2:
        angles = np.pi / 2 * (np.arange(len(levels)) + 0.5) / len(levels)
        even = np.column_stack([np.cos(angles), np.sin(angles)])
    rows = np.vstack([np.ones(objectives), np.eye(objectives) + 1e-3, even])
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
