"""The epidemic, worked forward from each case instead of over every pair.

A pair that meets for one period transmits with chance `1 - exp(-hazard)`, which is the chance
that a Poisson process of unit rate has a point below `hazard`. One case's processes with all the
members of a group, over all periods, merge into one: its points are drawn in rising order of
*level*, each given a member and a period at random, until the level passes the largest hazard.
A point infects if its level is below the hazard of its own pair. This is exact.

The points depend on the seed, the person and the kind of group alone, never on the date, the
rates or the vaccine. So runs under one seed see the same contacts, and a change of rate or
allocation only moves the threshold that they must pass.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from .._compiled import compiled
from .population import (
    CHILD_GROUPS,
    HOUSEHOLDS_PER_CLUSTER,
    NEIGHBOURHOODS_PER_COMMUNITY,
    Kind,
    Population,
)
from .prefetch import prefetch

_LOOK_AHEAD = 6  # cases
_NEVER = np.iinfo(np.int16).max
_BLOCK = 32  # people that share a flag in the calendar of infections
_LATENT = (0.3, 0.5, 0.2, 0.0, 0.0, 0.0)  # chances of 1 to 6 days: mean 1.9
_INFECTIOUS = (0.0, 0.0, 0.3, 0.4, 0.2, 0.1)  # mean 4.1
_NEIGHBOURHOOD, _COMMUNITY = int(Kind.NEIGHBOURHOOD), int(Kind.COMMUNITY)
# A person's random streams: one for each kind of group, then these.
_ILLNESS, _TRIPS, _VISITS = range(len(Kind), len(Kind) + 3)

# These helpers allocate nothing, and counting references to their arrays would double a run's time.
# Unlike `njit`, this compiles no wrapper for Python, and no copy for each constant argument.
_inline = register_jitable(forceinline=True, no_cfunc_wrapper=True, error_model="numpy", _nrt=False)
# For an index read from a narrow array: a helper is compiled anew for each type that it is given.
_widen: Any = np.int64


class Scenario(NamedTuple):
    key: np.uint64
    days: int
    hazard: np.ndarray  # see `rates.hazards`
    ceiling: np.ndarray  # the largest hazard over those at risk
    latent_days: float
    infectious_days: float
    travel: float
    vaccine_day: int
    group_sizes: np.ndarray
    doses: np.ndarray
    queue_offset: np.ndarray  # by age group: where this seed starts on the circular queue


class _Case(NamedTuple):
    key: np.uint64
    adult: int
    vaccinated: int
    onset: int
    duration: int


@_inline
def _split(key: np.uint64, counter: int) -> np.uint64:
    """Output number `counter` of SplitMix64 (Steele, Lea and Flood 2014) started at `key`."""
    z = key + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@_inline
def _uniform(key: np.uint64, counter: int) -> float:
    return float(np.int64(_split(key, counter) >> np.uint64(11))) * 2.0**-53


@_inline
def _duration(chances: tuple[float, ...], mean: float, key: np.uint64) -> int:
    """Days drawn from `chances`, those past the first stretched and rounded at random to `mean`."""
    u, extra, mean_extra = _uniform(key, 0), 0, 0.0
    longer = 0.0
    for days in range(len(chances) - 1, 0, -1):
        longer += chances[days]
        extra += u < longer
        mean_extra += longer
    return 1 + int(extra * (mean - 1) / mean_extra + _uniform(key, 1))


@_inline
def _is_vaccinated(population: Population, scenario: Scenario, person: int, day: int) -> int:
    """Doses go down a queue, so a larger number of doses reaches the same people and more."""
    age = population.age[person]
    if day < scenario.vaccine_day or scenario.doses[age] == 0:
        return 0
    place = population.rank[person] - scenario.queue_offset[age]
    if place < 0:
        place += scenario.group_sizes[age]
    return int(place < scenario.doses[age])


@_inline
def _is_away(scenario: Scenario, case: _Case, day_of_illness: int) -> bool:
    return _uniform(_split(case.key, _TRIPS), day_of_illness) < scenario.travel


@_inline
def _public_range(population: Population, kind: int, neighbourhood: int) -> tuple[int, int]:
    """The people of a neighbourhood, or of the community that it lies in."""
    first, width = neighbourhood, 1
    if kind == _COMMUNITY:
        width = NEIGHBOURHOODS_PER_COMMUNITY
        first -= first % NEIGHBOURHOODS_PER_COMMUNITY
    return population.neighbourhood_start[first], population.neighbourhood_start[first + width]


@_inline
def _home_range(population: Population, kind: int, household: int) -> tuple[int, int]:
    if kind >= _NEIGHBOURHOOD:
        return _public_range(population, kind, _widen(population.neighbourhood[household]))
    first, width = household, 1
    if kind == Kind.HOUSEHOLD_CLUSTER:
        width = HOUSEHOLDS_PER_CLUSTER
        first -= first % HOUSEHOLDS_PER_CLUSTER
    last = min(first + width, len(population.household_start) - 1)
    return population.household_start[first], population.household_start[last]


@_inline
def _mix(
    population: Population,
    scenario: Scenario,
    case: _Case,
    kind: int,
    members: tuple[int, int],
    visit: int,
    infected: np.ndarray,
    calendar: np.ndarray,
) -> None:
    """Book a case's infections in one group: its own, or one visited on day `visit` of illness."""
    key = _split(case.key, kind)
    per_day = 2 if kind <= _COMMUNITY else 1
    periods = per_day * case.duration
    if visit >= 0:
        key, periods = _split(_split(key, -2), visit), 1
    size = members[1] - members[0]
    pairs = size * periods
    ceiling = pairs * scenario.ceiling[kind, case.adult, case.vaccinated]
    level, draw = 0.0, 0  # the level is kept multiplied by `pairs`
    while True:
        u = _uniform(key, draw)
        if level + u >= ceiling:  # -log(1 - u) >= u, so most groups need no logarithm
            break
        level -= np.log(1 - u)
        person = members[0] + int(_uniform(key, draw + 1) * size)
        period = int(_uniform(key, draw + 2) * periods)
        draw += 3
        if kind > _COMMUNITY:
            person = _widen(population.day_members[person])
        day_of_illness = visit if visit >= 0 else period >> (per_day - 1)
        day = case.onset + day_of_illness
        if day >= min(infected[person], scenario.days):
            continue
        public_by_day = visit < 0 and _NEIGHBOURHOOD <= kind <= _COMMUNITY and period % 2 == 0
        if public_by_day and _is_away(scenario, case, day_of_illness):
            continue
        age, protected = population.age[person], _is_vaccinated(population, scenario, person, day)
        if level < pairs * scenario.hazard[kind, case.adult, case.vaccinated, age, protected]:
            infected[person] = day
            calendar[day, person // _BLOCK] = True


@_inline
def _spread(
    population: Population,
    scenario: Scenario,
    person: int,
    infected: np.ndarray,
    calendar: np.ndarray,
) -> None:
    """Book every infection that a new case will cause. An earlier one may yet overtake each."""
    key, day = _split(scenario.key, person), _widen(infected[person])
    illness = _split(key, _ILLNESS)
    case = _Case(
        key,
        int(population.age[person] >= CHILD_GROUPS),
        _is_vaccinated(population, scenario, person, day),
        day + _duration(_LATENT, scenario.latent_days, _split(illness, 0)),
        _duration(_INFECTIOUS, scenario.infectious_days, _split(illness, 1)),
    )
    for kind in range(_COMMUNITY + 1):
        members = _home_range(population, kind, population.household[person])
        _mix(population, scenario, case, kind, members, -1, infected, calendar)
    group = population.day_group[person]
    if group >= 0:
        members = population.day_group_start[group], population.day_group_start[group + 1]
        kind = _widen(population.day_group_kind[group])
        _mix(population, scenario, case, kind, members, -1, infected, calendar)
    neighbourhoods = len(population.neighbourhood_start) - 1
    for visit in range(case.duration):
        if _is_away(scenario, case, visit):
            destination = int(_uniform(_split(key, _VISITS), visit) * neighbourhoods)
            for kind in (_NEIGHBOURHOOD, _COMMUNITY):
                members = _public_range(population, kind, destination)
                _mix(population, scenario, case, kind, members, visit, infected, calendar)


@_inline
def _new_cases(infected: np.ndarray, flags: np.ndarray, day: int, out: np.ndarray) -> int:
    """List in `out` those infected on `day`, looking only in flagged blocks; return how many."""
    count = np.uint64(0)  # unsigned indices skip the test for wrapping round
    for block in range(len(flags)):
        if flags[block]:
            for person in range(block * _BLOCK, min(len(infected), (block + 1) * _BLOCK)):
                out[count] = person
                count += np.uint64(infected[np.uint64(person)] == day)
    return int(np.int64(count))


@_inline
def _prepare(population: Population, infected: np.ndarray, soon: int, later: int) -> None:
    """Start loading what two coming cases need: a nation is far larger than the cache."""
    prefetch(infected, later)
    prefetch(population.age, later)
    prefetch(population.rank, later)
    prefetch(population.household, later)
    prefetch(population.day_group, later)
    prefetch(population.household_start, population.household[soon])
    prefetch(population.neighbourhood, population.household[soon])
    group = max(0, population.day_group[soon])
    prefetch(population.day_group_kind, group)
    prefetch(population.day_members, population.day_group_start[group])


def infection_days(
    population: Population, scenario: Scenario, imports: tuple[np.ndarray, ...]
) -> np.ndarray:
    """The day on which each person is infected, or -1."""
    people = len(population.age)
    infected = np.full(people, _NEVER, np.int16)
    # Flags instead of queues: each day's cases come up in order of address, which suits the cache.
    calendar = np.zeros((scenario.days, people // _BLOCK + 1), bool)
    _run(population, scenario, imports, infected, calendar, np.empty(people + 1, np.int32))
    infected[infected == _NEVER] = -1
    return infected


@compiled(error_model="numpy", nogil=True, no_cfunc_wrapper=True, _nrt=False)
def _run(
    population: Population,
    scenario: Scenario,
    imports: tuple[np.ndarray, ...],
    infected: np.ndarray,
    calendar: np.ndarray,
    today: np.ndarray,
) -> None:
    imported, import_day, passes_vaccine = imports
    for i in range(len(imported)):
        person, day = imported[i], import_day[i]
        exposed = passes_vaccine[i] or not _is_vaccinated(population, scenario, person, day)
        if exposed and day < min(infected[person], scenario.days):
            infected[person] = day
            calendar[day, person // _BLOCK] = True
    for day in range(scenario.days):
        cases = _new_cases(infected, calendar[day], day, today)
        for i in range(cases):
            if i + 2 * _LOOK_AHEAD < cases:
                _prepare(population, infected, today[i + _LOOK_AHEAD], today[i + 2 * _LOOK_AHEAD])
            _spread(population, scenario, _widen(today[i]), infected, calendar)
