"""A simulated day as the nine summary statistics, and as tables of every tour and stop."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .alternatives import MOST_STOPS
from .city import LEAVE, MODES, PERIOD_BORDERS, PURPOSES, RETURN, Array
from .day import Columns, Day
from .population import TRAITS, People

_PURPOSES = pd.Index(PURPOSES, name="purpose")
_MODES = pd.Index(MODES, name="mode")
# The last class also holds everyone with more. Nobody makes exactly one trip.
_CLASSES = {
    "tours": pd.Index([0, 1, 2, 3, 4], name="tours"),
    "stops": pd.Index([0, 1, 2, 3, 4], name="stops"),
    "trips": pd.Index([0, 2, 3, 4, 5, 6, 7, 8], name="trips"),
}


class Diary(NamedTuple):
    """Everything that happened in a day. `person` and `tour` columns refer to the indexes."""

    people: pd.DataFrame
    tours: pd.DataFrame
    stops: pd.DataFrame


def summarise(day: Day, people: int) -> dict[str, pd.Series]:
    """Tours, stops and trips, each by person, by purpose and by mode.

    A tour is two trips, and a stop adds one by the stop's mode. A trip has its tour's purpose.
    """
    parent = day.stops["tour"]
    outputs = {}
    for column, size in ("person", people), ("purpose", len(PURPOSES)), ("mode", len(MODES)):
        tours = np.bincount(day.tours[column], minlength=size)
        tours += np.bincount(day.subtours[column], minlength=size)
        inherited = day.tours[column][parent]
        stops = np.bincount(day.stops.get(column, inherited), minlength=size)
        legs = np.bincount(inherited, minlength=size) if column == "purpose" else stops
        for name, counts in ("tours", tours), ("stops", stops), ("trips", 2 * tours + legs):
            outputs[f"{name}_by_{column}"] = _labelled(counts, name, column)
    return outputs


def _labelled(counts: Array, name: str, column: str) -> pd.Series:
    if column != "person":
        return pd.Series(counts, _PURPOSES if column == "purpose" else _MODES)
    classes = _CLASSES[name]
    people = np.bincount(np.minimum(counts, classes[-1]), minlength=classes[-1] + 1)
    return pd.Series(people[classes], classes)


def diary(day: Day, people: People) -> Diary:
    traits = {name: flags[people.profile] for name, flags in TRAITS.items()}
    places = {"home": people.home, "workplace": people.workplace, "school": people.school}
    timing, period = day.tours["timing"], day.subtours["period"]
    tours = [
        _tour_table(day.tours, LEAVE[timing], RETURN[timing], from_work=False),
        _tour_table(day.subtours, period, period, from_work=True),
    ]
    homeward, earlier = np.divmod(day.stops["half"], MOST_STOPS)
    stops = {
        "tour": day.stops["tour"],
        "homeward": homeward == 1,
        "from_destination": earlier + 1,
        **_categories(day.stops),
        "zone": day.stops["zone"],
        "minutes": day.stops["minutes"],
    }
    return Diary(
        pd.DataFrame(places | traits).rename_axis("person"),
        pd.concat(tours, ignore_index=True).rename_axis("tour"),
        pd.DataFrame(stops),
    )


def _tour_table(tours: Columns, first: Array, last: Array, *, from_work: bool) -> pd.DataFrame:
    return pd.DataFrame(
        {
            **{name: tours[name] for name in ("person", "origin", "destination")},
            **_categories(tours),
            "start_hour": PERIOD_BORDERS[first],
            "end_hour": PERIOD_BORDERS[last + 1],
            "from_work": from_work,
        }
    )


def _categories(columns: Columns) -> dict[str, pd.Categorical]:
    return {
        "purpose": pd.Categorical.from_codes(columns["purpose"], PURPOSES),
        "mode": pd.Categorical.from_codes(columns["mode"], MODES),
    }
