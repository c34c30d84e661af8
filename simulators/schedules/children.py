"""Assumed days for children, whom time-use surveys leave out. No figure here is from data."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import pandas as pd

from .codes import numbers_in
from .days import DAWN, DAY, Days, offsets_of
from .levels import on_weekend
from .terms import position
from .urns import Urns

ADULT = 18
STAGES = np.array([3, 6])  # the ages at which kindergarten and school begin
ATTENDANCE = (0.3, 0.7, 0.92)  # the share of weekdays spent at daycare, kindergarten or school
BEDTIME = (19.5, 20.0, 21.5)  # o'clock
OUTING = 0.6  # the share of other days with an afternoon out
DESTINATIONS = ("outdoors", "other_home", "other_store", "other_place", "restaurant")
MODES = ("car_passenger", "walking")
VARIANTS = 20  # of each kind of day
SPREAD = 30  # minutes by which a day may run early or late

Plan = list[tuple[str, str, float]]  # activity, location, and the hour at which it ends


@dataclass(frozen=True, eq=False)
class Children:
    """A pool of days, in an urn for each stage of childhood on weekdays and at weekends."""

    below: float
    days: Days
    weights: np.ndarray
    urn: np.ndarray

    @classmethod
    def younger_than(
        cls, youngest: float, activities: tuple[str, ...], locations: tuple[str, ...]
    ) -> Self:
        """For minors under the age of the youngest diarist. Names that they need are appended."""
        episodes, lengths, weights, urn = _pool()
        activity, activities = _coded(episodes["activity"], activities)
        location, locations = _coded(episodes["location"], locations)
        minutes = episodes["minutes"].to_numpy(np.int16)
        days = Days(offsets_of(lengths), activity, location, minutes, activities, locations)
        return cls(min(np.floor(youngest), ADULT), days, weights, urn)

    def among(self, people: pd.DataFrame) -> np.ndarray:
        if "age" not in people or not self.below:
            return np.zeros(len(people), bool)
        age = _ages(people)
        return (age >= 0) & (age < self.below)

    def generate(self, people: pd.DataFrame, rng: np.random.Generator) -> Days:
        urn = 2 * STAGES.searchsorted(_ages(people), "right") + on_weekend(people, rng)
        return self.days.take(Urns(self.urn, self.weights).draw(urn, rng))


def _ages(people: pd.DataFrame) -> np.ndarray:
    return numbers_in(people["age"]).to_numpy(float, na_value=np.nan)


def _coded(terms: pd.Series, names: tuple[str, ...]) -> tuple[np.ndarray, tuple[str, ...]]:
    names = (*names, *(term for term in terms.unique() if position(term, names) is None))
    return terms.map({t: position(t, names) for t in terms.unique()}).to_numpy(np.int16), names


@cache
def _pool() -> tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray]:
    """Episodes; and for each day, how many it has, its weight and its urn."""
    rows, days = [], []
    for stage, weekend, variant in np.ndindex(len(ATTENDANCE), 2, VARIANTS):
        mode, bedtime = MODES[variant % len(MODES)], BEDTIME[stage]
        destination = DESTINATIONS[variant % len(DESTINATIONS)]
        at_school = 0 if weekend else ATTENDANCE[stage]
        for share, middle in [
            (at_school, _at_school(mode)),
            ((1 - at_school) * OUTING, _out(mode, destination)),
            ((1 - at_school) * (1 - OUTING), _AT_HOME),
        ]:
            if share:
                plan = [*_MORNING, *middle, *_EVENING, ("leisure", "home", bedtime)]
                late = SPREAD * (2 * variant / (VARIANTS - 1) - 1)
                ends = [round(60 * hour - DAWN + late) for *_, hour in plan]
                minutes = np.diff([0, *ends, DAY])
                steps = [step[:2] for step in plan] + [("personal_care", "home")]
                rows += [(*step, length) for step, length in zip(steps, minutes, strict=True)]
                days.append((len(steps), share, 2 * stage + weekend))
    lengths, weights, urn = map(np.array, zip(*days, strict=True))
    return pd.DataFrame(rows, columns=["activity", "location", "minutes"]), lengths, weights, urn


_MORNING: Plan = [("personal_care", "home", 7.25), ("eating", "home", 7.75)]
_AT_HOME: Plan = [("leisure", "home", 12), ("eating", "home", 12.5)]
_EVENING: Plan = [("leisure", "home", 18), ("eating", "home", 18.5)]


def _at_school(mode: str) -> Plan:
    lessons = [("education", "school", 12), ("eating", "school", 12.5), ("education", "school", 15)]
    return [("travel", mode, 8), *lessons, ("travel", mode, 15.25)]


def _out(mode: str, place: str) -> Plan:
    there_and_back = [("travel", mode, 14.25), ("leisure", place, 16.25), ("travel", mode, 16.5)]
    return [*_AT_HOME, ("leisure", "home", 14), *there_and_back]
