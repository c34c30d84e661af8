"""Turn a table of people into numbers, and fill in what it does not say."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from .codes import MISSING, WEEK, WEEKEND, numbers_in
from .diaries import Diaries
from .leaves import Leaves
from .levels import levels_in, read_levels

MOST_INDICATORS = 8  # a feature with more categories becomes one ordered column
RANK = " (rank)"
FLAGS = {"no": "0", "false": "0", "yes": "1", "true": "1"}
NEVER_NEGATIVE = ("age", "children", "household_size")
MOST_DONORS = 10_000
MOST_PATTERNS = 2048
MOST_FEATURES = 60  # a pattern of missing features is the bits of one integer


@dataclass(frozen=True)
class Number:
    name: str
    low: float
    high: float

    @property
    def columns(self) -> list[str]:
        return [self.name]

    def read(self, column: pd.Series) -> np.ndarray:
        """Values held to the range of the diaries, which is how top codes apply; NaN if unknown."""
        if not pd.api.types.is_numeric_dtype(column) and {self.low, self.high} <= {0, 1}:
            column = column.astype("string").str.lower().replace(FLAGS)
        values = numbers_in(column).to_numpy(np.float32, na_value=np.nan, copy=True)
        if self.low >= 0:
            negative = np.flatnonzero(values < 0)
            values[negative[np.isin(values[negative], MISSING)]] = np.nan
        if self.name in NEVER_NEGATIVE and (values < 0).any():
            raise ValueError(
                f"{self.name!r} holds {np.nanmin(values):g}; expected 0 or more. Leave a cell "
                "empty where its value is unknown."
            )
        if self.name == "age" and (values <= self.low - 1).any():
            youngest = f"{self.low:g}, the youngest age in the diaries"
            warnings.warn(f"People under {youngest}, are treated as that old.", stacklevel=2)
        return values.clip(self.low, self.high, out=values)

    def expand(self, values: np.ndarray, out: np.ndarray) -> None:
        out[0] = values


@dataclass(frozen=True, eq=False)
class Category:
    name: str
    levels: tuple[str, ...]
    columns: list[str]
    coding: np.ndarray  # columns by levels

    def read(self, column: pd.Series) -> np.ndarray:
        return read_levels(self.name, self.levels, column)

    def expand(self, values: np.ndarray, out: np.ndarray) -> None:
        self.coding.astype(np.float32).take(values.astype(np.intp), axis=1, out=out, mode="clip")


class Features:
    """The numeric coding of people, learned from diaries.

    What a person lacks is copied from a diarist who resembles them in what they do have, so an
    80-year-old of unknown employment is seldom sent to work. Resemblance is a regression tree
    from the known features to the missing ones, grown when that pattern is first met.
    """

    def __init__(self, diaries: Diaries, rng: np.random.Generator) -> None:
        learned = (_learn(name, diaries) for name in diaries.people)
        self.features = [feature for feature in learned if feature is not None]
        if len(self.features) > MOST_FEATURES:
            raise ValueError(
                f"The diaries have {len(self.features)} features; the limit is {MOST_FEATURES}. "
                "Keep those that matter with `diaries.select`."
            )
        self.columns = [column for feature in self.features for column in feature.columns]
        donors = rng.permutation(len(diaries))[:MOST_DONORS]
        everyone = self.read(diaries.people)
        self._values, self._weights = everyone[:, donors], diaries.weights[donors]
        self._known = ~np.isnan(self._values)
        for values, known, source in zip(self._values, self._known, everyone, strict=True):
            values[~known] = rng.choice(source[~np.isnan(source)], (~known).sum())
        self._trees: dict[int, tuple[Leaves, np.ndarray]] = {}

    def encode(self, people: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        """A float32 matrix of people by `columns`, without gaps. It has at least one column."""
        return self.expand(self.filled(self.read(people), rng))

    def filled(self, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What `read` gave, with its gaps filled in place."""
        pattern = np.zeros(values.shape[1], np.int64)
        for bit, row in enumerate(values):
            pattern[np.isnan(row)] |= 1 << bit
        gaps = np.flatnonzero(pattern)
        for bits, rows in pd.Series(gaps).groupby(pattern[gaps]).indices.items():
            self._fill(values, gaps[rows], int(bits), rng)
        return values

    def expand(self, values: np.ndarray) -> np.ndarray:
        return self._expand(values, np.arange(len(values)))

    def read(self, people: pd.DataFrame) -> np.ndarray:
        """Features by people: numbers, or positions among the levels; NaN where unknown."""
        values = np.full((len(self.features), len(people)), np.nan, np.float32)
        for row, feature in zip(values, self.features, strict=True):
            if feature.name in people:
                row[:] = feature.read(people[feature.name])
        return values

    def _expand(self, values: np.ndarray, which: np.ndarray) -> np.ndarray:
        bounds = np.cumsum([0, *(len(self.features[i].columns) for i in which)])
        matrix = np.zeros((max(bounds[-1], 1), values.shape[1]), np.float32)
        for i, low, high in zip(which, bounds, bounds[1:], strict=False):
            self.features[i].expand(values[i], matrix[low:high])
        return matrix.T

    def _fill(
        self, values: np.ndarray, rows: np.ndarray, bits: int, rng: np.random.Generator
    ) -> None:
        lacking = (bits >> np.arange(len(values))) & 1
        missing, present = np.flatnonzero(lacking), np.flatnonzero(1 - lacking)
        if bits not in self._trees:
            if len(self._trees) == MOST_PATTERNS:
                self._trees.popitem()
            self._trees[bits] = self._grow(missing, present)
        leaves, donors = self._trees[bits]
        drawn = donors[leaves.draw(self._expand(values.take(rows, axis=1), present), rng)]
        for i in missing:
            values[i, rows] = self._values[i, drawn]

    def _grow(self, missing: np.ndarray, present: np.ndarray) -> tuple[Leaves, np.ndarray]:
        complete = self._known[missing].all(axis=0)
        donors = np.flatnonzero(complete | ~complete.any())
        values, weights = self._values[:, donors], self._weights[donors]
        x, y = self._expand(values, present), self._expand(values, missing)
        tree = DecisionTreeRegressor(min_samples_leaf=25, random_state=0)
        return Leaves([tree.fit(x, standardise(y), weights)], x, weights), donors


