"""Whole diaries, matched within strata and reweighted: the generator that takes parameters."""

from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from .._checks import whole_number
from .codes import WEEKEND
from .days import Days
from .diaries import Diaries
from .features import Category, Features
from .leaves import SAMPLE, Leaves, grow
from .matching import DIARIES_A_TREE, Matching
from .policy import Policy
from .shifts import Shifts

AGE_BANDS = np.array([3, 6, 12, 15, 18, 25, 45, 65, 75])  # the age at which each new band begins
KEYS = ("employed", "age", "employment", "weekend")  # a stratum; the last gives way first
_RADIX = 16  # more than the values of any key


class StratifiedForest(Matching):
    """`Forest`, but only among diarists of the person's age band, employment and kind of day.

    So nobody does what no diarist of their kind did. Where the diaries have no such stratum,
    the nearest stands in. `smoothing` is the least number of diaries in a leaf.
    """

    policy = Policy()

    def __init__(self, *, trees: int = 20, smoothing: int = 20) -> None:
        self.trees = whole_number("trees", trees)
        self.smoothing = whole_number("smoothing", smoothing)

    def adjusted(self, shifts: Shifts, policy: Policy) -> Self:
        """A copy whose diaries are reweighted and stretched, and whose days obey the policy."""
        self._require_fit()
        new, tilt, young = copy(self), shifts.tilt(self.days), self.children
        new.days, new.policy = shifts.stretch(self.days), policy
        new._forests = [(rows, leaves.reweighted(tilt[rows])) for rows, leaves in self._forests]
        new.children = replace(
            young, days=shifts.stretch(young.days), weights=young.weights * shifts.tilt(young.days)
        )
        return new

    def _fit(self, diaries: Diaries, rng: np.random.Generator) -> None:
        super()._fit(diaries, rng)
        self.features = Features(diaries, rng)
        values = self.features.filled(self.features.read(diaries.people), rng)
        x, totals = self.features.expand(values), diaries.days.totals()
        self._strata, stratum = np.unique(self._keys(values).T, axis=0, return_inverse=True)
        self._weights = np.bincount(stratum.ravel(), diaries.weights)
        tree = DecisionTreeRegressor(min_samples_leaf=self.smoothing, max_features=0.5)
        self._forests = []
        for rows in _rows_by(stratum.ravel()).values():
            splits = SAMPLE * len(rows) >= 2 * self.smoothing
            trees = grow(
                tree, x[rows], totals[rows], self.trees if splits else 1, DIARIES_A_TREE, rng
            )
            self._forests.append((rows, Leaves(trees, x[rows], diaries.weights[rows])))

    def _everyones(self, people: pd.DataFrame, rng: np.random.Generator) -> Days:
        return self.policy.apply(super()._everyones(people, rng), rng.spawn(1)[0])

    def _match(self, people: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        stated = self.features.read(people)
        values = self.features.filled(stated.copy(), rng)
        x, matched = self.features.expand(values), np.empty(len(people), np.int32)
        for stratum, who in _rows_by(self._nearest(self._keys(stated), self._keys(values))).items():
            rows, leaves = self._forests[stratum]
            matched[who] = rows[leaves.draw(x[who], rng)]
        return matched

    def _keys(self, values: np.ndarray) -> np.ndarray:
        """`KEYS` by people; -1 where unknown."""
        keys = dict.fromkeys(KEYS, np.full(values.shape[1], -1))
        for feature, row in zip(self.features.features, values, strict=True):
            code, found = np.nan_to_num(row).astype(int), {}
            if not isinstance(feature, Category):
                found = (
                    {"age": AGE_BANDS.searchsorted(row, "right")} if feature.name == "age" else {}
                )
            elif feature.name == "day":
                found = {"weekend": WEEKEND[code]}
            elif feature.name == "employment":
                employed = np.array(feature.levels) == "employed"
                found = {"employed": employed[code], "employment": code.clip(max=_RADIX - 2)}
            keys |= {name: np.where(np.isnan(row), -1, key) for name, key in found.items()}
        return np.array(list(keys.values()))

    def _nearest(self, stated: np.ndarray, filled: np.ndarray) -> np.ndarray:
        """Each person's stratum. What they state counts before what was filled in for them."""
        both = np.vstack([stated, filled])
        shape = (_RADIX,) * len(both)
        which, kinds = pd.factorize(np.ravel_multi_index(tuple(both + 1), shape))
        keys = np.array(np.unravel_index(kinds, shape))[:, :, None] - 1
        gaps = np.abs(keys - np.tile(self._strata, 2).T[:, None]) * (keys >= 0)
        ordered = np.array(KEYS * 2)[:, None, None] == "age"
        gaps = np.where(ordered, gaps, gaps > 0)
        smaller = np.broadcast_to(-self._weights, gaps.shape[1:])
        return np.lexsort([smaller, *gaps[::-1]])[:, 0][which]


def _rows_by(group: np.ndarray) -> dict[int, np.ndarray]:
    return dict(sorted(pd.Series(group).groupby(group).indices.items()))
