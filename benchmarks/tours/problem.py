"""The calibration problem, and the referee that counts and scores a method's runs.

The truth is the model's defaults. Each seed slides every range along so that the truth is a uniform
draw from the box, and draws one uniform start that every method is given. The discrepancy is the
paper's: the Euclidean distance between simulated and observed counts.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

import calib
from calib.support.arrays import Array
from simulators import Tours

SEEDS = range(5)
PAPER_RUNS = 60
TARGET = 1.5  # times the noise floor

# Simulator seeds that no method is given: those are below 2**31.
_OBSERVED_SEED = 2**31
_SCORING_SEEDS = range(2**32, 2**32 + 24)


class Case:
    """One seed's problem. A point is a vector in the unit cube."""

    noisy = True

    def __init__(self, seed: int) -> None:
        self.seed, self._tours = seed, Tours()
        self._truth = np.array(list(self._tours.defaults.values()))
        self._names, self.dimension = list(self._tours.defaults), len(self._truth)
        self._width = np.ptp(list(self._tours.parameters.values()), axis=1)
        place, self.start = np.random.default_rng([seed, 817]).random((2, self.dimension))
        self._low = self._truth - place * self._width
        self.observed = self.simulate(place, _OBSERVED_SEED + seed)
        self.floor = float(np.mean(self._distances(place, _SCORING_SEEDS)))
        self.best_loss = self.floor / np.sqrt(len(self.observed))

    def simulate(self, point: Array, seed: int) -> Array:
        values = (self._low + point * self._width).tolist()
        outputs = self._tours(dict(zip(self._names, values, strict=True)), seed)
        return np.concatenate([series.to_numpy(float) for series in outputs.values()])

    def score(self, point: Array) -> float:
        """The mean discrepancy on fresh seeds over the floor, with more seeds near the target."""
        distances = self._distances(point, _SCORING_SEEDS[:2])
        if np.mean(distances) < 1.5 * TARGET * self.floor:
            distances += self._distances(point, _SCORING_SEEDS[2:8])
        return float(np.mean(distances) / self.floor)

    def study(self, method: Any) -> calib.Study:
        cube = {"point": calib.Real(0, 1, start=self.start)}
        options = {"scale": 1, "method": method, "seed": self.seed, "store": ":memory:"}
        return calib.Study(cube, self.observed, **options)

    def _distances(self, point: Array, seeds: range) -> list[float]:
        return [float(np.linalg.norm(self.simulate(point, seed) - self.observed)) for seed in seeds]


case_for = cache(Case)


class _Over(Exception):
    """The method has reached the target or used its runs."""


class Referee:
    """What `benchmarks.peers` expects. Scoring a recommendation costs the method no runs.

    With `generous`, a method is credited with its best run whenever that scores better than its
    recommendation.
    """

    def __init__(self, case: Case, limit: int, *, generous: bool) -> None:
        self._generous, self._record = generous, (np.inf, case.start)
        self.case, self.limit, self.runs = case, limit, 0
        self._rng = np.random.default_rng([case.seed, 1])
        self._scores: list[tuple[int, float]] = []
        self._latest: tuple[int, Array] = 0, case.start

    def watch(self, method: Callable[["Referee"], None]) -> list[tuple[int, float]]:
        """Run the method, and return its score after various numbers of runs."""
        with suppress(_Over):
            method(self)
        self._score_latest()
        return self._scores

    def residuals(self, point: Array, seed: int | None = None, keep_best: bool = False) -> Array:
        if self.runs == PAPER_RUNS:
            self._score_latest()
        reached = any(score <= TARGET for _, score in self._scores)
        if self.runs >= (PAPER_RUNS if reached else self.limit):
            raise _Over
        self.runs += 1
        seed = int(self._rng.integers(2**31)) if seed is None else seed
        residuals = self.case.simulate(point, seed) - self.case.observed
        if (distance := float(np.linalg.norm(residuals))) < self._record[0]:
            self._record = distance, np.array(point)
        return residuals

    def due(self) -> bool:
        """Whether a recommendation would be scored now: each time the runs have grown by 7%."""
        last = self._scores[-1][0] if self._scores else 0
        return self.runs == PAPER_RUNS or self.runs >= max(1.07 * last, last + 3)

    def recommend(self, point: Array) -> None:
        self._latest = self.runs, np.array(point)
        if self.due():
            self._score_latest()

    def _score_latest(self) -> None:
        runs, point = self._latest
        if not self._scores or runs > self._scores[-1][0]:
            points = [point, self._record[1]] if self._generous else [point]
            self._scores.append((runs, min(map(self.case.score, points))))
