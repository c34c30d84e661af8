"""A chain whose transitions and durations follow the clock, held in a few aggregate tables."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from importlib.resources import files
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from .days import DAY, Days
from .diaries import Diaries
from .generator import location_table
from .levels import on_weekend
from .stepwise import Progress, Stepwise
from .urns import Conditional

# Periods of the day, in minutes since 04:00. The first episode has one to itself. People
# report round times, so periods change at a quarter to the hour: cut on the hour, a period would
# mostly describe its first minute, and the generated day would run late.
PERIODS = np.array([0, 1, *range(105, 1320, 60)])
# Classes of duration. One more class holds the episodes that last until the day ends.
CLASSES = np.array([1, 8, 13, 23, 38, 53, 76, 106, 151, 211, 271, 361, 481])
PRIOR = 1.0  # episodes' worth of an activity's all-day distribution added to each period's
MOST_DIARIES = 30_000  # a random sample of any more is plenty for tables this small
SCALINGS = 25


@dataclass(frozen=True, eq=False)
class Tables:
    """Weighted counts of episodes; a diary of average weight counts once.

    Each row of `transitions` keeps its count, but shares it out as if nothing had been done yet.
    """

    activities: np.ndarray
    locations: np.ndarray
    transitions: np.ndarray  # weekend, period, previous activity or start of day, activity
    repeats: np.ndarray  # by activity, the factor on its odds once it has been done that day
    durations: np.ndarray  # weekend, period, activity, class
    class_minutes: np.ndarray  # the mean by activity and class
    places: np.ndarray  # activity, location

    @classmethod
    def estimate(cls, diaries: Diaries, rng: np.random.Generator) -> Self:
        diaries = diaries.at_most(MOST_DIARIES, rng)
        days, weights = diaries.days, diaries.episode_weights
        kinds, classes = len(days.activities), len(CLASSES) + 1
        weekend = on_weekend(diaries.people, rng)[days.person].astype(int)
        period = _period(days.elapsed)
        size = np.where(
            days.is_last, len(CLASSES), CLASSES.searchsorted(days.durations, "right") - 1
        )

        def count(shape: tuple[int, ...], *index: np.ndarray, of: np.ndarray) -> np.ndarray:
            return np.bincount(np.ravel_multi_index(index, shape), of, math.prod(shape)).reshape(
                shape
            )

        when, cell = (2, len(PERIODS)), (days.activity, size)
        mass = count((kinds, classes), *cell, of=weights)
        minutes = count((kinds, classes), *cell, of=weights * days.durations)
        contexts = (*when, kinds + 1)
        context = np.ravel_multi_index((weekend, period, days.previous()), contexts)
        transitions, repeats = _fit_odds(context, math.prod(contexts), days, weights)
        return cls(
            np.array(days.activities),
            np.array(days.locations),
            transitions.reshape(*contexts, kinds),
            repeats,
            count((*when, kinds, classes), weekend, period, *cell, of=weights),
            minutes / np.where(mass, mass, 1),
            location_table(diaries),
        )

    @classmethod
    def bundled(cls) -> Self:
        """Estimated from the 2014 American Time Use Survey (U.S. Bureau of Labor Statistics)."""
        stored = json.loads(files(__package__).joinpath("atus_2014.json").read_text("utf-8"))
        return cls(**{name: np.array(values) for name, values in stored.items()})

    def to_json(self) -> str:
        lines = []
        for field in fields(self):
            text = json.dumps(_rounded(getattr(self, field.name).tolist()), separators=(",", ":"))
            lines.append(f'"{field.name}":{text}')
        return "{\n" + ",\n".join(lines) + "\n}\n"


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
        odds = _factors("frequency", self.frequency, names)
        stretch = _factors("duration", self.duration, names)
        self._odds = (_smooth(tables.transitions) * odds).reshape(-1, len(names))
        self._repeats = tables.repeats.astype(float)
        self._classes = Conditional.from_rows(_smooth(tables.durations))
        self._minutes = tables.class_minutes * stretch[:, None]
        self._minutes[:, -1] = DAY
        self._places = Conditional.from_rows(tables.places)
        self._durations = self._draw_duration
        self.activities, self.locations = names, tuple(tables.locations.tolist())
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


def _fit_odds(
    context: np.ndarray, contexts: int, days: Days, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Iterative scaling for P(a) proportional to odds[context, a] * repeats[a] ** done[a]."""
    done, episode = days.history()[:, 0] > 0, np.arange(len(context))
    by_context = csr_array((weights, (context, episode)), (contexts, len(context)))
    chosen = np.eye(len(days.activities), dtype=bool)[days.activity]
    counts, repeated = by_context @ chosen, weights @ (chosen & done)
    odds, repeats = counts.copy(), np.ones(len(days.activities))

    def shares() -> np.ndarray:
        each = odds[context] * np.where(done, repeats, 1)
        return each / each.sum(axis=1, keepdims=True)

    for _ in range(SCALINGS):
        repeats *= (repeated + PRIOR) / (weights @ (shares() * done) + PRIOR)
        odds *= counts / np.where(counts, by_context @ shares(), 1)
    mass = counts.sum(axis=1, keepdims=True)
    return odds * mass / np.where(mass, odds.sum(axis=1, keepdims=True), 1), repeats


def _rounded(value: Any) -> Any:
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return (float(f"{value:.3g}") or 0) if isinstance(value, float) else value


def _period(elapsed: np.ndarray) -> np.ndarray:
    return PERIODS.searchsorted(elapsed, "right") - 1


def _when(progress: Progress) -> np.ndarray:
    return progress.traits["weekend"] * len(PERIODS) + _period(progress.elapsed)


def _smooth(counts: np.ndarray) -> np.ndarray:
    """Let thin rows lean on the whole week and day, and rows never seen on all rows together."""
    pooled = counts.sum(axis=(0, 1), dtype=float)
    pooled[pooled.sum(axis=1) == 0] = pooled.sum(axis=0)
    return counts + PRIOR * pooled / pooled.sum(axis=1, keepdims=True)


def _factors(kind: str, given: Mapping[str, float], names: tuple[str, ...]) -> np.ndarray:
    for name, value in given.items():
        if name not in names:
            raise ValueError(f"{kind} names {name!r}; the activities are {', '.join(names)}.")
        if not isinstance(value, int | float | np.number) or not 1e-6 <= value <= 1e6:
            raise ValueError(
                f"{name}_{kind} is {value!r}; expected a factor from 1e-6 to 1e6, where 1 changes "
                "nothing."
            )
    return np.array([given.get(name, 1.0) for name in names], dtype=float)
