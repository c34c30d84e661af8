"""What all generators share: `fit(diaries)`, then `generate(people)`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import Self

import numpy as np
import pandas as pd

from .codes import plain_people
from .days import Days, concatenate
from .diaries import Diaries

Seed = int | np.random.Generator | None
BLOCK = 50_000  # people handled together: enough to hide Python's overhead, and no more


class Generator(ABC):
    """Settings go to the constructor and diaries to `fit`; fitting again forgets the last fit."""

    activities: tuple[str, ...] = ()
    locations: tuple[str, ...] = ()

    def fit(self, diaries: Diaries, seed: Seed = 0) -> Self:
        self.activities = ()
        self.locations = diaries.days.locations
        self._fit(diaries, np.random.default_rng(seed))
        self.activities = diaries.days.activities
        return self

    def generate(self, people: pd.DataFrame | int, seed: Seed = None) -> Days:
        """A day for each row of `people`, or for that many people of whom nothing is known."""
        rng = np.random.default_rng(seed)
        return concatenate([self._generate(block, rng) for block in self._blocks(people)])

    def _blocks(self, people: pd.DataFrame | int) -> Iterator[pd.DataFrame]:
        self._require_fit()
        if not isinstance(people, pd.DataFrame):
            people = pd.DataFrame(index=range(check_count("people", people, least=0)))
        people = plain_people(people)
        for start in range(0, max(len(people), 1), BLOCK):
            yield people.iloc[start : start + BLOCK]

    def _require_fit(self) -> None:
        if not self.activities:
            raise ValueError(f"This {type(self).__name__} is not fitted. Call fit(diaries) first.")

    def require_same_activities(self, diaries: Diaries) -> None:
        """Refuse to be scored on diaries whose activities are numbered differently."""
        self._require_fit()
        if diaries.days.activities != self.activities:
            raise ValueError(
                f"The generator was fitted to the activities {self.activities}, but these diaries "
                f"have {diaries.days.activities}. Read them as one table, then split it."
            )

    @abstractmethod
    def _fit(self, diaries: Diaries, rng: np.random.Generator) -> None: ...

    @abstractmethod
    def _generate(self, people: pd.DataFrame, rng: np.random.Generator) -> Days: ...


def location_table(diaries: Diaries) -> np.ndarray:
    """Weighted episodes by activity and location; one never located has the overall shares."""
    days = diaries.days
    known = days.location >= 0
    table = np.zeros((len(days.activities), len(days.locations)))
    np.add.at(table, (days.activity[known], days.location[known]), diaries.episode_weights[known])
    overall = table.sum(axis=0) if known.any() else np.ones(len(days.locations))
    table[table.sum(axis=1) == 0] = overall
    return table


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}; expected one of {', '.join(map(repr, choices))}.")


def check_count(name: str, value: object, least: int = 1) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} is {value!r}; expected a whole number of at least {least}.")
    return int(value)
