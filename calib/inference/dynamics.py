"""Hamiltonian motion in the cube, preconditioned by the Laplace approximation.

Positions are in the prior's standard deviations, and the mass matrix is I + J' J. A bounded
coordinate is reflected at its ends. If the data hardly bear on it, it moves in its
normal score instead, which has no ends.
"""

import numpy as np
from scipy.special import ndtr

from calib.inference.evidence import singular_axes
from calib.problem.space.space import Space
from calib.support.arrays import Array

_END = np.sqrt(3)  # of a uniform distribution of unit variance
_BOUNCES = 8, 100  # in one flight: two for each wall, within these. Diverged chains take them all


class Dynamics:
    def __init__(self, space: Space, jacobian: Array) -> None:
        self._space = space
        self._scored = ~space.normal & ((jacobian**2).sum(axis=0) < 1)
        self._normal = space.normal | self._scored
        self._bounded = np.flatnonzero(~self._normal)
        self.set_mass(jacobian)

    def set_mass(self, jacobian: Array) -> None:
        _, self._sizes, self._axes = singular_axes(jacobian)
        normals = np.zeros((len(self._bounded), self._space.dimension))
        normals[np.arange(len(normals)), self._bounded] = 1
        self._mirrors = self.accelerations(normals)

    def positions(self, points: Array) -> Array:
        scores = self._space.scores(points, self._scored)[0]
        return np.where(self._scored, scores.clip(-2, 2), scores)

    def points(self, positions: Array) -> Array:
        linear = 0.5 + self._space.spread * positions
        return np.where(self._scored, ndtr(positions), linear) if self._scored.any() else linear

    def log_prior(self, positions: Array) -> Array:
        inside = (abs(positions) * self._space.spread <= 0.5 + 1e-12) | self._scored
        return np.where(inside.all(axis=1), -(positions**2) @ self._normal / 2, -np.inf)

    def forces(self, positions: Array, gradients: Array) -> Array:
        """Of the prior, and of a log likelihood with these gradients in the cube."""
        densities = np.exp(-(positions**2) / 2) / np.sqrt(2 * np.pi)
        stretch = np.where(self._scored, densities, self._space.spread)
        return gradients * stretch - positions * self._normal

    def velocities(self, count: int, rng: np.random.Generator) -> Array:
        return self._rooted(rng.normal(size=(count, self._space.dimension)))

    def accelerations(self, forces: Array) -> Array:
        return self._rooted(self._rooted(forces))

    def energies(self, velocities: Array) -> Array:
        stiff = velocities @ self._axes.T * self._sizes
        return ((velocities**2).sum(axis=1) + (stiff**2).sum(axis=1)) / 2

    def drift(self, positions: Array, velocities: Array, times: Array) -> tuple[Array, Array]:
        """Free flight. A row that bounces too often ends outside the cube, and is so rejected."""
        positions, velocities, left = positions.copy(), velocities.copy(), times.copy()
        rows = np.arange(len(positions) if len(self._bounded) else 0)
        for _ in range(np.clip(4 * len(self._bounded), *_BOUNCES)):
            if not len(rows):
                break
            wall, wait = self._next_walls(positions, velocities, rows)
            hits = wait < left[rows]
            rows, wall, wait = rows[hits], wall[hits], wait[hits]
            positions[rows] += wait[:, None] * velocities[rows]
            left[rows] -= wait
            column = self._bounded[wall]
            turns = 2 * velocities[rows, column] / self._mirrors[wall, column]
            velocities[rows] -= turns[:, None] * self._mirrors[wall]
        return positions + left[:, None] * velocities, velocities

    def around(self, point: Array, count: int, rng: np.random.Generator) -> Array:
        """Positions that are about draws of the Laplace approximation at `point`, in the cube."""
        return self.scattered(np.tile(self.positions(point), (count, 1)), rng)

    def scattered(self, positions: Array, rng: np.random.Generator) -> Array:
        """Likewise, one around each of these positions."""
        count = len(positions)
        found = self.drift(positions, self.velocities(count, rng), np.ones(count))[0]
        limit = np.where(self._scored, np.inf, 0.5 / self._space.spread)
        return found.clip(-limit, limit)

    def around_prior(self, count: int, rng: np.random.Generator) -> Array:
        """Positions that are draws of the prior."""
        points = self._space.sample(rng, count)
        return self._space.scores(points, self._scored)[0]

    def _next_walls(self, positions: Array, velocities: Array, rows: Array) -> tuple[Array, Array]:
        """For each of the `rows`, which bounded coordinate reaches an end first, and when."""
        entries = rows[:, None] * self._space.dimension + self._bounded
        speeds, waits = velocities.take(entries), positions.take(entries)
        waits *= np.sign(speeds)  # all in place, since this runs at every bounce
        np.maximum(np.subtract(_END, waits, out=waits), 0, out=waits)
        waits /= np.add(np.abs(speeds, out=speeds), 1e-300, out=speeds)
        walls = waits.argmin(axis=1)
        return walls, waits[np.arange(len(walls)), walls]

    def _rooted(self, rows: Array) -> Array:
        """Times the inverse square root of the mass."""
        return rows - (rows @ self._axes.T * (1 - (1 + self._sizes**2) ** -0.5)) @ self._axes
