"""HSAGA as a study's method."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calib.emulation.policy.emulator import PolicyEmulator
from calib.methods.base import Method, Proposal, Recommendation, State
from calib.methods.hsaga.evolution import Settings
from calib.methods.hsaga.on_simulator import OnSimulator
from calib.methods.hsaga.on_surrogate import OnSurrogate
from calib.methods.visits import shortfalls
from calib.records.history import History
from calib.support.errors import whole_number


@dataclass(frozen=True)
class Hsaga(Method):
    """A genetic algorithm with an annealing step (Jian, Chang, Hsu and Wang 2017).

    It takes allocations, real numbers and integers, and calibrates as well as it minimises.

    Args:
        surrogate: A scikit-learn regressor to search in place of the simulator. The study trains
            a copy, runs the points that each search ends with, and refits. If it predicts a
            distribution the fitness is expected improvement, and otherwise the predicted loss.
        population: Candidates in a generation.
        replicates: Runs that are averaged for a candidate, on the same seeds for all. A
            deterministic simulator gets one. With a surrogate, the most runs at one point.
        patience: Stop after this many generations in a row with the same candidates.
        generations: Stop after this many in any case.
    """

    serves_limits = True

    surrogate: Any = None
    population: int = Settings.population
    replicates: int = Settings.replicates
    patience: int = Settings.patience
    generations: int = Settings.generations

    def __post_init__(self) -> None:
        for name, least in (
            ("population", 2),
            ("replicates", 1),
            ("patience", 1),
            ("generations", 1),
        ):
            object.__setattr__(self, name, whole_number(name, getattr(self, name), least))
        fits = all(hasattr(self.surrogate, name) for name in ("fit", "predict"))
        if self.surrogate is not None and (isinstance(self.surrogate, type) or not fits):
            raise ValueError(
                f"surrogate is {self.surrogate!r}, but must be a regressor with fit and predict, "
                "such as surrogates.EluNetwork()."
            )

    @property
    def settings(self) -> Settings:
        return Settings(self.population, self.replicates, self.patience, self.generations)

    def propose(self, history: History, state: State, rng: np.random.Generator) -> Proposal | None:
        return self._search().propose(history, state, rng)

    def recommend(self, history: History, state: State, rng: np.random.Generator) -> Recommendation:
        """Under limits, among the runs that are safe, or else the nearest misses."""
        if not getattr(history.goal, "limits", None) or len(history) < 3:
            return self._search().recommend(history, state, rng)
        emulator = PolicyEmulator(history, history.points[history.best_row()], {})
        misses = np.where(history.inside, shortfalls(history, emulator), np.inf)
        safe = replace(history, inside=history.inside & (misses == misses.min()))
        return replace(self._search().recommend(safe, state, rng), predict=emulator.predict)

    def _search(self) -> Method:
        if self.surrogate is None:
            return OnSimulator(self.settings)
        return OnSurrogate(self.settings, self.surrogate)
