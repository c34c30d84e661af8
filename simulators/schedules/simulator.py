"""Daily schedules as a simulator, to be calibrated to a population's published time use."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._checks import check_choice, whole_number
from .._parameters import resolve
from .clock_chain import ClockChain
from .clock_tables import Tables
from .codes import WEEK
from .diaries import Diaries, check_diaries
from .generator import BLOCK, random_numbers

MOST_PEOPLE = 50_000_000
OUTPUTS = ("minutes", "episodes", "participation")
RANGES = {"frequency": (0.1, 10.0), "duration": (0.4, 2.5)}
DAYS = {"any": WEEK, "weekday": WEEK[1:6], "weekend": (WEEK[6], WEEK[0])}


class Schedules:
    """Simulates the days of `people` people and returns their time use by activity.

    Each activity has two parameters, such as `work_frequency` and `work_duration`: factors on
    the odds of beginning it and on the length of its episodes. At 1 they leave the time use of
    `diaries`, or without those of the 2014 American Time Use Survey. `day` is "any" (the whole
    week), "weekday" or "weekend".

    The outputs are Series by activity: mean `minutes` and `episodes` a day, and `participation`,
    the share of people with at least one episode.
    """

    def __init__(
        self, diaries: Diaries | None = None, *, people: int = 50_000, day: str = "any"
    ) -> None:
        check_choice("day", day, DAYS)
        self.people, self.day = whole_number("people", people, 1, MOST_PEOPLE), day
        if diaries is not None:
            check_diaries(diaries)
        rng = np.random.default_rng(0)
        self.tables = Tables.bundled() if diaries is None else Tables.estimate(diaries, rng)
        self.activities: list[str] = self.tables.activities.tolist()
        self.parameters = {
            f"{activity}_{kind}": {"low": low, "high": high, "log": True, "start": 1.0}
            for activity in self.activities
            for kind, (low, high) in RANGES.items()
        }
        self.defaults = dict.fromkeys(self.parameters, 1.0)

    def generator(self, params: Mapping[str, float] | None = None) -> ClockChain:
        """The fitted generator at these parameters, to give a population its schedules."""
        values = resolve(params or {}, self.defaults)
        frequency, duration = (
            {activity: values[f"{activity}_{kind}"] for activity in self.activities}
            for kind in RANGES
        )
        return ClockChain(frequency, duration).load(self.tables)

    def __call__(self, params: Mapping[str, float], seed: int = 0) -> dict[str, pd.Series]:
        """Generate everyone's day, and return `minutes`, `episodes` and `participation`."""
        generator, rng, week = self.generator(params), random_numbers(seed), DAYS[self.day]
        sums = np.zeros((len(OUTPUTS), len(self.activities)))
        for start in range(0, self.people, BLOCK):
            who = np.arange(start, min(start + BLOCK, self.people))
            day = pd.Categorical.from_codes(who % len(week), week)
            days = generator.generate(pd.DataFrame({"day": day}), rng)
            counts = days.counts()
            sums += [each.sum(axis=0) for each in (days.totals(), counts, counts > 0)]
        index = pd.Index(self.activities, name="activity")
        means = zip(OUTPUTS, sums / self.people, strict=True)
        return {name: pd.Series(mean, index, name=name) for name, mean in means}

    def fingerprint(self) -> dict[str, Any]:
        """The settings that change the outputs; a stored study resumes only with the same."""
        tables = hashlib.sha256(self.tables.to_json().encode()).hexdigest()
        return {"people": self.people, "day": self.day, "tables": tables}
