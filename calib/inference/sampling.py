"""Draws from a posterior, by chains that start wherever it may lie."""

import copy

import numpy as np

from calib.inference.likelihood import Likelihood
from calib.inference.walkers import JUMPS_SUFFICE, Walkers
from calib.problem.space.space import Space
from calib.support.arrays import Array

_WARM_UP = 15  # sweeps
_CHAINS, _COORDINATES = (100, 1000), 3000  # jumps need many chains, and pay only in few dimensions
# Between two draws of a chain, if it glides and if it jumps. Jumps are cheap, but a chain in the
# tail of their mixture stays long, and would give the same draw again.
_MOVES_A_DRAW, _MOST_SWEEPS = (1.5, 3.5), (2, 12)
_FROM_RUNS = 0.3  # the share of the chains that start at runs, and not around the mode
_MOST_ANNEALED = 4  # parameters; with more, so few particles cannot cover a ridge
_MOST_STAGES, _MOVES_A_STAGE = 60, 4
_HOTTEST = 1e10  # a temperature at which the thinnest ridge fills the prior
_GLIDES_A_HALVING = 3  # of the temperature; with fewer, chains lag and are lost
_LEAST_COOLED = 5  # chains, for their spread to stand for a ridge
_CURVED_MASS = 60  # parameters, up to which the mass is averaged over several chains


