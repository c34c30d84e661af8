"""Markov chains side by side, by one method at every dimension.

Hamiltonian moves follow ridges and scale to thousands of parameters. Independent jumps, drawn from
a mixture fitted to the other chains, weigh separate modes, and where they are mostly accepted they
spare the costlier moves. Every step is one vectorised call of the likelihood.
"""

import numpy as np

from calib.inference.dynamics import Dynamics
from calib.inference.likelihood import Likelihood
from calib.inference.student_mixture import StudentMixture
from calib.problem.space.space import Space
from calib.support.arrays import Array

JUMPS_SUFFICE, _JUMPS_FAIL = 0.25, 0.02  # rates of acceptance
_MOST_LEAPFROGS = 8
_STEP_CHANGES = 1.2, 0.55  # after a move and a refusal: they balance when three in four are taken
# Parameters, past which a posterior is wide: its draws lie in a thin shell far below the mode, and
# a plain leapfrog's error on the prior alone would keep its steps short.
_WIDE = 100
# Of a glide, in a narrow and a wide posterior. A quarter turn, about 1.5, forgets the start. Long
# steps aim further, since their count is rounded down.
_PATH = 1.5, 2.0
_FIRST_STEP = 0.5  # at most; warm-up shrinks a step three times as fast as it grows one


class Walkers:
    """`size` chains and their moves. They start as draws of the Laplace approximation."""

    def __init__(
        self,
        space: Space,
        likelihood: Likelihood,
        size: int,
        rng: np.random.Generator,
        temperature: float,
    ) -> None:
        self._space, self._likelihood, self._rng = space, likelihood, rng
        self._temperature, self._everyone = temperature, np.arange(size)
        self._is_wide = space.dimension > _WIDE
        self.settings = likelihood.settings(size, rng)
        self._dynamics = Dynamics(space, self._jacobian(likelihood.mode[None]))
        self._positions = self._dynamics.around(likelihood.mode, size, rng)
        # Chains with other settings are compared by their height above the mode.
        at_mode = np.tile(likelihood.mode, (size, 1))
        self._offsets = likelihood.log_density(at_mode, self.settings) if self.settings.size else 0
        self._heights = self._height(self._positions, self._everyone)
        longest = np.inf if self._is_wide else 0.7 * space.dimension**-0.25
        self._steps = np.full(size, min(longest, _FIRST_STEP))
        self.jump_rate = float(4 * space.dimension < size)

    @property
    def points(self) -> Array:
        """Positions stay continuous, and each counts as its snapped self."""
        return self._space.snap(self._dynamics.points(self._positions))

    def sweep(self, adapting: bool = False) -> float:
        """Move every chain once. Returns about the share that have forgotten where they were."""
        if self.jump_rate > _JUMPS_FAIL:
            halves = np.array_split(self._rng.permutation(self._everyone), 2)
            self.jump_rate = (self._jump(*halves) + self._jump(*halves[::-1])) / 2
        return self.jump_rate + (self._glide(adapting) if self.jump_rate < JUMPS_SUFFICE else 0)

    def _jacobian(self, points: Array) -> Array:
        rows = np.vstack([self._likelihood.jacobian(point) for point in points])
        return rows / np.sqrt(len(points) * self._temperature)

    def _height(self, positions: Array, chains: Array) -> Array:
        points = self._space.rounded(self._dynamics.points(positions))
        logs = self._likelihood.log_density(points, self.settings[chains])
        logs -= self._offsets[chains] if np.ndim(self._offsets) else 0  # type: ignore[index]
        heights = logs / self._temperature + self._dynamics.log_prior(positions)
        heights[~self._space.allows(points)] = -np.inf
        return np.nan_to_num(heights, nan=-1e300, neginf=-1e300)

    def _jump(self, chains: Array, others: Array) -> float:
        proposal = StudentMixture.around(self._positions[others], self._rng)
        proposed = proposal.sample(len(chains), self._rng)
        ratios = proposal.log_density(self._positions[chains]) - proposal.log_density(proposed)
        return float(self._accept(chains, proposed, ratios).mean())

    def _glide(self, adapting: bool) -> float:
        dynamics, rng = self._dynamics, self._rng
        leapfrogs = int(np.clip(_PATH[self._is_wide] / np.median(self._steps), 2, _MOST_LEAPFROGS))
        steps = self._steps * rng.uniform(0.5, 1.5, len(self._steps))
        flights, pushes = self._times(steps)
        positions, velocities = self._positions, dynamics.velocities(len(steps), rng)
        before = dynamics.energies(velocities)
        with np.errstate(all="ignore"):
            for _ in range(leapfrogs):  # drift, kick, drift: one gradient for each
                positions, velocities = dynamics.drift(positions, velocities, flights)
                points = self._space.rounded(np.nan_to_num(dynamics.points(positions)))
                gradients = self._likelihood.gradient(points, self.settings) / self._temperature
                kicks = dynamics.accelerations(dynamics.forces(positions, gradients))
                velocities += pushes[:, None] * np.nan_to_num(kicks)
                velocities[~(dynamics.energies(velocities) < 1e8 + before)] = np.nan  # diverged
                positions, velocities = dynamics.drift(positions, velocities, flights)
            ratios = before - dynamics.energies(velocities)
            accepted = self._accept(self._everyone, np.nan_to_num(positions), ratios)
        if adapting:
            self._steps = np.minimum(self._steps * np.where(accepted, *_STEP_CHANGES), 1.0)
            if self._is_wide:  # places in the shell are alike, so steps differ mostly by luck
                self._steps = np.sqrt(self._steps * np.exp(np.log(self._steps).mean()))
        return float(np.mean(accepted * np.minimum((leapfrogs * steps) ** 2 / 2, 1)))

    def _times(self, steps: Array) -> tuple[Array, Array]:
        """How long each of a leapfrog's two drifts lasts, and its kick.

        Any times leave the draws right. With the tangent and the sine, the three are a rotation by
        the angle `steps`, which is the exact motion in a normal distribution that the mass fits.
        """
        return (np.tan(steps / 2), np.sin(steps)) if self._is_wide else (steps / 2, steps)

    def _accept(self, chains: Array, proposed: Array, log_ratios: Array) -> Array:
        heights = self._height(proposed, chains)
        rises = log_ratios + heights - self._heights[chains]
        accepted = (-self._rng.exponential(size=len(chains)) < rises) & (heights > -1e300)
        self._positions[chains[accepted]] = proposed[accepted]
        self._heights[chains[accepted]] = heights[accepted]
        return accepted
