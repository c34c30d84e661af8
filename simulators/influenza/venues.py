"""Where everyone is at each minute of the week, from generated schedules."""

import hashlib
import warnings
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import cloudpickle
import numpy as np
import pandas as pd

from .._digest import digest
from ..schedules.codes import WEEK, spelling
from ..schedules.days import Days
from ..schedules.terms import position, required
from .families import OLDEST, families
from .population import (
    CHILD_GROUPS,
    Census,
    Kind,
    Population,
    build_population,
    day_groups,
    daytime_kinds,
)
from .residents import Residents

if TYPE_CHECKING:
    from ..schedules import Generator

MOST_PEOPLE = 25_000_000  # whose weeks take about 6 GB
BLOCK = 20_000  # people whose weeks are generated together
SAMPLE = 10_000  # people whose days stand for a generator in a fingerprint
# Locations at which nobody is met, and those that a neighbourhood has its own of.
PRIVATE = {
    "car", "car_driver", "car_passenger", "taxi", "walk", "walking", "bicycle", "bike", "boat",
    "airplane", "other_transport", "unspecified_transport", "unspecified_place", "unknown",
}  # fmt: skip
LOCAL = {"grocery_store", "outdoors", "place_of_worship"}


class Place(IntEnum):
    """Public venues are numbered from `PUBLIC`, one for each other location of the schedules."""

    HOME = 0
    VISIT = 1  # in the next household's home
    WORK = 2
    CLASS = 3
    CAMPUS = 4  # an adult at a school, which is a public venue that closes with the schools
    ALONE = 5
    PUBLIC = 6


class Week(NamedTuple):
    """Person i's stays on weekday d begin at row `first[7 * i + d]` of `stays`."""

    first: np.ndarray
    stays: np.ndarray  # the minute at which it ends, counted from 04:00, and its place
    kind: np.ndarray  # by place: the kind of group that meets there, if it is public, or else -1
    # Workgroups, as in `Population`, whose own day groups are then only those of children.
    job: np.ndarray
    job_start: np.ndarray
    job_members: np.ndarray


@dataclass(frozen=True)
class Source:
    """A fitted generator as a key of the cache."""

    key: str
    generator: "Generator" = field(compare=False)

    @classmethod
    def of(cls, schedules: Any) -> Self:
        from ..schedules import Diaries, Generator, Schedules, read_diaries

        if isinstance(schedules, str | PathLike):
            schedules = read_diaries(schedules)
        if schedules is True or isinstance(schedules, Diaries):
            schedules = Schedules(None if schedules is True else schedules)
        if isinstance(schedules, Schedules):
            schedules = schedules.generator()
        if not isinstance(schedules, Generator):
            raise TypeError(
                f"schedules is a {type(schedules).__name__}; give True for the bundled ones, "
                "diaries or their path, or a fitted generator."
            )
        _stays(schedules.generate(1, 0))  # refuses now what has no fit, no times or no home
        return cls(hashlib.sha256(cloudpickle.dumps(schedules)).hexdigest(), schedules)

    @property
    def features(self) -> list[str]:
        known = getattr(self.generator, "features", None)
        return [feature.name for feature in known.features] if known else []

    def fingerprint(self) -> str:
        """By what it generates: the bytes of a pickle differ between installations."""
        people = pd.DataFrame({"age": np.arange(SAMPLE) % (OLDEST + 1)})
        with warnings.catch_warnings(action="ignore"):  # these ages are not the user's
            return digest(self.generator.generate(people, 0).to_frame())


@lru_cache(maxsize=1)
def build_week(
    census: Census, residents: Residents | None, source: Source
) -> tuple[Population, Week]:
    """The population with classes for its children, and its week. Read-only, built once."""
    from ..schedules.week import generate_week

    residents = residents or families(census)
    population = build_population(census, residents)
    rng = np.random.default_rng([census.seed, 1])
    counts, stays, works = [], [], []
    for start in range(0, census.people, BLOCK):
        block = slice(start, start + BLOCK)
        days = generate_week(source.generator, residents.table.iloc[block], rng)
        day, end, place = _stays(days)
        person = day // len(WEEK)
        place[(place == Place.CLASS) & (population.age[block][person] >= CHILD_GROUPS)] = (
            Place.CAMPUS
        )
        counts.append(np.bincount(day).astype(np.int16))
        stays.append(np.column_stack([end, place]))
        works.append(np.bincount(person, place == Place.WORK) > 0)

    # Absence is in the schedules, so every child has a class.
    classes = daytime_kinds(population.age, 0, rng)
    classes[population.age >= CHILD_GROUPS] = -1
    jobs = np.where(np.concatenate(works), Kind.WORKGROUP, -1)
    community = population.community
    group, kind, starts, members = day_groups(census, classes, community, rng)
    job, _, job_start, job_members = day_groups(census, jobs, community, rng)
    population = population._replace(
        day_group=group, day_group_kind=kind, day_group_start=starts, day_members=members
    )
    first = np.concatenate([[0], np.cumsum(np.concatenate(counts), dtype=np.int64)])
    names = source.generator.children.days.locations  # the generator's own, and any more
    week = Week(first, np.concatenate(stays), _kinds(names), job, job_start, job_members)
    for array in (*population, *week):
        array.setflags(write=False)
    return population, week


def _stays(days: Days) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each run of episodes in one place: its day, its end and its place."""
    place = _places(days)
    last = np.flatnonzero(days.is_last | (place != np.roll(place, -1)))
    return days.person[last], (days.elapsed + days.durations)[last], place[last]


def _places(days: Days) -> np.ndarray:
    names = days.locations
    places = np.arange(len(names), dtype=np.int16) + np.int16(Place.PUBLIC)
    places[[spelling(name) in PRIVATE for name in names]] = Place.ALONE
    special = {"other_home": Place.VISIT, "workplace": Place.WORK, "school": Place.CLASS}
    for term, place in special.items():
        if (found := position(term, names)) is not None:
            places[found] = place
    places[required("home", names, "An epidemic on schedules")] = Place.HOME
    return places[days.location]


def _kinds(names: tuple[str, ...]) -> np.ndarray:
    public = [Kind.NEIGHBOURHOOD if spelling(name) in LOCAL else Kind.COMMUNITY for name in names]
    kinds = np.array([-1] * Place.PUBLIC + public, np.int8)
    kinds[Place.CAMPUS] = Kind.COMMUNITY
    return kinds
