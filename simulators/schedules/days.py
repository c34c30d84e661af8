"""Many people's days, observed or generated, as flat arrays of episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

DAY = 1440
DAWN = 240  # a day runs from 04:00 to 04:00
CLOCK = [f"{(minute + DAWN) % DAY // 60:02}:{minute % 60:02}" for minute in range(DAY)]


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


@dataclass(frozen=True, eq=False, repr=False)
class Days:
    """One day for each person; day i is the episodes `offsets[i]:offsets[i + 1]`.

    `activity` and `location` index `activities` and `locations`. Episodes follow each other
    without a gap from 04:00, and each day's `minutes` sum to 1,440. A chain generated without
    durations has `minutes=None`.
    """

    offsets: np.ndarray
    activity: np.ndarray
    location: np.ndarray
    minutes: np.ndarray | None
    activities: tuple[str, ...]
    locations: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return f"<Days: {len(self):,} people, {len(self.activity):,} episodes>"

    @property
    def lengths(self) -> np.ndarray:
        """The number of episodes in each day."""
        return np.diff(self.offsets)

    @property
    def person(self) -> np.ndarray:
        """The day that each episode belongs to."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def durations(self) -> np.ndarray:
        """`minutes`, for callers that cannot do without them."""
        if self.minutes is None:
            raise ValueError("These chains have no times. Use a generator with durations.")
        return self.minutes

    @property
    def elapsed(self) -> np.ndarray:
        """Minutes from 04:00 to the start of each episode."""
        steps = np.roll(self.durations, 1)
        steps[self.offsets[:-1]] -= DAY
        steps[:1] = 0
        return np.cumsum(steps, dtype=np.int16)

    @property
    def is_last(self) -> np.ndarray:
        """Which episodes end their day."""
        last = np.zeros(len(self.activity), bool)
        last[self.offsets[1:] - 1] = True
        return last

    def previous(self, lag: int = 1) -> np.ndarray:
        """The activity `lag` episodes earlier; `len(activities)` stands for the start of day."""
        position = np.arange(len(self.activity)) - np.repeat(self.offsets[:-1], self.lengths)
        return np.where(position >= lag, np.roll(self.activity, lag), len(self.activities))

    def history(self) -> np.ndarray:
        """Before each episode, its day's episodes and minutes so far: (episodes, 2, activities)."""
        history = np.zeros((len(self.activity), 2, len(self.activities)), np.float32)
        lengths = self.lengths
        for position in range(1, lengths.max()):
            at = self.offsets[:-1][lengths > position] + position
            history[at] = history[at - 1]
            history[at, 0, self.activity[at - 1]] += 1
            history[at, 1, self.activity[at - 1]] += self.durations[at - 1]
        return history

    def done(self) -> tuple[np.ndarray, np.ndarray]:
        """Each episode, paired with every activity that its day has had before it."""
        person = self.person
        _, first = np.unique(person * len(self.activities) + self.activity, return_index=True)
        later = self.offsets[person[first] + 1] - first - 1
        runs = offsets_of(later)
        episode = np.arange(runs[-1]) + np.repeat(first + 1 - runs[:-1], later)
        return episode, np.repeat(self.activity[first], later)

    def nearest(self, marked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each episode, the nearest `marked` one of its day up to it, and from it on.

        Where the day has none, its first or last episode stands in.
        """
        at, ends = np.arange(len(marked)), self.is_last
        before = np.maximum.accumulate(np.where(marked | np.roll(ends, 1), at, 0))
        after = np.minimum.accumulate(np.where(marked | ends, at, len(at))[::-1])[::-1]
        return before, after

    def totals(self) -> np.ndarray:
        """Minutes by person and activity."""
        return self._tabulate(self.durations)

    def counts(self) -> np.ndarray:
        """Episodes by person and activity."""
        return self._tabulate(None)

    def time_of_day(self, weights: np.ndarray) -> np.ndarray:
        """The weighted share of people in each activity (columns) at each minute (rows)."""
        kinds, start = len(self.activities), self.elapsed.astype(np.int64)
        share = (weights / weights.sum())[self.person]
        begin, end = (
            np.bincount(minute * kinds + self.activity, share, (DAY + 1) * kinds)
            for minute in (start, start + self.durations)
        )
        return np.cumsum((begin - end).reshape(-1, kinds), axis=0)[:DAY].clip(0)

    def take(self, rows: np.ndarray) -> "Days":
        """The days at the given positions, which may repeat."""
        from .kernels import gather_runs

        sources, offsets = self.offsets[:-1][rows], offsets_of(self.lengths[rows])
        return replace(
            self,
            offsets=offsets,
            activity=gather_runs(self.activity, sources, offsets),
            location=gather_runs(self.location, sources, offsets),
            minutes=None if self.minutes is None else gather_runs(self.minutes, sources, offsets),
        )

    def to_frame(self, ids: ArrayLike | None = None) -> pd.DataFrame:
        """A row an episode: person, activity, location, start (clock), elapsed and minutes."""
        names = pd.RangeIndex(len(self)) if ids is None else pd.Index(ids)
        if len(names) != len(self):
            raise ValueError(f"Got {len(names):,} ids for {len(self):,} days. Give one for each.")
        columns = {
            "person": names.repeat(self.lengths),
            "activity": pd.Categorical.from_codes(self.activity, self.activities),
            "location": pd.Categorical.from_codes(self.location, self.locations),
        }
        if self.minutes is not None:
            elapsed = self.elapsed
            start = pd.Categorical.from_codes(elapsed, CLOCK)
            columns |= {"start": start, "elapsed": elapsed, "minutes": self.minutes}
        return pd.DataFrame(columns, copy=False)

    def _tabulate(self, amounts: np.ndarray | None) -> np.ndarray:
        kinds = len(self.activities)
        cells = np.bincount(self.person * kinds + self.activity, amounts, len(self) * kinds)
        return cells.reshape(-1, kinds)


def concatenate(parts: Sequence[Days]) -> Days:
    """One after another. Where their names differ, the longest lists extend the others."""
    first = parts[0]
    if len(parts) == 1:
        return first
    return replace(
        first,
        offsets=offsets_of(np.concatenate([part.lengths for part in parts])),
        activity=np.concatenate([part.activity for part in parts]),
        location=np.concatenate([part.location for part in parts]),
        minutes=None if first.minutes is None else np.concatenate([p.durations for p in parts]),
        activities=max((part.activities for part in parts), key=len),
        locations=max((part.locations for part in parts), key=len),
    )
