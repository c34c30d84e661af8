"""Daily schedules as a simulator, to be calibrated to published time use and given policies."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from .._checks import check_choice, whole_number
from .._digest import digest
from .._parameters import resolve
from ..tables import read_table
from .codes import SURVEY_COLUMNS, WEEK, WEEKEND, plain_people
from .days import CLOCK, Days
from .diaries import Diaries, check_diaries
from .diary_table import read_diaries
from .generator import BLOCK, random_numbers
from .levels import read_levels
from .policy import Policy
from .shifts import Shifts
from .stratified import StratifiedForest
from .synthetic import bundled
from .terms import position

MOST_PEOPLE = 50_000_000
RANGES = {"frequency": (0.1, 10.0), "duration": (0.4, 2.5)}
DAYS = {
    "any": np.arange(7),
    "weekday": np.flatnonzero(~WEEKEND),
    "weekend": np.flatnonzero(WEEKEND),
}
PERIOD = 30  # minutes, of the output `travelling`


class Schedules:
    """Gives people the whole days of diarists like them, and returns their time use.

    Each activity has two `parameters`, such as `work_frequency` and `work_duration`: factors on
    the odds of days that have it and on the length of its episodes. At 1 they leave the time use
    of the diaries. `policies` has the levers: see `Policy`.

    The outputs by activity are mean `minutes` and `episodes` a day, and `participation`, the
    share of people with at least one episode. `travelling` is the share of people on the move in
    each half hour. `kept_home` and `shifted` are the mean minutes that a policy moves.

    Args:
        diaries: By default synthetic ones, with the time use of the 2014 American survey.
        people: A table with a row for each person, or a number of people like the diarists.
        day: "any" (the whole week), "weekday" or "weekend".
    """

    def __init__(
        self,
        diaries: Diaries | None = None,
        *,
        people: int | pd.DataFrame = 50_000,
        day: str = "any",
    ) -> None:
        check_choice("day", day, DAYS)
        given = plain_people(people) if isinstance(people, pd.DataFrame) else None
        self.people = whole_number(
            "people", people if given is None else len(given), 1, MOST_PEOPLE
        )
        self.day = day
        if diaries is None:
            diaries, self._fitted = bundled()
        else:
            check_diaries(diaries)
            self._fitted = StratifiedForest().fit(diaries)
        if given is None:
            self._table, weights = _diarists(diaries, day)
        else:
            self._table, weights = _with_days(given.filter(diaries.people.columns), day), None
        # Row i of the table stands for the people numbered below `_ends[i]`, from the last end on.
        running = np.cumsum(np.ones(len(self._table)) if weights is None else weights)
        self._ends = np.rint(running / running[-1] * self.people)
        self._digests = {
            "diaries": digest(diaries.people.assign(_=diaries.weights), diaries.days.to_frame()),
            "population": digest(self._table),
        }
        # Children may bring names that the diaries lack, and every block must have the same.
        young = self._fitted.children
        named = young.days if young.among(self._table).any() else diaries.days
        self._names: dict[str, Any] = {"activities": named.activities, "locations": named.locations}
        self.activities = list(diaries.days.activities)
        self.parameters = {
            f"{activity}_{kind}": {"low": low, "high": high, "log": True, "start": 1.0}
            for activity in self.activities
            for kind, (low, high) in RANGES.items()
        }
        self.policies = {
            "remote_work": (0.0, 0.5),
            "staggered": (0.0, 1.0),
            "work_shift": (-180.0, 180.0),
            "school_shift": (-180.0, 180.0),
        }
        self.defaults = dict.fromkeys(self.parameters, 1.0) | asdict(Policy())

    @classmethod
    def from_file(
        cls,
        diaries: str | PathLike[str] | None = None,
        *,
        people: int | str | PathLike[str] = 50_000,
        day: str = "any",
    ) -> Self:
        """The same from the paths of the diaries and of a table of people, as in a study file."""
        known = None if diaries is None else read_diaries(diaries)
        if isinstance(people, str | PathLike):
            features = (known or bundled()[0]).people.columns
            table = read_table(people, [], optional=[*features, *SURVEY_COLUMNS])
            if table.columns.empty:
                raise ValueError(
                    f"{people} has none of the diaries' features, {list(features)}. Name its "
                    "columns so, or give a number of people."
                )
            people = table
        return cls(known, people=people, day=day)

    def generator(self, params: Mapping[str, float] | None = None) -> StratifiedForest:
        """The fitted generator at these parameters and levers, to give a population its days."""
        values = resolve(params or {}, self.defaults)
        shifts = Shifts(*({a: values[f"{a}_{kind}"] for a in self.activities} for kind in RANGES))
        return self._fitted.adjusted(shifts, Policy(**{k: values[k] for k in asdict(Policy())}))

    def __call__(self, params: Mapping[str, float], seed: int = 0) -> dict[str, Any]:
        generator, rng = self.generator(params), random_numbers(seed)
        policy, generator.policy = generator.policy, Policy()
        sums: dict[str, Any] = {}
        for people in self._blocks():
            usual = replace(generator.generate(people, rng), **self._names)
            for name, value in _sums(usual, policy.apply(usual, rng.spawn(1)[0])).items():
                sums[name] = sums.get(name, 0) + value
        return {name: total / self.people for name, total in sums.items()}

    def fingerprint(self) -> dict[str, Any]:
        """The settings that change the outputs; a stored study resumes only with the same."""
        return {"people": self.people, "day": self.day, **self._digests}

    def _blocks(self) -> Iterator[pd.DataFrame]:
        for start in range(0, self.people, BLOCK):
            who = np.arange(start, min(start + BLOCK, self.people))
            yield self._table.iloc[self._ends.searchsorted(who, "right")]


def _diarists(diaries: Diaries, day: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Those who kept a diary on this kind of day or an unknown one, and their weights."""
    people, kept = diaries.people, np.ones(len(diaries), bool)
    if "day" in people:
        known = read_levels("day", WEEK, people["day"])
        kept = np.isnan(known) | np.isin(known, DAYS[day])
    if not kept.any():
        raise ValueError(f"day is {day!r}, but no diary is of such a day. Use day='any'.")
    labels = people.select_dtypes(exclude=["number", "bool"]).columns
    return people[kept].astype(dict.fromkeys(labels, "category")), diaries.weights[kept]


def _with_days(people: pd.DataFrame, day: str) -> pd.DataFrame:
    """The table's own days stand, unless `day` asks for one kind."""
    if day == "any" and "day" in people:
        return people
    codes = np.random.default_rng(0).permutation(np.resize(DAYS[day], len(people)))
    return people.assign(day=pd.Categorical.from_codes(codes, WEEK))


def _sums(usual: Days, days: Days) -> dict[str, Any]:
    counts, index = days.counts(), pd.Index(days.activities, name="activity")
    by_activity = {"minutes": days.totals(), "episodes": counts, "participation": counts > 0}
    sums: dict[str, Any] = {
        name: pd.Series(each.sum(axis=0), index, name=name) for name, each in by_activity.items()
    }
    if (travel := position("travel", days.activities)) is not None:
        share = days.time_of_day(np.ones(len(days)))[:, travel].reshape(-1, PERIOD).mean(axis=1)
        clock = pd.Index(CLOCK[::PERIOD], name="time")
        sums["travelling"] = pd.Series(share * len(days), clock, name="travelling")
    moved = (days.location != usual.location) & (days.activity == usual.activity)
    first = days.offsets[:-1]
    return sums | {
        "kept_home": float(days.durations[moved].sum()),
        "shifted": float(np.abs(days.durations[first] - usual.durations[first]).sum()),
    }
