"""The posterior of one result."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from calib.inference import linearised, sampling
from calib.inference.emulator import LEAST_RUNS, Emulator
from calib.inference.likelihood import Likelihood, hints
from calib.inference.neighbourhood import MOST_SAMPLED
from calib.inference.threshold import ThresholdLikelihood
from calib.problem.goals.observations import Observations
from calib.problem.space.space import flatten
from calib.records.history import History
from calib.support.arrays import Array
from calib.support.errors import whole_number
from calib.support.process import one_thread

MOST_NUMBERS = 200_000_000  # draws times parameters


class Inference:
    """Fits the surrogate once, when it is first needed, and draws from it."""

    def __init__(
        self, history: History, seed: int, discrepancies: tuple[Array, Array] | None = None
    ) -> None:
        if not isinstance(history.goal, Observations):
            raise ValueError(
                "This study minimises an objective, so it has no posterior. "
                "Calibrate to observations for one."
            )
        if (points := len(np.unique(history.sites))) < 2 or len(history) < LEAST_RUNS:
            raise ValueError(
                f"The study has {len(history)} usable runs at {points} points, and a posterior "
                f"needs {LEAST_RUNS} at two or more. Raise the budget."
            )
        self.history, self.seed = history, seed
        self._discrepancies = discrepancies
        self._latest: tuple[tuple[int, int], Array] | None = None

    @cached_property
    def emulator(self) -> Emulator:
        with one_thread():
            return Emulator(self.history)

    def points(self, n: int, seed: int | None = None) -> Array:
        """`n` draws, as points of the cube."""
        space, count = self.history.space, whole_number("n", n, 1)
        if count * space.dimension > MOST_NUMBERS:
            raise ValueError(
                f"n is {count}, past the limit of {MOST_NUMBERS // space.dimension} draws of "
                f"{space.dimension} parameters. Ask for fewer."
            )
        key = count, self.seed if seed is None else whole_number("seed", seed, 0)
        if self._latest is None or self._latest[0] != key:
            rng = np.random.default_rng(key[1])
            with one_thread():
                if self._discrepancies:
                    points = sampling.sample(space, self._likelihood, count, rng)
                elif space.dimension <= MOST_SAMPLED:
                    clouds = hints(self.emulator, rng)
                    points = sampling.sample(space, self._likelihood, count, rng, clouds)
                else:
                    points = linearised.sample(self.emulator.summaries, count, rng)
            self._latest = key, points
        return self._latest[1]

    def table(self, n: int, seed: int | None = None) -> pd.DataFrame:
        draws = [self.history.space.decode(point) for point in self.points(n, seed)]
        labels = [label for label, _ in flatten(draws[0])]
        return pd.DataFrame([[value for _, value in flatten(d)] for d in draws], columns=labels)

    @cached_property
    def _likelihood(self) -> Callable[[Array], Array]:
        if self._discrepancies:
            return ThresholdLikelihood(*self._discrepancies)
        return Likelihood(self.emulator)
