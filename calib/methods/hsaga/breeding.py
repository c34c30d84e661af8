"""Selection, crossover, mutation and the annealing move, on points of any space."""

import inspect
from itertools import accumulate, pairwise
from random import Random
from types import FunctionType, ModuleType, SimpleNamespace

import numpy as np
from deap import algorithms, base
from deap.tools import crossover, selection

from calib.methods.hsaga import genes
from calib.problem.space.allocation import Allocation
from calib.problem.space.space import Space
from calib.support.arrays import Array

_TOURNAMENT = 2
_CROSSOVER_RATE = 0.8
_MUTATION_RATE = 0.3
_BLEND = 0.5  # how far beyond its parents a child's real gene may lie
_HOTTEST_STEP = 0.3  # of a gene's range


class _Fitness(base.Fitness):
    weights = (-1.0,)


class _Individual:
    """A chromosome of prefix sums for each allocation, and the other coordinates as they are."""

    def __init__(self, sums: list[genes.Genes], reals: list[float]) -> None:
        self.sums, self.reals, self.fitness = sums, reals, _Fitness()


class Breeder:
    """Varies points. Children that exceed a cap are moved to the nearest allowed point."""

    def __init__(self, space: Space, rng: np.random.Generator) -> None:
        self.space, self.random = space, Random(int(rng.integers(2**63)))
        self._others = np.ones(space.dimension, bool)
        for columns, _ in space.allocations:
            self._others[columns] = False
        self._totals = [allocation.steps for _, allocation in space.allocations]
        self._sizes = [a.width - 1 for _, a in space.allocations] + [int(self._others.sum())]
        self._vary = _drawing_from(self.random, algorithms).varAnd
        self._select = _drawing_from(self.random, selection).selTournament
        self._blend = _drawing_from(self.random, crossover).cxBlend
        self._toolbox = base.Toolbox()
        self._toolbox.register("clone", lambda one: _Individual(one.sums[:], one.reals[:]))
        self._toolbox.register("mate", self._mate)
        self._toolbox.register("mutate", self._mutate)

    def offspring(self, points: Array, losses: Array) -> Array:
        """As many children as there are points."""
        population = self._individuals(points)
        for individual, loss in zip(population, losses.tolist(), strict=True):
            individual.fitness.values = (loss,)
        parents = self._select(population, len(population), _TOURNAMENT)
        return self._points(self._vary(parents, self._toolbox, _CROSSOVER_RATE, _MUTATION_RATE))

    def perturbed(self, points: Array, temperature: float) -> Array:
        """Each point with one gene moved by a step that shrinks with the temperature."""
        spread = _HOTTEST_STEP * temperature
        return self._points([self._mutate(one, spread)[0] for one in self._individuals(points)])

    def _mate(self, one: _Individual, other: _Individual) -> tuple[_Individual, _Individual]:
        for at, total in enumerate(self._totals):
            low, high = sorted(self.random.randint(0, total) for _ in range(2))
            one.sums[at], other.sums[at] = genes.exchange(
                one.sums[at], other.sums[at], low, high, self.random
            )
        self._blend(one.reals, other.reals, _BLEND)
        return one, other

    def _mutate(self, one: _Individual, spread: float | None = None) -> tuple[_Individual]:
        """Draw one gene anew: from its whole range, or with `spread` near where it is."""
        (at,) = self.random.choices(range(len(self._sizes)), self._sizes)
        index = self.random.randrange(self._sizes[at])
        step = None if spread is None else self.random.gauss(0, spread)
        if at == len(self._totals):
            one.reals[index] = self.random.random() if step is None else one.reals[index] + step
            return (one,)
        total, sums = self._totals[at], one.sums[at]
        if step is None:
            value = self.random.randint(0, total)
        else:
            value = sums[index] + (round(step * total) or self.random.choice((-1, 1)))
        one.sums[at] = genes.replace(sums, index, min(max(value, 0), total))
        return (one,)

    def _individuals(self, points: Array) -> list[_Individual]:
        counts = [
            np.rint(points[:, columns] * allocation.unit).astype(np.int64).tolist()
            for columns, allocation in self.space.allocations
        ]
        return [
            _Individual([list(accumulate(rows[at][:-1])) for rows in counts], reals)
            for at, reals in enumerate(points[:, self._others].tolist())
        ]

    def _points(self, population: list[_Individual]) -> Array:
        points = np.empty((len(population), self.space.dimension))
        points[:, self._others] = [one.reals for one in population]
        for at, (columns, allocation) in enumerate(self.space.allocations):
            points[:, columns] = _coordinates([one.sums[at] for one in population], allocation)
        return self.space.snap(points)


def _coordinates(sums: list[genes.Genes], allocation: Allocation) -> Array:
    counts = [[b - a for a, b in pairwise([0, *row, allocation.steps])] for row in sums]
    return np.array(counts) / allocation.unit


def _drawing_from(random: Random, module: ModuleType) -> SimpleNamespace:
    """A DEAP module's functions, with `random` in place of Python's global generator.

    Seeding the global one and restoring it would upset a simulator that runs in another thread.
    """
    names = vars(module) | {"random": random}
    for name, value in vars(module).items():
        if inspect.isfunction(value) and value.__module__ == module.__name__:
            names[name] = FunctionType(value.__code__, names, name, value.__defaults__)
    return SimpleNamespace(**names)
