"""Anyone's own diaries, from a plain table with a row for each episode."""

import warnings
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from ..tables import match_columns, read_table
from .atus import FILE_NAME, read_atus
from .codes import numbers_in, plain_people
from .days import CLOCK, DAWN, DAY, Days, offsets_of
from .diaries import Diaries
from .population import ID_NAMES, find_id

EPISODE = ("activity", "location", "start", "stop", "elapsed", "minutes")
SYNONYMS = {"end": "stop", "duration": "minutes"}
MOST_NAMES = 500  # of activities, and of locations; the survey's finest tier has about 430


def read_diaries(path: str | PathLike[str], people: str | PathLike[str] | None = None) -> Diaries:
    """The diaries in a table of episodes (see `diaries_from_table`), or in the survey's files."""
    if Path(path).is_dir() or FILE_NAME.fullmatch(Path(path).name):
        if people is not None:
            raise ValueError("The survey's files hold their own people. Add to them with `join`.")
        return read_atus(path if Path(path).is_dir() else Path(path).parent)
    episodes = read_table(path, text=[*ID_NAMES, "activity", "location", "start", "stop", "end"])
    return diaries_from_table(episodes, read_table(people, text=ID_NAMES) if people else None)


def diaries_from_table(episodes: pd.DataFrame, people: pd.DataFrame | None = None) -> Diaries:
    """Diaries from rows of `person`, `activity`, and `start` (a clock time) or `minutes`.

    With `minutes` alone, each person's rows run in order from 04:00. A diary that begins at
    another hour is wrapped round to begin at 04:00. `location`, `stop` and `weight` are optional.
    Other columns, here or in `people` (a row for each `person`), are features.
    """
    episodes = _named(episodes, ["activity"])
    for name in episodes.columns.intersection(["activity", "location"]):
        episodes[name] = episodes[name].astype("string").str.strip().replace("", pd.NA)
    for name in ("person", "activity"):
        for row in np.flatnonzero(episodes[name].isna())[:1]:
            raise ValueError(f"Episode {row + 1} of the table has no {name}. Fill it in.")
    features = _features(episodes)
    if people is not None:
        features = _with_people(features, _named(people, []).set_index("person"))
    features = plain_people(features)
    weights = numbers_in(features.pop("weight")) if "weight" in features else 1.0
    episodes["person"] = features.index.get_indexer(episodes["person"])
    episodes = _timed(episodes.sort_values("person", kind="stable"), features.index)
    activity, activities = _code(episodes["activity"])
    location, locations = _code(episodes.reindex(columns=["location"])["location"])
    offsets = offsets_of(np.bincount(episodes["person"], minlength=len(features)))
    minutes = episodes["minutes"].to_numpy(np.int16)
    days = Days(offsets, activity, location, minutes, activities, locations or ("unknown",))
    return Diaries(features, days, np.full(len(features), weights, dtype=float))


def _named(table: pd.DataFrame, required: list[str]) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(
            f"Got a {type(table).__name__}; give a DataFrame. `read_diaries` takes files."
        )
    table = table.rename(columns=str).reset_index(drop=True)
    table = table.rename(columns={find_id(table) or "person": "person"})
    names = match_columns(table.columns, ["person", *required], [*EPISODE, *SYNONYMS, "weight"])
    synonyms = {old: new for old, new in SYNONYMS.items() if new not in names.values()}
    return table.rename(columns=names).rename(columns=synonyms)


def _features(episodes: pd.DataFrame) -> pd.DataFrame:
    others = episodes.drop(columns=[*EPISODE, *SYNONYMS], errors="ignore")
    by_person = others.groupby("person", sort=False, observed=True)
    varying = by_person.nunique() > 1
    for name in varying.columns[varying.any()]:
        problem = f"{name!r} changes within the diary of {varying[name].idxmax()}"
        if name.lower() in ("weight", "day"):
            raise ValueError(f"{problem}. Give each day of a diary its own `person`.")
        warnings.warn(f"{problem}, so it is not used as a feature.", stacklevel=3)
    return by_person.first().loc[:, ~varying.any()]


def _with_people(features: pd.DataFrame, people: pd.DataFrame) -> pd.DataFrame:
    for person in people.index[people.index.duplicated()][:1]:
        raise ValueError(f"The table of people lists {person} twice. Keep one of the rows.")
    for person in features.index[~features.index.isin(people.index)][:1]:
        raise ValueError(f"{person!r} has a diary but no row in the table of people. Add one.")
    return features.assign(**people.reindex(features.index))


