"""Where people's daily schedules put them when the warning comes."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._checks import finite_number, unknown
from .graph import Floats, Integers
from .inputs import Table, as_list, as_table, look_up

_DAY = 1440
_CLOCK = r"^\s*([01]?\d|2[0-3]):([0-5]\d)(?::[0-5]\d)?\s*$"


def whereabouts(
    schedules: Any,
    time: str,
    places: Mapping[str, Any] | None = None,
    addresses: Table | None = None,
) -> dict[Hashable, int]:
    """The people at each node at a time of day, ready to be an `Evacuation`'s `people`.

    Someone who is travelling, or anywhere else that has no node, counts as being at the last place
    of their day that has one, or failing that at the first.

    Args:
        schedules: Generated `Days`, or a table or its file with a row for each episode, in order of
            time, and the columns `person`, `location` and `start`, such as `"07:30"`.
        time: The time of day, such as `"14:00"`.
        places: For each location, such as `"school"`, its node, a list of nodes that share its
            people evenly, or a mapping from node to size.
        addresses: A table or its file with `person` and a column of nodes for each location where
            people have their own, such as `home` and `workplace`. Blanks fall back on `places`.
    """
    source = schedules.to_frame() if hasattr(schedules, "locations") else schedules
    episodes = as_table(source, "schedules", ["person", "location", "start"])
    locations = episodes["location"].astype("category")
    places = dict(places or {})
    for name in places.keys() - set(locations.cat.categories):
        raise ValueError(unknown("location", name, locations.cat.categories))
    own = _own_nodes(episodes, addresses)
    placed = own.notna() | locations.isin(list(places))
    now = _current(episodes, placed, _minutes(pd.Series([time]), "time")[0])
    people = own[now].value_counts(sort=False).to_dict()
    for name, count in locations[now][own[now].isna()].value_counts(sort=False).items():
        if count:
            nodes, sizes = _sizes(name, places[name])
            for node, share in zip(nodes, apportion(count, sizes).tolist(), strict=True):
                people[node] = people.get(node, 0) + share
    return people


def apportion(total: int, weights: Floats) -> Integers:
    """Whole numbers in proportion to the weights, by largest remainders."""
    exact = total * weights / weights.sum()
    whole = np.floor(exact).astype(np.intp)
    whole[np.argsort(whole - exact, kind="stable")[: total - whole.sum()]] += 1
    return whole


def _own_nodes(episodes: pd.DataFrame, addresses: Table | None) -> pd.Series:
    """The node of each episode that takes place at one of its person's addresses."""
    nodes = pd.Series(None, episodes.index, object)
    if addresses is None:
        return nodes
    locations = [str(name) for name in episodes["location"].astype("category").cat.categories]
    table = as_table(addresses, "addresses", ["person"], locations, ["person", *locations])
    if not (columns := [name for name in locations if name in table]):
        raise ValueError(f"The addresses need a column for a location, one of {locations}.")
    people = pd.Index(table["person"])
    if not people.is_unique:
        raise ValueError(f"Person {people[people.duplicated()][0]!r} has two rows of addresses.")
    codes, names = episodes["person"].factorize()
    rows = look_up(people, names)[codes]
    for name in columns:
        there = (episodes["location"] == name).to_numpy() & (rows >= 0)
        nodes[there] = table[name].convert_dtypes().to_numpy(object)[rows[there]]
    return nodes


def _current(episodes: pd.DataFrame, placed: pd.Series, minute: int) -> Integers:
    """For each person, the row of the placed episode that counts at this minute of the clock."""
    person, names = episodes["person"].factorize()
    start = pd.Series(_minutes(episodes["start"], "A start"))
    dawn = start.groupby(person).transform("first")  # a survey's day need not start at midnight
    elapsed = (start - dawn) % _DAY
    if (back := elapsed.groupby(person).diff() < 0).any():
        raise ValueError(
            f"The episodes of person {names.tolist()[person[back][0]]!r} are out of order or last "
            "over 24 hours. Give one day for each person, sorted by time."
        )
    rows = episodes.index.to_series().where(placed)
    latest = rows.where(elapsed <= (minute - dawn) % _DAY).groupby(person).last()
    current = latest.fillna(rows.groupby(person).first())
    if (nowhere := current.isna().to_numpy()).any():
        visited = episodes["location"][person == nowhere.argmax()].unique().tolist()
        raise ValueError(
            f"Person {names.tolist()[nowhere.argmax()]!r} is only ever at {visited}, which have no "
            "node. Add one of them to `places` or `addresses`."
        )
    return current.to_numpy(np.intp)


def _minutes(clock: pd.Series, what: str) -> Integers:
    codes, distinct = clock.factorize(use_na_sentinel=False)
    parts = pd.Series(distinct).astype(str).str.extract(_CLOCK).astype(float)
    if (wrong := parts[0].isna().to_numpy()).any():
        raise ValueError(f"{what} is {distinct.tolist()[wrong.argmax()]!r}; give one like '07:30'.")
    return (60 * parts[0] + parts[1]).to_numpy(np.intp)[codes]


def _sizes(location: str, given: Any) -> tuple[list[Hashable], Floats]:
    by_node = dict(given.items()) if hasattr(given, "items") else dict.fromkeys(as_list(given), 1)
    sizes = np.array([finite_number(f"The size of {node!r}", n) for node, n in by_node.items()])
    if not sizes.sum() > 0 or sizes.min() < 0:
        raise ValueError(f"{location!r} has the places {given!r}; give some with a positive size.")
    return list(by_node), sizes
