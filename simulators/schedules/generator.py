"""What all generators share: `fit(diaries)`, then `generate(people)`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from numbers import Real
from typing import Self

import numpy as np
import pandas as pd

from .._checks import whole_number
from .children import Children
from .codes import plain_people
from .days import Days, concatenate
from .diaries import Diaries, check_diaries

Seed = int | np.random.Generator | None
BLOCK = 50_000  # people handled together: enough to hide Python's overhead, and no more


def random_numbers(seed: Seed) -> np.random.Generator:
    return np.random.default_rng(whole_number("seed", seed, 0) if isinstance(seed, Real) else seed)


class Generator(ABC):
    """What every generator has: `fit(diaries)`, then `generate(people)`.

    Settings go to the constructor, and fitting again forgets the last fit. Once it is fitted,
    `activities` and `locations` hold the names that its days use. Minors younger than every
    diarist get the assumed days of `children` instead, which may add names.
    """

    activities: tuple[str, ...] = ()
    locations: tuple[str, ...] = ()
    children: Children

    def fit(self, diaries: Diaries, seed: Seed = 0) -> Self:
        """Learn from the diaries, and return this generator."""
        check_diaries(diaries)
        self.activities = ()
        self.locations = diaries.days.locations
        self._fit(diaries, random_numbers(seed))
        self.activities = diaries.days.activities
        ages = diaries.people.filter(["age"]).select_dtypes("number").dropna().to_numpy(float)
        youngest = ages.min() if ages.size else 0
        self.children = Children.younger_than(youngest, self.activities, self.locations)
        return self

    def generate(self, people: pd.DataFrame | int, seed: Seed = None) -> Days:
        """A day for each row of `people`, or for that many people of whom nothing is known."""
        rng = random_numbers(seed)
        return concatenate([self._everyones(block, rng) for block in self._blocks(people)])

    def _everyones(self, people: pd.DataFrame, rng: np.random.Generator) -> Days:
        young = self.children.among(people)
        if not young.any():
            return self._generate(people, rng)
        assumed = self.children.generate(people[young], rng.spawn(1)[0])
        days = concatenate([self._generate(people[~young], rng), assumed])
        return days.take(np.where(young, (~young).sum() + young.cumsum(), (~young).cumsum()) - 1)

    def _blocks(self, people: pd.DataFrame | int) -> Iterator[pd.DataFrame]:
        self._require_fit()
        if not isinstance(people, pd.DataFrame | Real):
            raise TypeError(
                f"people is a {type(people).__name__}; give a DataFrame or a number of people. "
                "`write_schedules` takes a file."
            )
        if not isinstance(people, pd.DataFrame):
            people = pd.DataFrame(index=range(whole_number("people", people, 0)))
        people = plain_people(people)
        for start in range(0, max(len(people), 1), BLOCK):
            yield people.iloc[start : start + BLOCK]

    def _require_fit(self) -> None:
        if not self.activities:
            raise ValueError(f"This {type(self).__name__} is not fitted. Call fit(diaries) first.")

    def require_same_activities(self, diaries: Diaries) -> None:
        """Refuse to be scored on diaries whose activities are numbered differently."""
        self._require_fit()
        check_diaries(diaries)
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
