"""Policies that move a day's episodes in place or time, and never change what people must do."""

from dataclasses import dataclass, replace

import numpy as np

from .._checks import number
from .days import Days
from .terms import position, required

LONGEST_SHIFT = 240  # minutes


@dataclass(frozen=True)
class Policy:
    """Shares of people kept from a place, and minutes by which the others' days run later."""

    school_closure: float = 0.0
    remote_work: float = 0.0
    school_shift: float = 0.0
    work_shift: float = 0.0
    staggered: float = 1.0  # the share of commuters to whom `work_shift` applies

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            limits = (-LONGEST_SHIFT, LONGEST_SHIFT) if name.endswith("shift") else (0, 1)
            number(name, value, *limits)

    def apply(self, days: Days, rng: np.random.Generator) -> Days:
        """The same episodes under this policy. A larger share takes in the same people and more."""
        if self == Policy():
            return days
        pupil, worker, commuter = rng.random((3, len(days)))
        if self.school_closure:
            days = _kept_home(days, "school", pupil < self.school_closure, "school_closure")
        if self.remote_work:
            days = _kept_home(days, "workplace", worker < self.remote_work, "remote_work")
        later = np.zeros(len(days))
        if self.work_shift:
            commutes = _goes_to(days, "workplace", "work_shift")
            later[commutes & (commuter < self.staggered)] = self.work_shift
        if self.school_shift:
            later[_goes_to(days, "school", "school_shift")] = self.school_shift
        return _delayed(days, later)


def _kept_home(days: Days, place: str, chosen: np.ndarray, lever: str) -> Days:
    """What they did there, they do at home. A journey left with no purpose becomes free time."""
    home, there = (required(term, days.locations, lever) for term in ("home", place))
    moved = (days.location == there) & np.repeat(chosen, days.lengths)
    location = np.where(moved, home, days.location).astype(np.int16)
    travelling = days.activity == position("travel", days.activities)
    origin, destination = days.nearest(~travelling)
    needless = travelling & (moved[origin] | moved[destination])
    for end in (origin, destination):
        needless &= (location[end] == home) | travelling[end]  # a day may begin or end on the way
    location[needless] = home
    free = position("leisure", days.activities)
    instead = days.activity[days.offsets[:-1]][days.person] if free is None else free
    activity = np.where(needless, instead, days.activity).astype(np.int16)
    return replace(days, activity=activity, location=location)


def _goes_to(days: Days, place: str, lever: str) -> np.ndarray:
    """Who is there during the day, but not at 04:00: night shifts stay as they are."""
    there, first = days.location == required(place, days.locations, lever), days.offsets[:-1]
    return np.logical_or.reduceat(there, first) & ~there[first] & ~there[days.offsets[1:] - 1]


def _delayed(days: Days, later: np.ndarray) -> Days:
    """The first episode grows by what the last one loses, as far as both allow."""
    first, last, minutes = days.offsets[:-1], days.offsets[1:] - 1, days.durations.copy()
    change = np.rint(later).clip(1 - minutes[first], minutes[last] - 1).astype(np.int16)
    minutes[first] += change
    minutes[last] -= change
    return replace(days, minutes=minutes)
