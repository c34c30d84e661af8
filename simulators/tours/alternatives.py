"""The alternatives of each kind of choice: their attributes, and who has them available."""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from . import city
from .city import HOURS, LEAVE, MODES, PERIOD_BORDERS, PERIODS, PURPOSES, RETURN, Array
from .population import MAY_WORK, STUDIES, TRAITS

MOST_TOURS = 3  # for one purpose
MOST_STOPS = 3  # in one direction
SUBTOUR_PURPOSES = np.array([city.WORK, city.SHOPPING, city.OTHER])
STOP_QUARTERS = np.array([1, 2, 4, 8])  # durations, in quarter hours
SLACK = np.arange(17)  # the quarter hours that can be free for stops in one direction
# A pattern is a set of purposes, numbered by its bits.
PATTERNS = (np.arange(2 ** len(PURPOSES))[:, None] >> np.arange(len(PURPOSES)) & 1).astype(bool)


class Alternatives(NamedTuple):
    attributes: Mapping[str, Array]  # each over the alternatives
    available: Mapping[str, Array]  # for a context, a mask over its rows and the alternatives


def is_mode(*names: str) -> Array:
    return np.isin(MODES, names)


def _each(*names: str) -> dict[str, Array]:
    return dict(zip(names, np.eye(len(names), dtype=bool), strict=True))


def _modes() -> Alternatives:
    mode = _each(*MODES)
    shared = is_mode("shared_2", "shared_3")
    drive, ride, walk = mode["drive_alone"], mode["motorcycle"], mode["walk"]
    groups = {
        "all": np.ones(len(MODES)),
        "transit": is_mode("mrt", "bus"),
        "shared": shared,
        "car": drive | shared,
        "motorised": ~walk,
    }
    public = ~(drive | ride)
    owned = np.outer(TRAITS["car"], drive) | np.outer(TRAITS["motorcycle"], ride)
    brought = np.eye(len(MODES), dtype=bool)
    return Alternatives(
        mode | groups,
        {
            "person": public | owned & ~TRAITS["pupil"][:, None],
            "journey": city.SERVED.transpose(0, 2, 1).reshape(-1, len(MODES)),
            "origin": city.SERVED,
            "route": np.repeat(city.SERVED, city.ZONES, axis=0),
            "tour_mode": public | brought,
            # Drivers keep their vehicle: they may take passengers, or park and walk.
            "vehicle": public[:, None] | brought | walk | np.outer(drive, shared),
        },
    )


def _patterns(*, tours: bool) -> Alternatives:
    attributes = dict(zip(PURPOSES, PATTERNS.T, strict=True))
    for first, second in combinations(PURPOSES, 2):
        attributes[f"{first}_{second}"] = attributes[first] & attributes[second]
    allowed = MAY_WORK[:, None] | ~attributes["work"]
    if tours:
        allowed &= (STUDIES[:, None] | ~attributes["education"]) & PATTERNS.any(axis=1)
    return Alternatives(attributes, {"person": allowed})


def _timings() -> Alternatives:
    leave, back, hours = PERIOD_BORDERS[LEAVE], PERIOD_BORDERS[RETURN], (HOURS - 2) / 6
    attributes = {
        **{f"leave_{hour:02}": leave == hour for hour in PERIOD_BORDERS[:-1]},
        **{f"return_{hour:02}": back == hour for hour in PERIOD_BORDERS[:-1]},
        "departure": (leave - 12) / 5,
        "hours": hours,
        "hours_squared": (hours - 1) ** 2,
        "peak": np.isin([leave, back], (7, 17)).sum(axis=0),
    }
    return Alternatives(
        attributes, {"busy": np.arange(2**PERIODS)[:, None] & city.PERIODS_TAKEN == 0}
    )


def _periods() -> Alternatives:
    period = np.arange(PERIODS)
    attributes = _each(*(f"at_{hour:02}" for hour in PERIOD_BORDERS[:-1]))
    attributes["lateness"] = (PERIOD_BORDERS[:-1] - 12) / 5
    at_work = (LEAVE[:, None] < period) & (period < RETURN[:, None])
    return Alternatives(attributes, {"timing": at_work})


def _optional(purposes: list[str], **may_go: Array) -> Alternatives:
    """Going for one of the purposes or, as the last alternative, not going."""
    attributes = _each(*purposes, "none")
    available = {
        context: np.column_stack(
            [np.broadcast_to(mask, (len(mask), len(purposes))), [True] * len(mask)]
        )
        for context, mask in may_go.items()
    }
    return Alternatives(attributes | {"any": ~attributes["none"]}, available)


ALTERNATIVES = {
    "whether": Alternatives(_each("no", "yes"), {}),
    "tour_purposes": _patterns(tours=True),
    "stop_purposes": _patterns(tours=False),
    "count": Alternatives(_each("one", "two", "three") | {"extra": np.arange(MOST_TOURS)}, {}),
    "mode": _modes(),
    "timing": _timings(),
    "period": _periods(),
    "subtour": _optional(
        [PURPOSES[purpose] for purpose in SUBTOUR_PURPOSES], timing=(RETURN - LEAVE > 1)[:, None]
    ),
    "stop": _optional(list(PURPOSES), stop_pattern=PATTERNS, slack=(SLACK > 0)[:, None]),
    "duration": Alternatives(
        _each(*(f"minutes_{15 * quarters}" for quarters in STOP_QUARTERS))
        | {"length": np.log(STOP_QUARTERS)},
        {"slack": SLACK[:, None] >= STOP_QUARTERS},
    ),
}
