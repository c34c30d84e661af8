"""The epidemic, worked forward from each case instead of over every pair.

A pair that meets for one period transmits with chance `1 - exp(-hazard)`, which is the chance
that a Poisson process of unit rate has a point below `hazard`. One case's processes with all the
members of a group, over all periods, merge into one: its points are drawn in rising order of
*level*, each given a member and a period at random, until the level passes the largest hazard.
A point infects if its level is below the hazard of its own pair. This is exact.

The points depend on the seed, the person and the kind of group alone, never on the date, the
rates or the vaccine. So runs under one seed see the same contacts, and a change of rate or
allocation only moves the threshold that they must pass. The calendar lowers that threshold too.

On schedules a point also falls on a minute of the day, and counts only if the two people are then
in the same place. Thinning a Poisson process so leaves one whose rate is the time spent together.
Numba compiles the kernel apart for a `week` of None, without any of this.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from .._compiled import compiled
from ..schedules.days import DAY
from .population import (
    CHILD_GROUPS,
    HOUSEHOLDS_PER_CLUSTER,
    NEIGHBOURHOODS_PER_COMMUNITY,
    Kind,
    Population,
)
from .prefetch import prefetch
from .venues import Place, Week

_LOOK_AHEAD = 6  # cases
_NEVER = np.iinfo(np.int16).max
_BLOCK = 32  # people that share a flag in the calendar of infections
_LATENT = (0.3, 0.5, 0.2, 0.0, 0.0, 0.0)  # chances of 1 to 6 days: mean 1.9
_INFECTIOUS = (0.0, 0.0, 0.3, 0.4, 0.2, 0.1)  # mean 4.1
_NEIGHBOURHOOD, _COMMUNITY = int(Kind.NEIGHBOURHOOD), int(Kind.COMMUNITY)
_CLUSTER, _WORKGROUP = int(Kind.HOUSEHOLD_CLUSTER), int(Kind.WORKGROUP)
_HOME, _VISIT, _WORK, _CLASS, _CAMPUS = (int(place) for place in Place if place <= Place.CAMPUS)
# A person's random streams: one for each kind of group, then these.
_ILLNESS, _TRIPS, _VISITS = range(len(Kind), len(Kind) + 3)

# These helpers allocate nothing, and counting references to their arrays would double a run's time.
# Unlike `njit`, this compiles no wrapper for Python, and no copy for each constant argument.
_inline = register_jitable(forceinline=True, no_cfunc_wrapper=True, error_model="numpy", _nrt=False)
# For an index read from a narrow array: a helper is compiled anew for each type that it is given.
_widen: Any = np.int64


class Treatment(NamedTuple):
    share: float
    first_day: int
    delay: int
    effect: float
    stock: np.ndarray  # one count of courses, which the run draws down


class Scenario(NamedTuple):
    key: np.uint64
    days: int
    hazard: np.ndarray  # see `rates.hazards`
    ceiling: np.ndarray  # the largest hazard over those at risk
    latent_days: float
    infectious_days: float
    travel: float
    weekday: np.ndarray  # by day
    schools_shut: np.ndarray  # by day
    meeting: np.ndarray  # see `Calendar.meeting`
    treatment: Treatment
    group_sizes: np.ndarray
    doses: np.ndarray  # see `Calendar.doses_given`
    queue_offset: np.ndarray  # by age group: where this seed starts on the circular queue


class _Case(NamedTuple):
    person: int
    key: np.uint64
    adult: int
    vaccinated: int
    onset: int
    duration: int
    treated_from: int  # a day of illness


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
    doses = scenario.doses[day, age]
    if doses == 0:
        return 0
    place = population.rank[person] - scenario.queue_offset[age]
    if place < 0:
        place += scenario.group_sizes[age]
    return int(place < doses)


@_inline
def _treat(scenario: Scenario, onset: int, duration: int, key: np.uint64) -> int:
    """The day of illness on which antivirals begin. Courses are set aside in order of infection."""
    treatment = scenario.treatment
    in_time = treatment.first_day <= onset + treatment.delay < min(onset + duration, scenario.days)
    if (
        treatment.share > 0
        and in_time
        and treatment.stock[0] > 0
        and _uniform(key, 2) < treatment.share
    ):
        treatment.stock[0] -= 1
        return treatment.delay
    return _NEVER


@_inline
def _place(week: Week, scenario: Scenario, person: int, day: int, minute: int) -> int:
    stay = week.first[7 * person + scenario.weekday[day]]
    while week.stays[stay, 0] <= minute:
        stay += 1
    return _place_of(week, scenario, stay, day)


@_inline
def _place_of(week: Week, scenario: Scenario, stay: int, day: int) -> int:
    place = _widen(week.stays[stay, 1])
    return _HOME if _CLASS <= place <= _CAMPUS and scenario.schools_shut[day] else place


@_inline
def _are_together(
    population: Population,
    week: Week,
    scenario: Scenario,
    kind: int,
    pair: tuple[int, int],
    day: int,
    minute: int,
) -> bool:
    """Whether two members of a household, cluster, class or workgroup are both there."""
    here = _place(week, scenario, pair[0], day, minute)
    if here > _VISIT if kind <= _CLUSTER else here != (_WORK if kind == _WORKGROUP else _CLASS):
        return False
    there = _place(week, scenario, pair[1], day, minute)
    if kind != _CLUSTER:
        return here == there
    # A visit moves a person one household along.
    apart = population.household[pair[0]] - population.household[pair[1]]
    return there <= _VISIT and apart != 0 and apart == there - here


@_inline
def _is_away(scenario: Scenario, case: _Case, day_of_illness: int) -> bool:
    return _uniform(_split(case.key, _TRIPS), day_of_illness) < scenario.travel


@_inline
def _destination(population: Population, case: _Case, day_of_illness: int) -> int:
    """The neighbourhood that a case visits if away on that day."""
    neighbourhoods = len(population.neighbourhood_start) - 1
    return int(_uniform(_split(case.key, _VISITS), day_of_illness) * neighbourhoods)


@_inline
def _public_range(population: Population, kind: int, neighbourhood: int) -> tuple[int, int]:
    """The people of a neighbourhood, or of the community that it lies in."""
    first, width = neighbourhood, 1
    if kind == _COMMUNITY:
        width = NEIGHBOURHOODS_PER_COMMUNITY
        first -= first % NEIGHBOURHOODS_PER_COMMUNITY
    return population.neighbourhood_start[first], population.neighbourhood_start[first + width]


@_inline
def _home_range(
    population: Population, kind: int, household: int, scheduled: bool
) -> tuple[int, int]:
    if kind >= _NEIGHBOURHOOD:
        return _public_range(population, kind, _widen(population.neighbourhood[household]))
    first, width = household, 1
    if kind == _CLUSTER and scheduled:  # those who may visit, or be visited
        first = max(0, household - 1)
        width = household + 2 - first
    elif kind == _CLUSTER:
        width = HOUSEHOLDS_PER_CLUSTER
        first -= first % HOUSEHOLDS_PER_CLUSTER
    last = min(first + width, len(population.household_start) - 1)
    return population.household_start[first], population.household_start[last]


@_inline
def _hazard(
    population: Population, scenario: Scenario, case: _Case, kind: int, person: int, day: int
) -> float:
    age, protected = population.age[person], _is_vaccinated(population, scenario, person, day)
    hazard = scenario.hazard[kind, case.adult, case.vaccinated, age, protected]
    if day - case.onset >= case.treated_from:
        hazard *= 1 - scenario.treatment.effect
    return hazard * scenario.meeting[day, kind]


@_inline
def _book(person: int, day: int, infected: np.ndarray, calendar: np.ndarray) -> None:
    infected[person] = day
    calendar[day, person // _BLOCK] = True


@_inline
def _member(population: Population, week: Week | None, kind: int, position: int) -> int:
    if week is not None and kind == _WORKGROUP:
        return _widen(week.job_members[position])
    return _widen(population.day_members[position])


@_inline
def _mix(
    population: Population,
    week: Week | None,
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
    per_day = 2 if week is None and kind <= _COMMUNITY else 1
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
        time = _uniform(key, draw + 2) * periods
        period = int(time)
        draw += 3
        if kind > _COMMUNITY:
            person = _member(population, week, kind, person)
        day_of_illness = visit if visit >= 0 else period >> (per_day - 1)
        day = case.onset + day_of_illness
        if day >= min(infected[person], scenario.days):
            continue
        if week is not None:
            minute = int((time - period) * DAY)
            pair = case.person, person
            if not _are_together(population, week, scenario, kind, pair, day, minute):
                continue
        public_by_day = visit < 0 and _NEIGHBOURHOOD <= kind <= _COMMUNITY and period % 2 == 0
        if public_by_day and _is_away(scenario, case, day_of_illness):
            continue
        if level < pairs * _hazard(population, scenario, case, kind, person, day):
            _book(person, day, infected, calendar)


@_inline
def _mix_in_public(
    population: Population,
    week: Week,
    scenario: Scenario,
    case: _Case,
    day_of_illness: int,
    infected: np.ndarray,
    calendar: np.ndarray,
) -> None:
    """Book a case's infections at public venues on one day.

    These take little of the day and have many members, so points are drawn stay by stay. They are
    keyed by the weekday, so that a case who falls ill on another date keeps some of them.
    """
    day = case.onset + day_of_illness
    neighbourhood = _widen(population.neighbourhood[population.household[case.person]])
    if _is_away(scenario, case, day_of_illness):
        neighbourhood = _destination(population, case, day_of_illness)
    weekday = scenario.weekday[day]
    first = week.first[7 * case.person + weekday]
    todays = _split(_split(case.key, _COMMUNITY), day_of_illness // 7 * 7 + weekday)
    for stay in range(first, week.first[7 * case.person + weekday + 1]):
        place = _place_of(week, scenario, stay, day)
        kind = _widen(week.kind[place])
        if kind < 0:
            continue
        start = _widen(week.stays[stay - 1, 0]) if stay > first else 0
        minutes = week.stays[stay, 0] - start
        low, high = _public_range(population, kind, neighbourhood)
        pairs = (high - low) * minutes / DAY
        ceiling = pairs * scenario.ceiling[kind, case.adult, case.vaccinated]
        key, draw = _split(todays, stay - first), 0
        level = -np.log(1 - _uniform(key, 0))
        while level < ceiling:
            person = low + int(_uniform(key, draw + 1) * (high - low))
            minute = start + int(_uniform(key, draw + 2) * minutes)
            if (
                day < infected[person]
                and _place(week, scenario, person, day, minute) == place
                and level < pairs * _hazard(population, scenario, case, kind, person, day)
            ):
                _book(person, day, infected, calendar)
            draw += 3
            level -= np.log(1 - _uniform(key, draw))


@_inline
def _spread(
    population: Population,
    week: Week | None,
    scenario: Scenario,
    person: int,
    infected: np.ndarray,
    calendar: np.ndarray,
) -> None:
    """Book every infection that a new case will cause. An earlier one may yet overtake each."""
    key, day = _split(scenario.key, person), _widen(infected[person])
    illness = _split(key, _ILLNESS)
    onset = day + _duration(_LATENT, scenario.latent_days, _split(illness, 0))
    duration = _duration(_INFECTIOUS, scenario.infectious_days, _split(illness, 1))
    case = _Case(
        person,
        key,
        int(population.age[person] >= CHILD_GROUPS),
        _is_vaccinated(population, scenario, person, day),
        onset,
        duration,
        _treat(scenario, onset, duration, illness),
    )
    for kind in range(_COMMUNITY + 1 if week is None else _CLUSTER + 1):
        members = _home_range(population, kind, population.household[person], week is not None)
        _mix(population, week, scenario, case, kind, members, -1, infected, calendar)
    group = population.day_group[person]
    if group >= 0:
        members = population.day_group_start[group], population.day_group_start[group + 1]
        kind = _widen(population.day_group_kind[group])
        _mix(population, week, scenario, case, kind, members, -1, infected, calendar)
    if week is not None and week.job[person] >= 0:
        members = week.job_start[week.job[person]], week.job_start[week.job[person] + 1]
        _mix(population, week, scenario, case, _widen(_WORKGROUP), members, -1, infected, calendar)
    for visit in range(min(case.duration, scenario.days - onset)):
        if week is not None:
            _mix_in_public(population, week, scenario, case, visit, infected, calendar)
        elif _is_away(scenario, case, visit):
            destination = _destination(population, case, visit)
            for kind in (_NEIGHBOURHOOD, _COMMUNITY):
                members = _public_range(population, kind, destination)
                _mix(population, week, scenario, case, kind, members, visit, infected, calendar)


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
    population: Population, week: Week | None, scenario: Scenario, imports: tuple[np.ndarray, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The day on which each person is infected, or -1; and cases by day and age group."""
    people = len(population.age)
    infected = np.full(people, _NEVER, np.int16)
    # Flags instead of queues: each day's cases come up in order of address, which suits the cache.
    calendar = np.zeros((scenario.days, people // _BLOCK + 1), bool)
    today = np.empty(people + 1, np.int32)
    incidence = np.zeros((scenario.days, len(scenario.group_sizes)), np.int64)
    _run(population, week, scenario, imports, infected, calendar, today, incidence)
    return infected, incidence


@compiled(error_model="numpy", nogil=True, no_cfunc_wrapper=True, _nrt=False)
def _run(
    population: Population,
    week: Week | None,
    scenario: Scenario,
    imports: tuple[np.ndarray, ...],
    infected: np.ndarray,
    calendar: np.ndarray,
    today: np.ndarray,
    incidence: np.ndarray,
) -> None:
    imported, import_day, passes_vaccine = imports
    for i in range(len(imported)):
        person, day = imported[i], import_day[i]
        if day >= min(infected[person], scenario.days):
            continue
        if passes_vaccine[i] or not _is_vaccinated(population, scenario, person, day):
            _book(person, day, infected, calendar)
    for day in range(scenario.days):
        cases = _new_cases(infected, calendar[day], day, today)
        for i in range(cases):
            if i + 2 * _LOOK_AHEAD < cases:
                _prepare(population, infected, today[i + _LOOK_AHEAD], today[i + 2 * _LOOK_AHEAD])
            _spread(population, week, scenario, _widen(today[i]), infected, calendar)
            incidence[day, population.age[today[i]]] += 1
    for person in range(len(infected)):
        infected[person] = -1 if infected[person] == _NEVER else infected[person]
