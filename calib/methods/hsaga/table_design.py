"""The runs that an interpolation table needs, all of them allowed points."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from calib.problem.space.allocation import Allocation
from calib.problem.space.space import Space
from calib.support.arrays import Array

_LEVELS = ((26, 5), (11, 5), (9, 4), (7, 3), (5, 2), (3, 2), (3, 1), (2, 1))  # single and pair
_BUDGET_SHARE = 0.75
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
        self._points, self._misses = points, targets - self._look_up(points)
        return self

    def predict(self, points: Array) -> Array:
        """A table has no place for later runs, so its misses there are spread by distance."""
        weights = (cdist(points, self._points, "sqeuclidean") + 1e-12) ** -3.0
        return self._look_up(points) + weights @ self._misses / weights.sum(axis=1, keepdims=True)

    def _look_up(self, points: Array) -> Array:
        return self._table.predict(self._box.shares(points))


def affordable_levels(table: Any, space: Space, runs: int | None) -> list[int]:
    """The finest design, up to the paper's, that leaves some of `runs` to search with."""
    inputs = Box(space).dimension
    pairs = inputs * (inputs - 1) // 2 if table.order == 2 else 0
    sizes = [1 + inputs * (single - 1) + pairs * pair**2 for single, pair in _LEVELS]
    room = min(_MOST_ENTRIES, np.inf if runs is None else runs)
    if sizes[-1] > room:
        raise ValueError(
            f"{table!r} needs at least {sizes[-1]} runs for {inputs} inputs, and the search has "
            f"room for {room}. Raise the budget, search fewer parameters, or use a surrogate that "
            "takes scattered points, such as GaussianProcess()."
        )
    fitting = (
        one for one, size in zip(_LEVELS, sizes, strict=True) if size <= _BUDGET_SHARE * room
    )
    return list(next(fitting, _LEVELS[-1]))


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
