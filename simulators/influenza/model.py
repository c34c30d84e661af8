"""`Influenza`: the simulator as its users see it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from .._checks import number, whole_number
from .._parameters import resolve
from . import inputs, venues
from .families import families, years_of_age
from .measures import MEASURES, Calendar
from .population import AGE_GROUPS, Census, Population, age_groups, build_population
from .rates import PERIODS_A_DAY, RATES, SCHEDULED_LEVEL, contact_chances, hazards
from .residents import Residents

TAIWAN_AGES = (1.72, 2.36, 0.99, 0.97, 3.86, 10.28, 1.94)  # millions
TAIWAN_HOUSEHOLDS = (22.0, 24.7, 21.2, 17.4, 7.4, 4.4, 3.0)  # per cent, of 1 to 7 people
MAX_PEOPLE = 400_000_000
_NO_DOSES = (0,) * len(AGE_GROUPS)
_NO_MEASURES = {"later_doses": _NO_DOSES} | {name: rate.default for name, rate in MEASURES.items()}
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Influenza:
    """An agent-based SEIR epidemic with vaccination by age group (Jian et al. 2017).

    Call it with `(params, seed)`. `params` may hold `"doses"`, seven counts of people as a
    sequence or a mapping by group name, and any rate or measure in `.defaults`. It returns
    `"cases"`, `"cases_by_age"` and `"weekly_incidence"`, and what the measures took:
    `"school_days_lost"`, `"distanced_days"` and `"courses"`. Runs under one seed share their
    randomness.

    Args:
        people: The size of the nation. The epidemic is of the same shape at any size. Or a table,
            or its path, with each person's `age` and `household`, and optionally `zone`.
        age_shares: Weights of the seven `groups`, as a sequence or a mapping.
        household_shares: Weights of households of 1, 2, 3... people.
        community_size: People in a community, on average.
        commuting: The share of workers who work in another community nearby.
        out_of_school: The share of school-age children who stay at home.
        population_seed: Picks the population, which then stays the same for every run.
        days: The length of a run.
        weekends: Whether schools and workplaces shut on Saturday and Sunday.
        first_day: The day of the week of day 0.
        school_holidays: Pairs of a first and a last day.
        schedules: Makes people meet where their daily schedules put them, weekends included.
            True for the bundled ones; or diaries, their path, or a fitted generator.
        **defaults: New defaults for the doses or any rate, such as `vaccine_day=60`.
    """

    groups = AGE_GROUPS

    def __init__(
        self,
        people: int | pd.DataFrame | str | PathLike[str] = 22_120_000,
        *,
        age_shares: Sequence[float] | Mapping[str, float] = TAIWAN_AGES,
        household_shares: Sequence[float] = TAIWAN_HOUSEHOLDS,
        community_size: int = 2000,
        commuting: float = 0.5,
        out_of_school: float = 0.078,
        population_seed: int = 0,
        days: int = 365,
        weekends: bool = False,
        first_day: str = "monday",
        school_holidays: Sequence[tuple[int, int]] = (),
        schedules: Any = None,
        **defaults: Any,
    ) -> None:
        seed = whole_number("population_seed", population_seed, 0, 2**64)
        scheduled = schedules is not None and schedules is not False
        self._source = venues.Source.of(schedules) if scheduled else None
        self._residents = None
        ages = inputs.shares("age_shares", inputs.by_age("age_shares", age_shares))
        most = venues.MOST_PEOPLE if scheduled else MAX_PEOPLE
        if isinstance(people, pd.DataFrame | str | PathLike):
            if age_shares is not TAIWAN_AGES or household_shares is not TAIWAN_HOUSEHOLDS:
                raise ValueError(
                    "A table of people has its own ages and households. Leave out age_shares and "
                    "household_shares."
                )
            features = self._source.features if self._source else []
            self._residents = Residents.read(people, features, seed)
            whole_number("The number of people in the table", len(self._residents.table), 100, most)
            sizes = np.bincount(age_groups(self._residents), minlength=len(AGE_GROUPS))
        else:
            people = whole_number("people", people, 100, most)
            sizes = np.diff(np.rint(np.cumsum([0, *ages]) * people).astype(int))
        self._census = Census(
            group_sizes=tuple(sizes.tolist()),
            household_shares=inputs.shares("household_shares", household_shares),
            community_size=whole_number("community_size", community_size, 100, MAX_PEOPLE),
            commuting=number("commuting", commuting, 0, 1),
            out_of_school=number("out_of_school", out_of_school, 0, 1),
            seed=seed,
        )
        self._calendar = Calendar.checked(days, scheduled or weekends, first_day, school_holidays)
        standard = {"doses": _NO_DOSES} | {k: r.default for k, r in RATES.items()} | _NO_MEASURES
        if scheduled:
            standard["contact_level"] = SCHEDULED_LEVEL
        self.defaults = self._checked(resolve(defaults, standard))

    @property
    def days(self) -> int:
        return self._calendar.days

    @property
    def people(self) -> int:
        return self._census.people

    @property
    def group_sizes(self) -> dict[str, int]:
        """People in each age group, youngest first: the caps of an allocation."""
        return dict(zip(AGE_GROUPS, self._census.group_sizes, strict=True))

    @property
    def population(self) -> Population:
        """The agents and their groups, built on first use in each process.

        With a table, people are numbered by its rows, and the `*_start` arrays give only sizes.
        """
        agents, listed = self._agents()[0], self._residents
        if listed is None:
            return agents
        by_person = ("age", "rank", "household", "day_group")
        return agents._replace(
            **{name: listed.by_row(getattr(agents, name)) for name in by_person},
            day_members=listed.table.index.to_numpy()[agents.day_members],
        )

    @property
    def parameters(self) -> dict[str, Any]:
        """Ranges of the rates that an epidemic curve informs. Any other rate may be added."""
        return {
            "p_trans": (0.07, 0.16),
            "latent_days": (1.0, 3.0),
            "infectious_days": (3.0, 6.0),
            "imported_share": {"low": 0.0005, "high": 0.01, "log": True},
        }

    @property
    def policies(self) -> dict[str, Any]:
        """Ranges for timing a school closure and distancing. Any other measure may be added."""
        return {
            "closure_day": (0.0, min(120.0, self.days)),
            "closure_days": (0.0, min(90.0, self.days)),
            "distancing_day": (0.0, min(120.0, self.days)),
            "distancing": (0.0, 0.6),
        }

    def fingerprint(self) -> dict[str, Any]:
        """Leaves out the optional parts that are not in use."""
        unused = _NO_MEASURES | asdict(Calendar(days=0)) | {"table": None, "schedules": None}
        settings = asdict(self._census) | asdict(self._calendar) | self.defaults
        settings["table"] = self._residents and self._residents.digest
        settings["schedules"] = self._source and self._source.fingerprint()
        return {
            name: np.array(value).tolist() if isinstance(value, tuple) else value
            for name, value in settings.items()
            if name not in unused or value != unused[name]
        }

    def __repr__(self) -> str:
        return f"Influenza(people={self.people:_})"

    def __call__(self, params: Mapping[str, Any], seed: int = 0) -> dict[str, Any]:
        values, calendar = self._checked(resolve(params, self.defaults)), self._calendar
        _, incidence, courses = self._run(values, seed)
        by_age = incidence.sum(axis=0)
        weekly = np.add.reduceat(incidence.sum(axis=1), range(0, self.days, 7))
        in_term = ~calendar.holiday() & ~calendar.day_off()
        return {
            "cases": int(by_age.sum()),
            "cases_by_age": pd.Series(by_age, pd.Index(AGE_GROUPS, name="group")),
            "weekly_incidence": pd.Series(weekly, pd.RangeIndex(len(weekly), name="week")),
            "school_days_lost": int((calendar.closure(values) & in_term).sum()),
            "distanced_days": float(calendar.distancing(values).sum()),
            "courses": courses,
        }

    def infection_days(self, params: Mapping[str, Any], seed: int = 0) -> np.ndarray:
        """One run in full: the day on which each person is infected, or -1."""
        day, *_ = self._run(self._checked(resolve(params, self.defaults)), seed)
        return self._residents.by_row(day) if self._residents else day

    def mixing(self, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Mean contacts a day in an ordinary week, from each row's age to each column's.

        Rows are indexed by setting (home, other, school, work) and five-year band.
        """
        from . import mixing

        values = self._checked(resolve(params or {}, self.defaults))
        agents, week = self._agents()
        contact = contact_chances(values, self.people / self._census.communities, week is not None)
        if week is None:
            gatherings = mixing.in_groups(agents, 5 / 7 if self._calendar.weekends else 1)
        else:
            gatherings, contact = mixing.at_venues(agents, week), contact * PERIODS_A_DAY
        listed = self._residents or (families(self._census) if week else None)
        ages = listed.table["age"].to_numpy() if listed else years_of_age(self._census)
        return mixing.contact_matrices(gatherings, ages, contact)

    def _agents(self) -> tuple[Population, venues.Week | None]:
        """In order of address."""
        if self._source:
            return venues.build_week(self._census, self._residents, self._source)
        return build_population(self._census, self._residents), None

    def _run(self, values: Mapping[str, Any], seed: int) -> tuple[np.ndarray, np.ndarray, int]:
        """Days of infection by address, cases by day and age, and courses of antivirals used."""
        from . import kernel

        rng = np.random.default_rng(whole_number("seed", seed, 0, 2**64))
        sizes, calendar = np.array(self._census.group_sizes), self._calendar
        scheduled, stock = self._source is not None, round(values["antiviral_courses"])
        hazard = hazards(values, self.people / self._census.communities, scheduled)
        treatment = kernel.Treatment(
            share=values["antiviral_share"],
            first_day=round(values["antiviral_day"]),
            delay=round(values["antiviral_delay"]),
            effect=values["antiviral_effect"],
            stock=np.array([stock]),
        )
        scenario = kernel.Scenario(
            key=rng.integers(2**64, dtype=np.uint64),
            days=self.days,
            hazard=hazard,
            ceiling=hazard.max(axis=(-2, -1)),
            latent_days=values["latent_days"],
            infectious_days=values["infectious_days"],
            travel=values["travel"],
            weekday=calendar.weekday(),
            schools_shut=calendar.holiday() | calendar.closure(values),
            meeting=calendar.meeting(values, scheduled),
            treatment=treatment,
            group_sizes=sizes,
            doses=calendar.doses_given(values),
            queue_offset=(rng.random(len(sizes)) * sizes).astype(np.int64),
        )
        day, incidence = kernel.infection_days(
            *self._agents(), scenario, self._imports(values, rng)
        )
        return day, incidence, stock - int(treatment.stock[0])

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
        sizes = self._census.group_sizes
        doses = {k: inputs.dose_counts(k, values[k], sizes) for k in ("doses", "later_doses")}
        limits = RATES | MEASURES
        return doses | {k: number(k, values[k], rate.low, rate.high) for k, rate in limits.items()}
