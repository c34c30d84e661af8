"""The aggregate tables behind the clock chain: estimating them, and the bundled ones."""

import json
import math
from dataclasses import dataclass, fields
from importlib.resources import files
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from .days import DAY, Days
from .diaries import Diaries
from .generator import location_table
from .levels import on_weekend

# Periods of the day, in minutes since 04:00. The first episode has one to itself. People
# report round times, so periods change at a quarter to the hour: cut on the hour, a period would
# mostly describe its first minute, and the generated day would run late.
PERIODS = np.array([0, 1, *range(105, 1320, 60)])
PERIOD_AT = PERIODS.searchsorted(np.arange(DAY), "right") - 1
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
        period = PERIOD_AT[days.elapsed]
        size = np.where(
            days.is_last, len(CLASSES), CLASSES.searchsorted(days.durations, "right") - 1
        )
        when, cell = (2, len(PERIODS)), (days.activity, size)
        mass = _count((kinds, classes), cell, weights)
        minutes = _count((kinds, classes), cell, weights * days.durations)
        contexts = (*when, kinds + 1)
        context = np.ravel_multi_index((weekend, period, days.previous()), contexts)
        transitions, repeats = _fit_odds(context, math.prod(contexts), days, weights)
        return cls(
            np.array(days.activities),
            np.array(days.locations),
            transitions.reshape(*contexts, kinds),
            repeats,
            _count((*when, kinds, classes), (weekend, period, *cell), weights),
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


def _fit_odds(
    context: np.ndarray, contexts: int, days: Days, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Iterative scaling for P(a) proportional to odds[context, a] * repeats[a] ** done[a].

    A day holds few of the activities, so each sum is taken as if none were done, then corrected.
    """
    kinds = len(days.activities)
    episode, activity = days.done()
    cells = episode, context[episode] * kinds + activity
    done = csr_array((np.ones(len(episode)), cells), (len(context), contexts * kinds))
    counts = _count((contexts, kinds), (context, days.activity), weights)
    again = episode[activity == days.activity[episode]]
    repeated = np.bincount(days.activity[again], weights[again], kinds)
    odds, repeats = counts.copy(), np.ones(kinds)

    def exposure() -> tuple[np.ndarray, np.ndarray]:
        """Sums of weight / total odds: by context, and by context and activity already done."""
        each = weights / (odds.sum(axis=1)[context] + done @ (odds * (repeats - 1)).ravel())
        return np.bincount(context, each, contexts)[:, None], (each @ done).reshape(odds.shape)

    for _ in range(SCALINGS):
        repeats *= (repeated + PRIOR) / (repeats * (odds * exposure()[1]).sum(axis=0) + PRIOR)
        overall, once_done = exposure()
        odds *= counts / np.where(counts, odds * (overall + (repeats - 1) * once_done), 1)
    mass = counts.sum(axis=1, keepdims=True)
    return odds * mass / np.where(mass, odds.sum(axis=1, keepdims=True), 1), repeats


def _count(
    shape: tuple[int, ...], index: tuple[np.ndarray, ...], weights: np.ndarray
) -> np.ndarray:
    return np.bincount(np.ravel_multi_index(index, shape), weights, math.prod(shape)).reshape(shape)


def _rounded(value: Any) -> Any:
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return (float(f"{value:.3g}") or 0) if isinstance(value, float) else value
