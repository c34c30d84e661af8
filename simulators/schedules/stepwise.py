"""The loop of the generators that build a day episode by episode (Liu, section 4.1)."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from .days import DAY, Days, offsets_of
from .diaries import Diaries
from .generator import Generator, location_table
from .urns import Conditional

MEMORY = 3  # the longest run of earlier activities that any generator looks at


class Progress:
    """Where the people whose day is not over stand. `traits` holds what never changes of them."""

    def __init__(self, count: int, kinds: int, traits: dict[str, np.ndarray], tally: bool) -> None:
        self.who = np.arange(count)
        self.traits = traits
        self.elapsed = np.zeros(count, np.int64)
        self.recent = np.full((count, MEMORY), kinds)  # latest first; `kinds` is the start of day
        # Episodes so far by activity, then minutes so far by activity.
        self.history = np.zeros((count, 2, kinds), np.float32) if tally else None

    def record(self, activity: np.ndarray, minutes: np.ndarray) -> None:
        self.elapsed += minutes
        self.recent = np.column_stack([activity, self.recent[:, :-1]])
        if self.history is not None:
            everyone = np.arange(len(activity))
            self.history[everyone, 0, activity] += 1
            self.history[everyone, 1, activity] += minutes

    def keep(self, going: np.ndarray) -> None:
        self.who, self.elapsed = self.who[going], self.elapsed[going]
        self.recent = self.recent[going]
        self.traits = {name: values[going] for name, values in self.traits.items()}
        self.history = None if self.history is None else self.history[going]


# (people's progress, the activity that each begins, random numbers) -> minutes
Durations = Callable[[Progress, np.ndarray, np.random.Generator], np.ndarray]


class Stepwise(Generator):
    """Each step gives one more episode to everyone whose day is not over.

    A timed day ends at 04:00, which cuts its last episode. One without durations ends when the
    activity drawn is `len(activities)`, the end of day.
    """

    _durations: Durations | None = None
    _needs_history = False

    def _fit(self, diaries: Diaries, rng: np.random.Generator) -> None:
        self._places = Conditional.from_rows(location_table(diaries))

    def _traits(self, people: pd.DataFrame, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {}

    @abstractmethod
    def _next(self, progress: Progress, rng: np.random.Generator) -> np.ndarray:
        """The activity that each person begins now."""

    def _generate(self, people: pd.DataFrame, rng: np.random.Generator) -> Days:
        kinds = len(self.activities)
        progress = Progress(len(people), kinds, self._traits(people, rng), self._needs_history)
        lengths, steps = np.zeros(len(people), np.int64), []
        while len(progress.who):
            activity = self._next(progress, rng)
            if self._durations is None:
                progress.keep(activity < kinds)
                activity = activity[activity < kinds]
                minutes = np.zeros_like(activity)
            else:
                minutes = np.rint(self._durations(progress, activity, rng))
                minutes = minutes.clip(1, DAY - progress.elapsed).astype(np.int64)
            steps.append((progress.who, activity, minutes))
            lengths[progress.who] += 1
            progress.record(activity, minutes)
            progress.keep(progress.elapsed < DAY)
        return self._assemble(offsets_of(lengths), steps, rng)

    def _assemble(
        self, offsets: np.ndarray, steps: Sequence[tuple], rng: np.random.Generator
    ) -> Days:
        activity, minutes = np.empty((2, offsets[-1]), np.int16)
        for position, (who, begun, lasting) in enumerate(steps):
            at = offsets[who] + position
            activity[at], minutes[at] = begun, lasting
        location = self._places.draw(activity, rng).astype(np.int16)
        timed = None if self._durations is None else minutes
        return Days(offsets, activity, location, timed, self.activities, self.locations)
