"""One day, decision by decision: pattern, tours, their places, modes and times, then stops.

A set of tours or stops is a mapping of column names to arrays. Its `id` column is the same
whatever the coefficients, and picks each decision's random number.
"""

from typing import NamedTuple

import numpy as np

from . import city
from .alternatives import (
    MOST_STOPS,
    MOST_TOURS,
    PATTERNS,
    SLACK,
    STOP_QUARTERS,
    SUBTOUR_PURPOSES,
)
from .city import EDUCATION, LEAVE, OTHER, PURPOSES, RETURN, SHOPPING, WORK, ZONES, Array
from .contexts import Variables, priced
from .logit import Logit, specification
from .population import SHARES, TRAITS, People

Columns = dict[str, Array]
Models = dict[str, Logit]

# The part of a tour's time, travel aside, that is free for stops in each direction.
_FREE_SHARE = np.array([0.2, 0.2, 0.4, 0.4])
_TIME_MODELS = ("work_time", "education_time", "other_time", "other_time")
_TOURS_A_PERSON = len(PURPOSES) * MOST_TOURS


class Day(NamedTuple):
    tours: Columns
    subtours: Columns
    stops: Columns


def simulate_day(
    people: People, coefficients: Array, seed: int, charges: Array | None = None
) -> Day:
    """`charges` add to the cost of each leg, in dollars by (origin, mode, destination)."""
    models = _models(coefficients, seed, charges)
    access = people.home + ZONES * TRAITS["car"][people.profile]
    everyone = np.arange(len(access))
    travels = models["day_pattern"].choose(everyone, person=people.profile, access=access)
    travellers = np.flatnonzero(travels)
    rows = {"person": people.profile[travellers], "access": access[travellers]}
    rows["pattern"] = models["tour_purposes"].choose(travellers, **rows)
    stop_pattern, busy = np.zeros((2, len(everyone)), dtype=np.int64)
    stop_pattern[travellers] = models["stop_purposes"].choose(travellers, **rows)

    by_purpose = []
    for purpose in range(len(PURPOSES)):  # in order of priority for the hours of the day
        tours = _generate_tours(models, people, purpose, travellers, rows)
        _choose_places(models, people, purpose, tours)
        by_purpose.append(_schedule(models[_TIME_MODELS[purpose]], tours, busy))
    tours = _join(by_purpose)
    return Day(tours, _subtours(models, by_purpose[WORK]), _stops(models, tours, stop_pattern))


def _models(coefficients: Array, seed: int, charges: Array | None = None) -> Models:
    """Build the sub-models from the bottom up, since upper ones use the logsums of lower ones."""
    tables, _ = specification()
    streams = np.random.SeedSequence(seed).generate_state(2 * len(tables), np.uint64)
    keys = dict(zip(tables, streams.reshape(-1, 2), strict=True))
    models: Models = {}
    changed = {} if charges is None else priced(city.COST + charges)
    for name in reversed(tables):
        if "access" in tables[name] and "access" not in changed:
            changed["access"] = _accessibility(models)
        weights = {
            context: table.weights(coefficients, changed.get(context))
            for context, table in tables[name].items()
        }
        models[name] = Logit(weights, keys[name])
    return models


def _accessibility(models: Models) -> Variables:
    """Logsums over modes and destinations from each zone, for people without a car, then with."""
    members = np.array([~TRAITS["car"], TRAITS["car"]]) * SHARES
    members /= members.sum(axis=1, keepdims=True)
    variables = {"central": np.tile(city.CENTRAL, 2)}
    for purpose in ("work", "shopping", "other"):
        weights = models[f"{purpose}_destination"].weights
        reach = members @ weights["person"] @ weights["origin"].T
        variables[f"{purpose}_logsum"] = np.log(reach.ravel())
    return variables


def _generate_tours(
    models: Models, people: People, purpose: int, travellers: Array, rows: Columns
) -> Columns:
    going = np.flatnonzero(PATTERNS[rows["pattern"], purpose])
    travellers, rows = travellers[going], _take(rows, going)
    extra = models[f"{PURPOSES[purpose]}_tours"].choose(travellers, **rows)
    ranks = [np.flatnonzero(extra >= rank) for rank in range(MOST_TOURS)]
    who, rank = np.concatenate(ranks), np.repeat(np.arange(MOST_TOURS), list(map(len, ranks)))
    person = travellers[who]
    return {
        "id": person * _TOURS_A_PERSON + purpose * MOST_TOURS + rank,
        "person": person,
        "profile": rows["person"][who],
        "purpose": np.full(len(who), purpose),
        "rank": rank,
        "more_to_come": (rank < extra[who]) | (rows["pattern"][who] >> (purpose + 1) > 0),
        "origin": people.home[person],
    }