def sample(
    space: Space, likelihood: Likelihood, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """`count` points of the cube from the posterior, and the learned settings of each."""
    chains = Chains(space, likelihood, int(np.clip(_COORDINATES // space.dimension, *_CHAINS)), rng)
    for _ in range(_WARM_UP * (chains.jump_rate < JUMPS_SUFFICE)):
        chains.sweep()  # draws for users get longer to forget their start than those for runs
    batches = []
    for _ in range(-(-count // len(chains.settings))):
        moved, jumping = 0.0, chains.jump_rate > JUMPS_SUFFICE
        for _ in range(_MOST_SWEEPS[jumping]):
            moved += chains.sweep() if moved < _MOVES_A_DRAW[jumping] else 0.0
        batches.append(chains.points)
    return np.vstack(batches)[:count], np.tile(chains.settings, (len(batches), 1))[:count]


class Chains(Walkers):
    """Warmed up on the prior times the likelihood to the power 1 / `temperature`."""

    def __init__(
        self,
        space: Space,
        likelihood: Likelihood,
        size: int,
        rng: np.random.Generator,
        temperature: float = 1.0,
    ) -> None:
        super().__init__(space, likelihood, size, rng, temperature)
        is_curved = space.dimension > _MOST_ANNEALED and self._is_curved()
        at_runs = self._start_at_runs()
        if likelihood.is_sure(likelihood.mode[None])[0]:
            if space.dimension <= _MOST_ANNEALED:
                self._anneal()
            elif is_curved:
                self._cool(at_runs)
        for turn in range(_WARM_UP):
            if turn in (_WARM_UP // 3, 2 * _WARM_UP // 3):
                self._regroup()
            if turn < _WARM_UP // 3:
                self._glide(adapting=True)
            else:
                self.sweep(adapting=True)

    def _floor(self) -> float:
        """A height that no chain of the posterior would be under."""
        return float(np.quantile(self._heights, 0.9) - self._leeway)

    @property
    def _leeway(self) -> float:
        """By how much the heights of draws may differ."""
        return float(8 + 4 * np.sqrt(self._space.dimension))

    def _start_at_runs(self) -> Array:
        """Returns the chains that now do."""
        size = len(self._heights)
        runs = self._dynamics.positions(self._rng.choice(self._likelihood.starts, size).clip(0, 1))
        if self._is_wide:  # runs lie so far above the shell that chains in it would count as stuck
            runs = self._dynamics.scattered(runs, self._rng)
        heights = self._height(runs, self._everyone)
        chosen = np.flatnonzero(heights > self._floor())[: int(_FROM_RUNS * size)]
        self._positions[chosen], self._heights[chosen] = runs[chosen], heights[chosen]
        return chosen

    def _anneal(self) -> None:
        """Start from the prior, cooled by sequential Monte Carlo, wherever the likelihood is sure.

        Chains travel slowly along a thin, curved ridge. This gives each part of it its share.
        """
        dynamics, rng, size = self._dynamics, self._rng, len(self._heights)
        positions, power = dynamics.around_prior(size, rng), 0.0
        logs = self._height(positions, self._everyone) - dynamics.log_prior(positions)
        for _ in range(_MOST_STAGES):
            gap = np.quantile(logs.max() - logs, 0.5)
            step = min(1 / (gap + 1e-300), 1 - power)  # about half of the particles survive
            weights, power = np.cumsum(np.exp(step * (logs - logs.max()))), power + step
            kept = weights.searchsorted((self._everyone + rng.random()) * weights[-1] / size)
            positions = positions[rng.permutation(kept)]
            logs = self._height(positions, self._everyone) - dynamics.log_prior(positions)
            for _ in range(_MOVES_A_STAGE):  # differential evolution, at every scale
                strides = rng.permutation(positions) - rng.permutation(positions)
                moved = positions + 10 ** rng.uniform(-3, 0, (size, 1)) * strides
                priors = dynamics.log_prior(moved)
                there = self._height(moved, self._everyone) - np.where(priors > -np.inf, priors, 0)
                rises = power * (there - logs) + priors - dynamics.log_prior(positions)
                taken = (-rng.exponential(size=size) < rises) & (there > -1e300)
                positions[taken], logs[taken] = moved[taken], there[taken]
            if power > 1 - 1e-9:
                self._adopt(positions, logs + dynamics.log_prior(positions), self._floor())
                return

    def _summits(self) -> Array:
        """The height that each chain would have at the mode."""
        mode = self._dynamics.positions(self._likelihood.mode[None])
        return self._height(mode.repeat(len(self._everyone), axis=0), self._everyone)

    def _is_curved(self) -> bool:
        """Whether the chains, as draws of the Laplace approximation, lie far lower than it says."""
        dimension = self._space.dimension
        if len(self._likelihood.starts) <= dimension:  # so few runs show no curvature
            return False
        falls = np.where(self._heights > -1e300, self._summits() - self._heights, 0)
        return bool(np.quantile(falls, 0.9) > dimension / 2 + 2 * np.sqrt(dimension) + 2)

    def _cool(self, at_runs: Array) -> None:
        """Start from the prior as `_anneal` does, but let each chain glide down by itself.

        A ridge gets its shares while it is still thick enough to travel along. Resampling would
        leave few ancestors, since every further direction that the data determine adds stages.
        """
        warm, summits = copy.copy(self), self._summits()
        warm._dynamics = copy.copy(self._dynamics)
        warm._positions = self._dynamics.around_prior(len(summits), self._rng)
        falls = summits - self._height(warm._positions, self._everyone)
        halvings = np.log2(np.clip(np.median(falls), 2, _HOTTEST))
        for factor in [*2.0 ** np.arange(halvings // 1, -1, -1), 1]:
            warm._temperature = factor * self._temperature
            warm._dynamics.set_mass(warm._jacobian(self._rng.choice(warm.points, 8)))
            warm._heights = warm._height(warm._positions, self._everyone)
            for _ in range(_GLIDES_A_HALVING):
                warm._glide(adapting=True)
        # Cooling leaves a chain about twice as far down as a draw is. Those below are in a trap.
        floor = summits - self._space.dimension - self._leeway
        sure = self._adopt(warm._positions, warm._heights, floor)
        if sure.sum() >= _LEAST_COOLED:  # the rest would sit at the mode, and outweigh them
            rest = np.setdiff1d(np.flatnonzero(~sure), at_runs)
            self._positions[rest] = self._rng.choice(self._positions[sure], len(rest))
            self._heights = self._height(self._positions, self._everyone)

    def _adopt(self, positions: Array, heights: Array, floor: Array | float) -> Array:
        """Move the chains to those of these places that are sure and high. Returns which."""
        points = self._space.rounded(self._dynamics.points(positions))
        sure = self._likelihood.is_sure(points) & (heights > floor)
        self._positions[sure], self._heights[sure] = positions[sure], heights[sure]
        return sure

    def _regroup(self) -> None:
        """Move the chains that are stuck far down to others, and fit the mass to where they are."""
        stuck = self._heights < self._floor()
        others = self._rng.choice(np.flatnonzero(~stuck), stuck.sum())
        self._positions[stuck], self._steps[stuck] = self._positions[others], self._steps[others]
        self._heights = self._height(self._positions, self._everyone)
        if self._space.dimension <= _CURVED_MASS:
            self._dynamics.set_mass(self._jacobian(self._rng.choice(self.points, 8)))
