"""A population that the user lists: a row for each person, with an age and a household."""

from dataclasses import dataclass, field
from os import PathLike
from typing import Self

import numpy as np
import pandas as pd

from .._digest import digest
from ..schedules.codes import EMPLOYMENT, SOURCES, SURVEY_COLUMNS, numbers_in, plain_people
from ..schedules.levels import read_levels
from ..tables import match_columns, read_table

OLDEST = 125
LARGEST_HOUSEHOLD = 1000  # room for a dormitory; any more is a code for "none"
LABELS = ["household", "household_id", "zone"]


@dataclass(frozen=True)
class Residents:
    """The table in order of address: by zone, then by household, with households shuffled."""

    digest: str
    seed: int
    table: pd.DataFrame = field(compare=False)  # indexed by each person's row in the user's
    household_start: np.ndarray = field(compare=False)

    @classmethod
    def read(cls, source: pd.DataFrame | str | PathLike[str], extra: list[str], seed: int) -> Self:
        """Keeps the features of the time-use survey and the `extra` ones, for schedules."""
        useful = [name for name in dict.fromkeys([*LABELS, *SOURCES, *extra]) if name != "day"]
        if not isinstance(source, pd.DataFrame):
            source = read_table(source, [], optional=[*useful, *SURVEY_COLUMNS], text=LABELS)
        table = plain_people(source).reset_index(drop=True)
        if not match_columns(table.columns, [], ["household"]):
            table = table.rename(columns={"household_id": "household", "householdid": "household"})
        names = match_columns(table.columns, ["age", "household"], useful)
        table = table[list(names)].rename(columns=names)
        table["age"] = numbers_in(table["age"]).astype(float)
        _refuse(table["age"], ~table["age"].between(0, OLDEST), f"years from 0 to {OLDEST}")

        _employed(table)  # refuses another coding now
        household = _codes(table["household"])
        zone = _codes(table["zone"]) if "zone" in table else np.zeros_like(household)
        sizes, home_zone = np.bincount(household), np.zeros(household.max(initial=-1) + 1, int)
        home_zone[household] = zone
        _refuse(table["household"], home_zone[household] != zone, "a household to lie in one zone")
        crowded = sizes[household] > LARGEST_HOUSEHOLD
        _refuse(table["household"], crowded, f"at most {LARGEST_HOUSEHOLD:,} people to share one")

        # Shuffled, since a table sorted by size or income would otherwise make neighbours of those.
        street = np.lexsort((np.random.default_rng(seed).permutation(len(sizes)), home_zone))
        order = np.argsort(np.argsort(street)[household], kind="stable")
        starts = np.concatenate([[0], np.cumsum(sizes[street])], dtype=np.int32)
        labelled = table.assign(household=household, zone=zone).sort_index(axis="columns")
        return cls(
            digest(labelled), seed, table.drop(columns=LABELS, errors="ignore").iloc[order], starts
        )

    @property
    def employed(self) -> np.ndarray:
        """1, 0, or NaN where the table does not say."""
        return _employed(self.table)

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """Values by address, put in the order of the user's table."""
        listed = np.empty_like(values)
        listed[self.table.index] = values
        return listed


def _employed(table: pd.DataFrame) -> np.ndarray:
    if "employment" not in table:
        return np.full(len(table), np.nan)
    kinds = tuple(dict.fromkeys(EMPLOYMENT.values()))
    kind = read_levels("employment", kinds, table["employment"])
    return np.where(np.isnan(kind), np.nan, kind == kinds.index("employed"))


def _codes(labels: pd.Series) -> np.ndarray:
    """Numbered in order of appearance."""
    codes, _ = pd.factorize(labels.mask(labels.isin([""])))
    _refuse(labels, codes < 0, "a label for everyone")
    return codes


def _refuse(column: pd.Series, wrong: np.ndarray | pd.Series, expected: str) -> None:
    for row in np.flatnonzero(wrong)[:1]:
        value = column.iloc[row]
        found = (
            f"no {column.name}" if pd.isna(value) or value == "" else f"the {column.name} {value}"
        )
        raise ValueError(f"Person {row + 1:,} of the table has {found}; expected {expected}.")
