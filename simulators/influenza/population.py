"""A synthetic nation: who lives, learns and works with whom.

People are numbered by address, so a household, a cluster of households, a neighbourhood and a
community are each a range of numbers. Only daytime groups need lists of members.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .residents import Residents

AGE_GROUPS = ("preschool", "elementary", "middle", "high", "young_adult", "adult", "elderly")
FIRST_AGES = np.array([0, 6, 13, 16, 19, 30, 65])
CHILD_GROUPS = 4  # the first four age groups are children
HOUSEHOLDS_PER_CLUSTER = 4
NEIGHBOURHOODS_PER_COMMUNITY = 4
COMMUTING_REACH = 10  # communities, either way round a ring


class Kind(IntEnum):
    """The kinds of contact group. The first four meet by day and by night, the rest by day."""

    HOUSEHOLD = 0
    HOUSEHOLD_CLUSTER = 1
    NEIGHBOURHOOD = 2
    COMMUNITY = 3
    PLAYGROUP = 4
    DAYCARE = 5
    KINDERGARTEN = 6
    ELEMENTARY_SCHOOL = 7
    MIDDLE_SCHOOL = 8
    HIGH_SCHOOL = 9
    WORKGROUP = 10


DAY_GROUP_SIZES = {
    Kind.PLAYGROUP: 4,
    Kind.DAYCARE: 14,
    Kind.KINDERGARTEN: 14,
    Kind.ELEMENTARY_SCHOOL: 79,
    Kind.MIDDLE_SCHOOL: 128,
    Kind.HIGH_SCHOOL: 155,
    Kind.WORKGROUP: 20,
}


@dataclass(frozen=True)
class Census:
    """All that decides a population."""

    group_sizes: tuple[int, ...]
    household_shares: tuple[float, ...]
    community_size: int
    commuting: float
    out_of_school: float
    seed: int

    @property
    def people(self) -> int:
        return sum(self.group_sizes)

    @property
    def communities(self) -> int:
        return max(1, round(self.people / self.community_size))


class Population(NamedTuple):
    """Group g of a `*_start` array spans `start[g]:start[g + 1]`."""

    age: np.ndarray  # by person: an index into AGE_GROUPS
    rank: np.ndarray  # by person: a random place in the age group's queue for vaccine
    household: np.ndarray  # by person
    household_start: np.ndarray
    neighbourhood: np.ndarray  # by household
    neighbourhood_start: np.ndarray
    day_group: np.ndarray  # by person; -1 for those who stay at home
    day_group_kind: np.ndarray
    day_group_start: np.ndarray  # into `day_members`
    day_members: np.ndarray

    @property
    def community(self) -> np.ndarray:
        """By person."""
        return self.neighbourhood[self.household] // NEIGHBOURHOODS_PER_COMMUNITY


def age_groups(residents: Residents) -> np.ndarray:
    return (FIRST_AGES.searchsorted(residents.table["age"], "right") - 1).astype(np.int8)


@lru_cache(maxsize=2)
def build_population(census: Census, residents: Residents | None) -> Population:
    """The population of a census: the same in every process, built once in each, read-only."""
    rng = np.random.default_rng(census.seed)
    household_start = residents.household_start if residents else _household_starts(census, rng)
    households = len(household_start) - 1
    household = np.repeat(np.arange(households, dtype=np.int32), np.diff(household_start))
    if residents:
        age = age_groups(residents)
    else:
        age = _ages(census, np.arange(census.people) - household_start[household], rng)

    neighbourhoods = census.communities * NEIGHBOURHOODS_PER_COMMUNITY
    cluster = np.arange(households) // HOUSEHOLDS_PER_CLUSTER
    neighbourhood = (cluster * neighbourhoods // (cluster[-1] + 1)).astype(np.int32)
    first_household = np.searchsorted(neighbourhood, np.arange(neighbourhoods + 1))
    community = neighbourhood[household] // NEIGHBOURHOODS_PER_COMMUNITY

    rank = np.empty(census.people, np.int32)
    for group, size in enumerate(census.group_sizes):
        rank[age == group] = rng.permutation(size)

    kinds = daytime_kinds(age, census.out_of_school, rng)
    if residents:
        adult, employed = age >= CHILD_GROUPS, residents.employed
        kinds[adult & (employed == 0)], kinds[adult & (employed == 1)] = -1, Kind.WORKGROUP

    population = Population(
        age,
        rank,
        household,
        household_start,
        neighbourhood,
        household_start[first_household],
        *day_groups(census, kinds, community, rng),
    )
    for array in population:
        array.setflags(write=False)
    return population


def _household_starts(census: Census, rng: np.random.Generator) -> np.ndarray:
    shares = census.household_shares
    ends = np.cumsum(1 + rng.choice(len(shares), census.people, p=shares))
    return np.concatenate([[0], ends[ends < census.people], [census.people]], dtype=np.int32)


def _ages(census: Census, place_in_household: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Exact group sizes; a household's first two places go to children only if nothing else can."""
    ages = np.repeat(np.arange(len(AGE_GROUPS), dtype=np.int8), census.group_sizes)
    children = sum(census.group_sizes[:CHILD_GROUPS])
    is_child = np.zeros(census.people, bool)
    for tier in (2, 1, 0):
        places = np.flatnonzero(np.minimum(place_in_household, 2) == tier)
        homeless = children - int(is_child.sum())
        is_child[rng.choice(places, min(homeless, len(places)), replace=False)] = True
    age = np.empty_like(ages)
    age[is_child] = rng.permutation(ages[:children])
    age[~is_child] = rng.permutation(ages[children:])
    return age


