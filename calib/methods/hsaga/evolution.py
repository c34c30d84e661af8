"""The algorithm's loop, as steps between which it can be stored."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from calib.methods.hsaga.breeding import Breeder
from calib.problem.space.space import Space
from calib.support.arrays import Array

_COOLING = 0.93


@dataclass(frozen=True)
class Settings:
    """The paper's, and a limit where it gives none. `Hsaga` explains them."""

    population: int = 10
    replicates: int = 5
    patience: int = 5
    generations: int = 200


@dataclass(frozen=True)
class Evolution:
    """`batch` holds the points whose losses `advance` needs next. Infinity marks a failure.

    A generation takes two steps: annealing, after which the result waits in `annealed`, and then
    selection, crossover and mutation.
    """

    batch: Array
    population: Array | None = None  # best first
    losses: Array | None = None
    annealed: Array | None = None
    annealed_losses: Array | None = None
    generation: int = 0
    unchanged: int = 0  # generations in a row with the same candidates

    @property
    def temperature(self) -> float:
        return _COOLING**self.generation

    @property
    def candidates(self) -> Array:
        """The population, best first once it has been measured."""
        return self.batch if self.population is None else self.population

    def is_over(self, settings: Settings) -> bool:
        return self.generation >= settings.generations or self.unchanged >= settings.patience

    def advance(self, losses: Array, breeder: Breeder) -> "Evolution":
        if self.population is None or self.losses is None:
            return self._next_generation(self.batch, losses, breeder)
        if self.annealed is None or self.annealed_losses is None:
            taken = self._accepted(self.losses, losses, breeder) & self._novel()
            points = np.where(taken[:, None], self.batch, self.population)
            losses = np.where(taken, losses, self.losses)
            children = breeder.offspring(points, losses)
            return replace(self, batch=children, annealed=points, annealed_losses=losses)
        pool = np.vstack([self.population[:1], self.annealed, self.batch])
        losses = np.concatenate([self.losses[:1], self.annealed_losses, losses])
        return self._next_generation(pool, losses, breeder)

    def _accepted(self, before: Array, after: Array, breeder: Breeder) -> Array:
        """Metropolis's rule, with the population's spread as the unit of loss."""
        finite = before[np.isfinite(before)]
        spread = np.median(finite - finite.min()) if len(finite) else 0.0
        allowances = np.array([breeder.random.expovariate(1) for _ in before])
        return after < before + self.temperature * spread * allowances

    def _novel(self) -> Array:
        """Two candidates may not meet: the place that frees would never let the search settle."""
        size = len(self.batch)
        return np.isin(size + np.arange(size), distinct(np.vstack([self.candidates, self.batch])))

    def _next_generation(self, pool: Array, losses: Array, breeder: Breeder) -> "Evolution":
        """Keep the last generation's best, which is first in the pool, and the best of the rest."""
        order = np.argsort(losses, kind="stable")
        first = self.population is None
        ranked = order if first else np.append(0, order)
        kept = ranked[distinct(pool[ranked])][: len(self.batch)]
        kept = np.resize(kept[np.argsort(losses[kept], kind="stable")], len(self.batch))
        same = self.population is not None and np.array_equal(pool[kept], self.population)
        after = Evolution(
            self.batch,
            pool[kept],
            losses[kept],
            generation=0 if first else self.generation + 1,
            unchanged=self.unchanged + 1 if same and np.isfinite(losses).any() else 0,
        )
        return replace(after, batch=breeder.perturbed(pool[kept], after.temperature))


def distinct(points: Array) -> Array:
    """The rows at which each point first appears, in order."""
    firsts: dict[bytes, int] = {}
    for row, point in enumerate(points + 0.0):  # which makes -0.0 the same as 0.0
        firsts.setdefault(point.tobytes(), row)
    return np.array(list(firsts.values()))


def first_batch(space: Space, known: Array, size: int, rng: np.random.Generator) -> Array:
    """Up to half of a population from the `known` points, and the rest at random."""
    return space.snap(np.vstack([known[: size // 2], space.sample(rng, size)])[:size])


def evolve(
    loss: Callable[[Array], Array],
    space: Space,
    known: Array,
    settings: Settings,
    rng: np.random.Generator,
    *,
    rough: bool = False,
) -> Evolution:
    """The end of a whole search on a cheap `loss` of many points.

    A `rough` one also ends once the best alone has stood for `patience` generations. That suits an
    acquisition, which is dear to evaluate and whose exact peak matters little.
    """
    evolution = Evolution(first_batch(space, known, settings.population, rng))
    breeder = Breeder(space, rng)
    lowest, since = np.inf, 0
    while not evolution.is_over(settings):
        losses = loss(evolution.batch)
        evolution = evolution.advance(losses, breeder)
        if losses.min() < lowest:
            lowest, since = losses.min(), evolution.generation
        elif (
            rough
            and evolution.annealed is None
            and evolution.generation > since + settings.patience
        ):
            break
    return evolution
