"""The runs that an interpolation table needs, all of them allowed points."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import clone

from calib.methods.starting import tried
from calib.methods.visits import among
from calib.problem.space.allocation import Allocation
from calib.problem.space.space import Space
from calib.records.history import History
from calib.support.arrays import Array

_LEVELS = ((26, 5), (11, 5), (9, 4), (7, 3), (5, 2), (3, 2), (3, 1), (2, 1))  # single and pair
TRAINING_SHARE = 0.4  # of the search's runs
_MOST_ENTRIES = 20_000
_PRIOR_REACH = 0.3  # three standard deviations of a prior without bounds


@dataclass(frozen=True)
class Box:
    """Coordinates in which every corner is an allowed point, as a table's design needs.

    The paper's table varies groups from a base of no doses at all, which breaks the total. Here
    the groups, smallest first, each take a share of what they still can, and the largest takes
    the rest: the base is "all to the largest".
    """

    space: Space

    @property
    def dimension(self) -> int:
        return self.space.dimension - len(self.space.allocations)

    def points(self, shares: Array) -> Array:
        points = np.zeros((len(shares), self.space.dimension))
        points[:, self._free()] = 0.5 + (shares - 0.5) * self._widths()
        for columns, allocation in self.space.allocations:
            _walk(allocation, points[:, columns], to_shares=False)
        return self.space.snap(points)

    def shares(self, points: Array) -> Array:
        shares = points.copy()
        for columns, allocation in self.space.allocations:
            _walk(allocation, shares[:, columns], to_shares=True)
        return (0.5 + (shares[:, self._free()] - 0.5) / self._widths()).clip(0, 1)

    def _free(self) -> Array:
        largest = [columns.start + _order(one)[-1] for columns, one in self.space.allocations]
        return np.delete(np.arange(self.space.dimension), largest)

    def _widths(self) -> Array:
        return np.where(self.space.normal, 2 * _PRIOR_REACH, 1.0)[self._free()]


class Tabulated:
    """A table on its design, behind the `fit` and `predict` of points in the cube."""

    def __init__(self, table: Any, space: Space, levels: list[int]) -> None:
        self._table, self._box = table, Box(space)
        self._shares = table.design(
            np.ones(self._box.dimension), levels=levels[0], pair_levels=levels[1]
        )
        self.design = self._box.points(self._shares)

    def fit(self, points: Array, targets: Array) -> "Tabulated":
        """Each entry is the mean of the runs nearest to it: its own, unless those failed."""
        gaps = cdist(self.design, points)
        targets = targets.reshape(len(points), -1)
        nearest = gaps <= gaps.min(axis=1, keepdims=True) + 1e-12
        entries = nearest @ targets / nearest.sum(axis=1, keepdims=True)
        self._table.fit(self._shares, entries)
        return self

    def predict(self, points: Array) -> Array:
        return self._table.predict(self._box.shares(points))


class StudiedTable:
    """A table on the finest design among a study's runs, for `surrogates.compare` to score."""

    def __init__(self, table: Any, history: History) -> None:
        self._table, self._space, self._tried = table, history.space, tried(history)

    def on_design(self, points: Array) -> Array:
        return among(points, self._tabulated.design)

    def fit(self, points: Array, targets: Array) -> "StudiedTable":
        self._tabulated.fit(points, targets)
        return self

    def predict(self, points: Array) -> Array:
        return self._tabulated.predict(points)

    @cached_property
    def _tabulated(self) -> Tabulated:
        for levels, size in zip(_LEVELS, _sizes(self._table, self._space), strict=True):
            if size <= _MOST_ENTRIES:
                tabulated = Tabulated(clone(self._table), self._space, list(levels))
                if among(tabulated.design, self._tried).all():
                    return tabulated
        raise ValueError(
            f"The runs do not hold the design of {self._table!r}. Score it on a study that it "
            f"searched, with method=Hsaga({self._table!r})."
        )


def affordable_levels(table: Any, space: Space, runs: int | None) -> list[int]:
    """The finest design, up to the paper's, that leaves some of `runs` to search with."""
    inputs, sizes = Box(space).dimension, _sizes(table, space)
    room = min(_MOST_ENTRIES, np.inf if runs is None else runs)
    if sizes[-1] > room:
        raise ValueError(
            f"{table!r} needs at least {sizes[-1]} runs for {inputs} inputs, and the search has "
            f"room for {room}. Raise the budget, search fewer parameters, or use a surrogate that "
            "takes scattered points, such as GaussianProcess()."
        )
    fitting = (
        one for one, size in zip(_LEVELS, sizes, strict=True) if size <= TRAINING_SHARE * room
    )
    return list(next(fitting, _LEVELS[-1]))


def _sizes(table: Any, space: Space) -> list[int]:
    inputs = Box(space).dimension
    pairs = inputs * (inputs - 1) // 2 if table.order == 2 else 0
    return [1 + inputs * (single - 1) + pairs * pair**2 for single, pair in _LEVELS]


def _order(allocation: Allocation) -> Array:
    return np.argsort(allocation.caps, kind="stable")


def _walk(allocation: Allocation, values: Array, *, to_shares: bool) -> None:
    """Turn shares into coordinates, or back, in place."""
    left, beyond = np.full(len(values), float(allocation.steps)), allocation.room.sum()
    for group in _order(allocation):
        beyond -= allocation.room[group]
        least = np.maximum(left - beyond, 0)
        span = np.minimum(left, allocation.room[group]) - least
        if to_shares:
            amount = values[:, group] * allocation.unit[group]
            values[:, group] = np.where(span > 0.5, (amount - least) / np.maximum(span, 0.5), 0)
        else:
            amount = least + values[:, group] * span
            values[:, group] = amount / allocation.unit[group]
        left -= amount
