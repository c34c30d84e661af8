"""`Influenza`: the simulator as its users see it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from .._checks import number, whole_number
from .._parameters import resolve
from . import inputs
from .population import AGE_GROUPS, Census, Population, build_population
from .rates import RATES, hazards

TAIWAN_AGES = (1.72, 2.36, 0.99, 0.97, 3.86, 10.28, 1.94)  # millions
TAIWAN_HOUSEHOLDS = (22.0, 24.7, 21.2, 17.4, 7.4, 4.4, 3.0)  # per cent, of 1 to 7 people
MAX_PEOPLE = 400_000_000
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Influenza:
    """An agent-based SEIR epidemic with vaccination by age group (Jian et al. 2017).

    Call it with `(params, seed)`. `params` may hold `"doses"`, seven counts of people as a
    sequence or a mapping by group name, and any rate in `.defaults`. It returns `"cases"`,
    `"cases_by_age"` and `"weekly_incidence"`. Runs under one seed share their randomness.

    Args:
        people: The size of the nation. The epidemic is of the same shape at any size.
        age_shares: Weights of the seven `groups`, as a sequence or a mapping.
        household_shares: Weights of households of 1, 2, 3... people.
        community_size: People in a community, on average.
        commuting: The share of workers who work in another community nearby.
        out_of_school: The share of school-age children who stay at home.
        population_seed: Picks the population, which then stays the same for every run.
        days: The length of a run.
        **defaults: New defaults for the doses or any rate, such as `vaccine_day=60`.
    """

    groups = AGE_GROUPS

    def __init__(
        self,
        people: int = 22_120_000,
        *,
        age_shares: Sequence[float] | Mapping[str, float] = TAIWAN_AGES,
        household_shares: Sequence[float] = TAIWAN_HOUSEHOLDS,
        community_size: int = 2000,
        commuting: float = 0.5,
        out_of_school: float = 0.078,
        population_seed: int = 0,
        days: int = 365,
        **defaults: Any,
    ) -> None:
        people = whole_number("people", people, 100, MAX_PEOPLE)
        ages = inputs.shares("age_shares", inputs.by_age("age_shares", age_shares))
        self._census = Census(
            group_sizes=tuple(
                np.diff(np.rint(np.cumsum([0, *ages]) * people).astype(int)).tolist()
            ),
            household_shares=inputs.shares("household_shares", household_shares),
            community_size=whole_number("community_size", community_size, 100, MAX_PEOPLE),
            commuting=number("commuting", commuting, 0, 1),
            out_of_school=number("out_of_school", out_of_school, 0, 1),
            seed=whole_number("population_seed", population_seed, 0, 2**64),
        )
        self.days = whole_number("days", days, 1, 3650)
        standard = {"doses": (0,) * len(AGE_GROUPS)} | {k: r.default for k, r in RATES.items()}
        self.defaults = self._checked(resolve(defaults, standard))

    @property
    def people(self) -> int:
        return self._census.people

    @property
    def group_sizes(self) -> dict[str, int]:
        """People in each age group, youngest first: the caps of an allocation."""
        return dict(zip(AGE_GROUPS, self._census.group_sizes, strict=True))

    @property
    def population(self) -> Population:
        """The agents and their groups, built on first use in each process."""
        return build_population(self._census)

    @property
    def parameters(self) -> dict[str, Any]:
        """Ranges of the rates that an epidemic curve informs. Any other rate may be added."""
        return {
            "p_trans": (0.07, 0.16),
            "latent_days": (1.0, 3.0),
            "infectious_days": (3.0, 6.0),
            "imported_share": {"low": 0.0005, "high": 0.01, "log": True},
        }

    def fingerprint(self) -> dict[str, Any]:
        settings = {**asdict(self._census), "days": self.days, **self.defaults}
        return {k: list(v) if isinstance(v, tuple) else v for k, v in settings.items()}

    def __repr__(self) -> str:
        return f"Influenza(people={self.people:_})"

    def __call__(self, params: Mapping[str, Any], seed: int = 0) -> dict[str, Any]:
        day = self.infection_days(params, seed)
        cases = np.flatnonzero(day >= 0)
        by_age = np.bincount(self.population.age[cases], minlength=len(AGE_GROUPS))
        weekly = np.bincount(day[cases] // 7, minlength=math.ceil(self.days / 7))
        return {
            "cases": len(cases),
            "cases_by_age": pd.Series(by_age, pd.Index(AGE_GROUPS, name="group")),
            "weekly_incidence": pd.Series(weekly, pd.RangeIndex(len(weekly), name="week")),
        }

    def infection_days(self, params: Mapping[str, Any], seed: int = 0) -> np.ndarray:
        """One run in full: the day on which each person is infected, or -1."""
        from . import kernel

        values = self._checked(resolve(params, self.defaults))
        rng = np.random.default_rng(whole_number("seed", seed, 0, 2**64))
        sizes = np.array(self._census.group_sizes)
        hazard = hazards(values, self.people / self._census.communities)
        scenario = kernel.Scenario(
            key=rng.integers(2**64, dtype=np.uint64),
            days=self.days,
            hazard=hazard,
            ceiling=hazard.max(axis=(-2, -1)),
            latent_days=values["latent_days"],
            infectious_days=values["infectious_days"],
            travel=values["travel"],
            vaccine_day=round(values["vaccine_day"]),
            group_sizes=sizes,
            doses=np.array(values["doses"]),
            queue_offset=(rng.random(len(sizes)) * sizes).astype(np.int64),
        )
        return kernel.infection_days(self.population, scenario, self._imports(values, rng))

    def _imports(
        self, values: Mapping[str, Any], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Who is exposed abroad, on what day, and whether a vaccine would fail to stop it."""
        count = math.ceil(round(values["imported_share"] * self.people, 6))
        who, dose = rng.random((count, 2)).T
        # Evenly spread for any count, from day 0; a larger count keeps these and adds others.
        day = np.arange(count) * _GOLDEN_RATIO % 1 * values["import_days"]
        return (who * self.people).astype(np.int64), day.astype(np.int64), dose >= values["ve_s"]

    def _checked(self, values: Mapping[str, Any]) -> dict[str, Any]:
        rates = {k: number(k, values[k], rate.low, rate.high) for k, rate in RATES.items()}
        return {"doses": inputs.dose_counts(values["doses"], self._census.group_sizes), **rates}
