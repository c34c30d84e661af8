"""The variables that utilities depend on, grouped by the context that fixes them.

A context has few rows (a profile, a pair of zones, a period), so utilities are tabulated once a
run and each decision looks up its rows. A variable is indexed (row), (row, mode) or
(row, mode, destination). Times are in hours, costs in tens of dollars, distances in tens of
kilometres and sizes in logarithms, so that all coefficients are of order one.
"""

import numpy as np

from . import city
from .alternatives import MOST_STOPS, MOST_TOURS, PATTERNS, SLACK, is_mode
from .city import CENTRAL, DISTANCE, MODES, PURPOSES, ZONES, Array
from .population import TRAITS

Variables = dict[str, Array]


def _destinations(rows: int, **variables: Array) -> Variables:
    sizes = {"jobs": city.JOBS, "shops": city.SHOPS, "residents": city.RESIDENTS}
    variables |= {name: np.log(size / size.mean()) for name, size in sizes.items()}
    variables["central"] = CENTRAL
    shape = rows, len(MODES), ZONES
    return {name: np.broadcast_to(values, shape) for name, values in variables.items()}


def _origin(cost: Array) -> Variables:
    """A round trip from a zone to a destination that is still to be chosen."""
    return _destinations(
        ZONES,
        time=2 * city.OFF_PEAK_TIME,
        cost=2 * cost / 10,
        distance=DISTANCE[:, None] / 10,
        same_zone=np.eye(ZONES)[:, None],
    )


def _journey(cost: Array) -> Variables:
    """A round trip at the peak between two known zones; the row is origin * ZONES + destination."""
    return {
        "time": 2 * city.PEAK_TIME.transpose(0, 2, 1).reshape(-1, len(MODES)),
        "cost": 2 * cost.transpose(0, 2, 1).reshape(-1, len(MODES)) / 10,
        "distance": DISTANCE.ravel() / 10,
        "central": np.tile(CENTRAL, ZONES),
        "same_zone": np.eye(ZONES).ravel(),
    }


def _route(cost: Array) -> Variables:
    """One leg to a stop between a place and home; the row is place * ZONES + home."""
    detour = DISTANCE[:, None, :] + DISTANCE[None, :, :] - DISTANCE[:, :, None]
    return _destinations(
        ZONES**2,
        time=np.repeat(city.OFF_PEAK_TIME, ZONES, axis=0),
        cost=np.repeat(cost, ZONES, axis=0) / 10,
        detour=detour.reshape(-1, 1, ZONES) / 10,
    )


def priced(cost: Array) -> dict[str, Variables]:
    """The contexts that depend on the cost of a leg, in dollars by (origin, mode, destination)."""
    return {"origin": _origin(cost), "journey": _journey(cost), "route": _route(cost)}


_homeward, _earlier_stops = np.indices((2, MOST_STOPS)).reshape(2, -1)
_hour = city.PERIOD_BORDERS[:-1]

CONTEXTS: dict[str, Variables] = {
    "person": {
        **TRAITS,
        "constant": np.ones(len(TRAITS["female"])),
        "mother": TRAITS["female"] & TRAITS["children"],
    },
    "pattern": dict(zip(("works", "studies", "shops", "does_other"), PATTERNS.T, strict=True)),
    "rank": {"repeat": np.arange(MOST_TOURS) > 0},
    "day": {"more_to_come": np.arange(2)},
    "purpose": {
        "constant": np.ones(len(PURPOSES)),
        **{f"for_{name}": np.equal(PURPOSES, name) for name in PURPOSES},
    },
    **priced(city.COST),
    "tour_mode": {
        "by_transit": is_mode("mrt", "bus"),
        "by_private_bus": is_mode("private_bus"),
        "by_car": is_mode("drive_alone", "shared_2", "shared_3"),
        "by_motorcycle": is_mode("motorcycle"),
        "on_foot": is_mode("walk"),
        "same_mode": np.eye(len(MODES)),
    },
    "timing": {"hours": (city.HOURS - 10) / 6},
    "period": {"morning": _hour < 9, "lunchtime": _hour == 12, "late": _hour >= 19},
    "half": {
        "homeward": _homeward,
        "second_stop": _earlier_stops == 1,
        "third_stop": _earlier_stops == 2,
    },
    "slack": {"spare_time": np.log(np.maximum(SLACK, 1) / 6)},
}