def daytime_kinds(age: np.ndarray, out_of_school: float, rng: np.random.Generator) -> np.ndarray:
    """Where each person spends the day: a `Kind`, or -1 at home."""
    schools = [Kind.ELEMENTARY_SCHOOL, Kind.MIDDLE_SCHOOL, Kind.HIGH_SCHOOL]
    kind = np.array([-1, *schools, Kind.WORKGROUP, Kind.WORKGROUP, -1], np.int8)[age]
    kind[np.isin(kind, schools) & (rng.random(len(age)) < out_of_school)] = -1
    kind[age == 0] = rng.choice(
        [Kind.PLAYGROUP, Kind.DAYCARE, Kind.KINDERGARTEN],
        np.count_nonzero(age == 0),
        p=[20 / 34, 7 / 34, 7 / 34],
    )
    return kind


def day_groups(
    census: Census, daytime_kind: np.ndarray, community: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Cut those who attend each kind of group, in order of place, into groups of equal size."""
    members, sizes, kinds = [], [], []
    for kind, size in DAY_GROUP_SIZES.items():
        people = np.flatnonzero(daytime_kind == kind).astype(np.int32)
        if kind == Kind.WORKGROUP:
            people = people[np.argsort(_workplaces(census, community[people], rng))]
        groups = max(1, round(len(people) / size))
        members.append(people)
        sizes.append(np.diff(np.arange(groups + 1) * len(people) // groups))
        kinds.append(np.full(groups, kind, np.int8))
    day_members, day_sizes = np.concatenate(members), np.concatenate(sizes)
    day_group = np.full(census.people, -1, np.int32)
    day_group[day_members] = np.repeat(np.arange(len(day_sizes), dtype=np.int32), day_sizes)
    starts = np.concatenate([[0], np.cumsum(day_sizes)], dtype=np.int32)
    return day_group, np.concatenate(kinds), starts, day_members


def _workplaces(census: Census, home: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sort keys: the community of work, then a random order. No ties, so every CPU sorts alike."""
    workers = len(home)
    distance = rng.integers(1, COMMUTING_REACH + 1, workers) * rng.choice([-1, 1], workers)
    distance[rng.random(workers) >= census.commuting] = 0
    return (home + distance) % census.communities * workers + rng.permutation(workers)