def standardise(x: np.ndarray) -> np.ndarray:
    spread = x.std(axis=0, dtype=float)
    return (x - x.mean(axis=0, dtype=float)) / np.where(spread > 0, spread, 1)


def _learn(name: str, diaries: Diaries) -> Number | Category | None:
    """How to code a feature, or None where no diary has a value for it."""
    column = diaries.people[name]
    if name == "day":
        coding = np.vstack([WEEKEND, np.eye(len(WEEK))[[0, 1, 5]]])
        day = Category(name, WEEK, ["weekend", "day=sunday", "day=monday", "day=friday"], coding)
        return None if np.isnan(day.read(column)).all() else day
    if name not in ("state", "sex") and pd.api.types.is_numeric_dtype(column):
        known = column[np.isfinite(column.astype(float))]
        return Number(name, float(known.min()), float(known.max())) if len(known) else None
    levels = levels_in(name, column)
    if not levels:
        return None
    if len(levels) > MOST_INDICATORS:
        ranks = _rank_levels(read_levels(name, levels, column), len(levels), diaries)
        return Category(name, levels, [name + RANK], ranks[None])
    skip = 1 if len(levels) == 2 else 0
    columns = [f"{name}={level}" for level in levels[skip:]]
    return Category(name, levels, columns, np.eye(len(levels))[skip:])


def _rank_levels(codes: np.ndarray, count: int, diaries: Diaries) -> np.ndarray:
    """Order categories along the direction in which their mean time use differs most."""
    known = ~np.isnan(codes)
    level, totals = codes[known].astype(int), diaries.days.totals()[known]
    sums = np.column_stack([np.bincount(level, t - t.mean(), count) for t in totals.T])
    means = sums / (np.bincount(level, minlength=count)[:, None] + 50)  # small groups are shrunk
    return np.linalg.svd(means, full_matrices=False)[0][:, 0].argsort().argsort()
