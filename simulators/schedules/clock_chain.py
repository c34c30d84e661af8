"""A chain whose transitions and durations follow the clock, held in a few aggregate tables."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd

from .children import Children
from .clock_tables import CLASSES, PERIOD_AT, PERIODS, PRIOR, Tables
from .days import DAY
from .diaries import Diaries
from .levels import on_weekend
from .shifts import factors
from .stepwise import Progress, Stepwise
from .urns import Conditional

YOUNGEST = 15  # in the survey behind the bundled tables


class ClockChain(Stepwise):
    """Draws each activity given the last and the time of day, and its duration given the time.

    An activity already done that day has other odds, so that some people work twice and others
    not at all. Of a person the chain uses only the day of the week. `frequency` multiplies the
    odds of beginning an activity and `duration` its length, both by activity name.
    """

    _needs_history = True

    def __init__(
        self,
        frequency: Mapping[str, float] | None = None,
        duration: Mapping[str, float] | None = None,
    ) -> None:
        self.frequency, self.duration = dict(frequency or {}), dict(duration or {})

    def load(self, tables: Tables | None = None) -> Self:
        """Fit to tables instead of diaries; by default, the bundled ones."""
        tables = tables or Tables.bundled()
        names = tuple(tables.activities.tolist())
        odds = factors("frequency", self.frequency, names)
        stretch = factors("duration", self.duration, names)
        self._odds = (_smooth(tables.transitions) * odds).reshape(-1, len(names))
        self._repeats = tables.repeats.astype(float)
        self._classes = Conditional.from_rows(_smooth(tables.durations))
        self._minutes = tables.class_minutes * stretch[:, None]
        self._minutes[:, -1] = DAY
        self._places = Conditional.from_rows(tables.places)
        self._durations = self._draw_duration
        self.activities, self.locations = names, tuple(tables.locations.tolist())
        self.children = Children.younger_than(YOUNGEST, self.activities, self.locations)
        return self

    def _fit(self, diaries: Diaries, rng: np.random.Generator) -> None:
        self.load(Tables.estimate(diaries, rng))

    def _traits(self, people: pd.DataFrame, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {"weekend": on_weekend(people, rng)}

    def _next(self, progress: Progress, rng: np.random.Generator) -> np.ndarray:
        from .kernels import draw_with_repeats

        context = _when(progress) * (len(self.activities) + 1) + progress.recent[:, 0]
        uniform = rng.random(len(context))
        return draw_with_repeats(self._odds, self._repeats, context, progress.history, uniform)

    def _draw_duration(
        self, progress: Progress, activity: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        size = self._classes.draw(_when(progress) * len(self.activities) + activity, rng)
        # Spread about the class mean, so that episodes do not all end on a few shared minutes.
        spread = np.where(size < len(CLASSES), rng.uniform(0.85, 1.15, len(size)), 1)
        return self._minutes[activity, size] * spread


def _when(progress: Progress) -> np.ndarray:
    return progress.traits["weekend"] * len(PERIODS) + PERIOD_AT[progress.elapsed]


def _smooth(counts: np.ndarray) -> np.ndarray:
    """Let thin rows lean on the whole week and day, and rows never seen on all rows together."""
    pooled = counts.sum(axis=(0, 1), dtype=float)
    pooled[pooled.sum(axis=1) == 0] = pooled.sum(axis=0)
    return counts + PRIOR * pooled / pooled.sum(axis=1, keepdims=True)