def _choose_places(models: Models, people: People, purpose: int, tours: Columns) -> None:
    """Add each tour's mode and destination."""
    ids, rows = tours["id"], {"person": tours["profile"], "origin": tours["origin"]}
    if purpose in (SHOPPING, OTHER):
        model = models[f"{PURPOSES[purpose]}_destination"]
        tours["mode"], tours["destination"] = model.choose_mode_and_zone(ids, **rows)
        return
    zone = (people.school if purpose == EDUCATION else people.workplace)[tours["person"]]
    rows["journey"] = tours["origin"] * ZONES + zone
    mode = models[f"{PURPOSES[purpose]}_mode"].choose(ids, **rows)
    if purpose == WORK:
        away = np.flatnonzero(
            models["usual_workplace"].choose(ids, rank=tours["rank"], **rows) == 0
        )
        mode[away], zone[away] = models["work_destination"].choose_mode_and_zone(
            ids[away], **_take(rows, away)
        )
    tours["mode"], tours["destination"] = mode, zone


def _schedule(model: Logit, tours: Columns, busy: Array) -> Columns:
    """Give each tour free periods and mark them in `busy`; a tour that finds none is dropped."""
    rows = {**_tour_rows(tours), "day": tours["more_to_come"].astype(np.int64)}
    tours["timing"] = timing = np.empty_like(tours["id"])
    borders = np.searchsorted(tours["rank"], np.arange(MOST_TOURS + 1))
    for turn in map(slice, borders[:-1], borders[1:]):
        person = tours["person"][turn]
        timing[turn] = model.choose(tours["id"][turn], busy=busy[person], **_take(rows, turn))
        # Someone without a timing is busy all day, so the entry at -1 adds nothing.
        busy[person] |= city.PERIODS_TAKEN[timing[turn]]
    return _take(tours, np.flatnonzero(timing >= 0))


def _subtours(models: Models, work: Columns) -> Columns:
    """Tours that start and end at the workplace."""
    choice = models["subtour"].choose(work["id"], timing=work["timing"], **_tour_rows(work))
    going = np.flatnonzero(choice < len(SUBTOUR_PURPOSES))
    parents = _take(work, going)
    ids, purpose, origin = parents["id"], SUBTOUR_PURPOSES[choice[going]], parents["destination"]
    rows = {"person": parents["profile"], "purpose": purpose, "tour_mode": parents["mode"]}
    period = models["subtour_time"].choose(ids, timing=parents["timing"], **rows)
    mode, zone = models["subtour_destination"].choose_mode_and_zone(
        ids, period=period, origin=origin, **rows
    )
    return {
        "id": ids,
        "person": parents["person"],
        "purpose": purpose,
        "mode": mode,
        "origin": origin,
        "destination": zone,
        "period": period,
    }


def _stops(models: Models, tours: Columns, stop_pattern: Array) -> Columns:
    """Add stops one at a time, from the main destination towards home, while time is left."""
    allowed = stop_pattern[tours["person"]]
    candidates = np.flatnonzero(allowed)
    tours = _take({**tours, "stop_pattern": allowed, "tour": np.arange(len(allowed))}, candidates)
    travel = 2 * city.OFF_PEAK_TIME[tours["origin"], tours["mode"], tours["destination"]]
    free = 4 * _FREE_SHARE[tours["purpose"]] * (city.HOURS[tours["timing"]] - travel)
    shared = {
        **_tour_rows(tours),
        "tour": tours["tour"],
        "home": tours["origin"],
        "place": tours["destination"],
        "stop_pattern": tours["stop_pattern"],
        "slack": free.astype(np.int64).clip(0, SLACK[-1]),
    }
    made = []
    for homeward, period in enumerate((LEAVE, RETURN)):
        halves = {
            **shared,
            "id": (2 * tours["id"] + homeward) * MOST_STOPS,
            "period": period[tours["timing"]],
            "half": np.full(len(free), homeward * MOST_STOPS),
        }
        for _ in range(MOST_STOPS):
            stops, halves = _next_stops(models, halves)
            made.append(stops)
    return _join(made)


def _next_stops(models: Models, halves: Columns) -> tuple[Columns, Columns]:
    """One more stop on some of the half tours; returns the stops, and those halves afterwards."""
    purpose = models["stop_generation"].choose(halves["id"], **halves)
    going = np.flatnonzero(purpose < len(PURPOSES))
    halves = _take(halves, going)
    ids, rows = halves["id"], {**halves, "purpose": purpose[going]}
    mode, zone = models["stop_destination"].choose_mode_and_zone(
        ids, route=halves["place"] * ZONES + halves["home"], vehicle=halves["tour_mode"], **rows
    )
    quarters = STOP_QUARTERS[models["stop_duration"].choose(ids, **rows)]
    travel = np.rint(4 * city.OFF_PEAK_TIME[halves["place"], mode, zone]).astype(np.int64)
    stops = {name: rows[name] for name in ("tour", "half", "purpose")}
    stops |= {"origin": halves["place"], "mode": mode, "zone": zone, "minutes": 15 * quarters}
    slack = np.maximum(halves["slack"] - quarters - travel, 0)
    return stops, halves | {
        "id": ids + 1,
        "half": halves["half"] + 1,
        "place": zone,
        "slack": slack,
    }


def _tour_rows(tours: Columns) -> Columns:
    return {
        "person": tours["profile"],
        "purpose": tours["purpose"],
        "tour_mode": tours["mode"],
        "journey": tours["origin"] * ZONES + tours["destination"],
    }


def _take(columns: Columns, which: Array | slice) -> Columns:
    return {name: values[which] for name, values in columns.items()}


def _join(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
