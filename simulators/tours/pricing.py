"""Road pricing and fare cuts, and what they are worth to the city.

Matrices are for one person's leg, indexed (origin, mode, destination). The harms are invented.
"""

import numpy as np

from .alternatives import is_mode
from .city import CENTRAL, COST, DISTANCE, MODES, Array
from .day import Day

LEVERS = {"cordon_charge": 50.0, "distance_charge": 5.0, "fare_cut": 1.0}  # the most of each

_HARM_A_KM, _HARM_IN_CENTRE = 0.2, 3.0  # dollars a vehicle, that its occupants do not bear
_SHARES = {"drive_alone": 1, "shared_2": 1 / 2, "shared_3": 1 / 3, "motorcycle": 1 / 2, "taxi": 1}
_VEHICLES = np.array([_SHARES.get(mode, 0) for mode in MODES])[:, None]  # in cars, for each person
_VEHICLE_KM = _VEHICLES * DISTANCE[:, None]
_IN_CENTRE = _VEHICLES * (CENTRAL[:, None] | CENTRAL)[:, None]


def charges(cordon_charge: float, distance_charge: float, fare_cut: float) -> Array:
    fares = COST * is_mode("mrt", "bus")[:, None]
    return cordon_charge * _IN_CENTRE + distance_charge * _VEHICLE_KM - fare_cut * fares


def appraise(day: Day, unpriced: Day, charged: Array, people: int) -> dict[str, float]:
    """For each person. `cost` is the harm, plus the surplus that travellers lose, less revenue.

    By the rule of a half, that surplus is the mean of the charges on the legs of the two days.
    """
    revenue = _total(day, charged)
    lost = (_total(unpriced, charged) + revenue) / 2
    harm = _total(day, charges(_HARM_IN_CENTRE, _HARM_A_KM, 0.0))
    totals = {"vehicle_km": _total(day, _VEHICLE_KM), "revenue": revenue}
    return {
        name: total / people for name, total in (totals | {"cost": harm + lost - revenue}).items()
    }


def _total(day: Day, per_leg: Array) -> float:
    """Over the legs as travellers price them: a tour there and back, and one to each stop."""
    tours = sum(
        per_leg[part["origin"], part["mode"], part["destination"]].sum()
        for part in (day.tours, day.subtours)
    )
    return float(
        2 * tours + per_leg[day.stops["origin"], day.stops["mode"], day.stops["zone"]].sum()
    )
