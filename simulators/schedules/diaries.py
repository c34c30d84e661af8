"""Observed days, with who kept each diary and how many people it stands for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._checks import unknown
from .codes import plain_people, spelling, without_missing_codes
from .days import DAY, Days


@dataclass(frozen=True, eq=False, repr=False)
class Diaries:
    """Observed days and who kept them, from `read_atus`, `read_diaries` or `diaries_from_table`.

    Attributes:
        people: A row for each diary, indexed by id, and a column for each feature.
        days: Their episodes, in the same order.
        weights: How many people each diary stands for, on any scale.
    """

    people: pd.DataFrame
    days: Days
    weights: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "people", without_missing_codes(plain_people(self.people)))
        object.__setattr__(self, "weights", np.asarray(self.weights, dtype=float))
        if not len(self.days):
            raise ValueError("There are no diaries. Check the table, or the selection from it.")
        if not len(self.people) == len(self.days) == len(self.weights):
            raise ValueError(
                f"Got {len(self.people)} people, {len(self.days)} days and {len(self.weights)} "
                "weights. Give one of each for every diary."
            )
        for row in np.flatnonzero(~(np.isfinite(self.weights) & (self.weights > 0)))[:1]:
            raise ValueError(
                f"Diary {self.people.index[row]} has the weight {self.weights[row]}. "
                "Give it a positive weight or remove it."
            )
        total = np.bincount(self.days.person, self.days.durations, len(self.days))
        for row in np.flatnonzero(total != DAY)[:1]:
            raise ValueError(
                f"Diary {self.people.index[row]} lasts {total[row]:.0f} minutes, not {DAY}. "
                "Fill its gaps with an activity such as 'unknown', or remove it."
            )

    def __len__(self) -> int:
        return len(self.days)

    def __repr__(self) -> str:
        return f"<Diaries: {len(self):,}, with {', '.join(self.people.columns) or 'no features'}>"

    def __getitem__(self, rows: ArrayLike | slice) -> "Diaries":
        """The diaries picked by a mask or by position: `diaries[diaries.people.age > 65]`."""
        picked = np.arange(len(self))[rows if isinstance(rows, slice) else np.atleast_1d(rows)]
        return Diaries(self.people.iloc[picked], self.days.take(picked), self.weights[picked])

    def select(self, features: str | Sequence[str]) -> "Diaries":
        """The same diaries with only these features."""
        names = [spelling(name) for name in ([features] if isinstance(features, str) else features)]
        for name in names:
            if name not in self.people:
                raise ValueError(unknown("feature", name, self.people, listed=20))
        return replace(self, people=self.people[names])

    def join(self, features: pd.DataFrame) -> "Diaries":
        """Add or replace features from a table indexed by diary id."""
        if not self.people.index.isin(features.index).any():
            raise ValueError(
                f"The table's index holds no diary id, such as {self.people.index[0]!r}. "
                "Call `set_index` with its column of ids."
            )
        for person in features.index[features.index.duplicated()][:1]:
            raise ValueError(f"The table lists the diary {person} twice. Keep one of the rows.")
        added = plain_people(features).reindex(self.people.index)
        return replace(self, people=self.people.assign(**added))

    def split(self, held_out: float = 0.2, seed: int = 0) -> tuple["Diaries", "Diaries"]:
        """Random diaries to fit on, and the rest to test on."""
        if not 0 < held_out < 1:
            raise ValueError(f"held_out is {held_out}; expected a share between 0 and 1.")
        test = np.random.default_rng(seed).permutation(len(self)) < held_out * len(self)
        return self[~test], self[test]

    def at_most(self, count: int, rng: np.random.Generator) -> "Diaries":
        """All the diaries, or a random `count` of them where there are more."""
        return self if len(self) <= count else self[rng.permutation(len(self)) < count]

    def mean_minutes(self) -> pd.Series:
        """Weighted mean minutes a day, by activity."""
        means = np.average(self.days.totals(), axis=0, weights=self.weights)
        return pd.Series(means, pd.Index(self.days.activities, name="activity"), name="minutes")

    @property
    def episode_weights(self) -> np.ndarray:
        """Each episode's weight, scaled so that the average diary has weight one."""
        return np.repeat(self.weights / self.weights.mean(), self.days.lengths)


def check_diaries(diaries: object) -> None:
    if not isinstance(diaries, Diaries):
        raise TypeError(
            f"diaries is a {type(diaries).__name__}; give what `read_diaries(path)` or "
            "`diaries_from_table(table)` returns."
        )