def _timed(episodes: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    """The episodes in order from 04:00, with their `minutes`."""
    if "minutes" in episodes:
        minutes = pd.to_numeric(episodes["minutes"], errors="coerce").astype(float)
        bad = ~(minutes.between(1, DAY) & (minutes % 1 == 0))
        for person, value in episodes.loc[bad, ["person", "minutes"]][:1].to_numpy(object):
            raise ValueError(
                f"An episode of {ids[person]} lasts {value!r}; expected whole minutes, 1 to {DAY}."
            )
        episodes = episodes.assign(minutes=minutes)
    if "start" in episodes:
        return _from_clock(episodes, ids)
    if "minutes" not in episodes:
        raise ValueError("The diaries have no times. Add a column `start` or `minutes`.")
    return episodes


def _from_clock(episodes: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    episodes = episodes.assign(start=_since_dawn(episodes["start"]))
    if "stop" in episodes:
        episodes["stop"] = _since_dawn(episodes["stop"])
    elif "minutes" in episodes:
        episodes["stop"] = (episodes["start"] + episodes["minutes"]) % DAY
    episodes = episodes.sort_values(["person", "start"], kind="stable")
    _check_joins(episodes, ids)
    # Whatever is under way at 04:00 opens the day as well as closing it.
    by_person = episodes.groupby("person")
    late = (by_person["start"].min() > 0).to_numpy()
    episodes = pd.concat([by_person.tail(1)[late].assign(start=0), episodes], ignore_index=True)
    episodes = episodes.sort_values(["person", "start"], kind="stable")
    end = episodes.groupby("person")["start"].shift(-1, fill_value=DAY)
    return episodes.assign(minutes=end - episodes["start"])


def _check_joins(episodes: pd.DataFrame, ids: pd.Index) -> None:
    twice = episodes.duplicated(["person", "start"])
    for person, start in episodes.loc[twice, ["person", "start"]][:1].to_numpy():
        raise ValueError(
            f"Two episodes of {ids[person]} start at {CLOCK[start]}. Keep one activity at a time, "
            "and give each day of a diary its own `person`."
        )
    if "stop" not in episodes:
        return
    starts = episodes.groupby("person")["start"]
    following = starts.shift(-1).fillna(starts.transform("first"))
    # As in the survey, an episode may run past 04:00; the next that starts then cuts it short.
    overruns = (following == 0) & (episodes["stop"] <= episodes["start"])
    broken = episodes.assign(following=following)[(episodes["stop"] != following) & ~overruns]
    for person, stop, start in broken[["person", "stop", "following"]][:1].to_numpy(int):
        raise ValueError(
            f"An episode of {ids[person]} stops at {CLOCK[stop]}, but the next starts at "
            f"{CLOCK[start]}. Correct the times, or fill a gap with an activity such as 'unknown'."
        )


def _since_dawn(times: pd.Series) -> np.ndarray:
    codes, values = pd.factorize(times, use_na_sentinel=False)
    pattern = r"(?i)^(?:.*\d[ T])?([01]?\d|2[0-8]):([0-5]\d)(?::00)? ?([ap])?(?:\.?m\.?)?$"
    parts = pd.Series([str(value).strip() for value in values], dtype=object).str.extract(pattern)
    for value in values[parts[0].isna().to_numpy()][:1]:
        raise ValueError(f"{times.name!r} holds {value!r}; expected a clock time such as 07:30.")
    hour, half = parts[0].astype(int), parts[2].fillna("").str.lower()
    hour = hour.where(half == "", hour % 12 + 12 * (half == "p"))
    return ((60 * hour + parts[1].astype(int) - DAWN) % DAY).to_numpy()[codes]


def _code(column: pd.Series) -> tuple[np.ndarray, tuple[str, ...]]:
    """Positions among the sorted names, or -1 where blank. Letter case makes no new name."""
    text = column.astype("string")
    codes, _ = pd.factorize(text.str.casefold(), sort=True)
    names = tuple(text[codes >= 0].groupby(codes[codes >= 0]).first())
    if len(names) > MOST_NAMES:
        raise ValueError(
            f"{column.name!r} has {len(names):,} different values; the limit is {MOST_NAMES}. "
            "Group them into kinds."
        )
    return codes.astype(np.int16), names
