"""Look-up tables of single and pairwise effects (Jian et al. 2017, equations 2 to 5)."""

import warnings
from itertools import combinations, product
from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.interpolate import RegularGridInterpolator
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

_ROUNDING = 1e-9  # of an input's range
Effect = tuple[list[int], list[np.ndarray], np.ndarray]  # its inputs, their levels, its entries


class InterpolationTable(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """The value at a base point, plus the tabulated effect of each input and each pair.

    The base is the lowest value of every input. Order 1 needs runs in which one input at a time
    leaves the base; order 2 also needs a grid of runs for each pair of inputs. `design` lists
    them. Replicates are averaged, and values between entries are interpolated (bi)linearly.

    Args:
        order: 1 for the effects of single inputs, or 2 for those of pairs too.
    """

    def __init__(self, order: int = 2) -> None:
        self.order = order

    def design(
        self, upper: ArrayLike, lower: ArrayLike = 0, *, levels: int = 26, pair_levels: int = 5
    ) -> np.ndarray:
        """The points to run, a row each: 182 or 707 for seven inputs, as published.

        Each input takes `levels` evenly spaced values from `lower` to `upper`, so the base is run
        once for each input; every effect is measured from it, so it deserves the replicates.
        Each pair takes `pair_levels` values squared, above the base. The points may be rounded.
        """
        self._check_order()
        check_scalar(levels, "levels", Integral, min_val=2)
        check_scalar(pair_levels, "pair_levels", Integral, min_val=1)
        low, high = _bounds(lower, upper)
        axes, ticks = np.eye(len(low)), np.linspace(0, 1, levels)
        points = [tick * axis for axis in axes for tick in ticks]
        if self.order == 2:
            # Pair levels are among the single ones, so their single effects are looked up exactly.
            coarse = ticks[np.unique(np.arange(1, pair_levels + 1) * (levels - 1) // pair_levels)]
            grid = list(product(coarse[coarse > 0], repeat=2))
            points += [a * one + b * other for one, other in combinations(axes, 2) for a, b in grid]
        unit = np.array(points)
        return np.where(unit == 1, high, low + unit * (high - low))

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fill the table. Missing entries are an error; points it has no place for, a warning."""
        self._check_order()
        inputs, targets = validate_data(self, X, y, dtype=float, multi_output=True, y_numeric=True)
        points, replicate_of = np.unique(inputs, axis=0, return_inverse=True)
        values = pd.DataFrame(targets, dtype=float).groupby(replicate_of.ravel()).mean().to_numpy()
        lower, upper = points.min(axis=0), points.max(axis=0)
        effects, used = self._effects(points, values)
        if not used.all():
            warnings.warn(
                f"{(~used).sum()} of {len(used)} distinct points are off the design of an order-"
                f"{self.order} table and were ignored, such as {points[~used][0].tolist()}.",
                stacklevel=2,
            )
        self.lower_, self.upper_, self.base_value_, self.effects_ = lower, upper, values[0], effects
        self.output_shape_ = targets.shape[1:]
        return self

    def on_design(self, X: ArrayLike) -> np.ndarray:
        """Which rows the table has an entry for. The others can test it."""
        self._check_order()
        points, replicate_of = np.unique(check_array(X, dtype=float), axis=0, return_inverse=True)
        return self._effects(points, np.zeros((len(points), 1)))[1][replicate_of.ravel()]

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Look up each row, which must lie within the range of the design."""
        check_is_fitted(self)
        inputs = validate_data(self, X, dtype=float, reset=False)
        inside = np.clip(inputs, self.lower_, self.upper_)
        outside = np.abs(inputs - inside) > _ROUNDING * (self.upper_ - self.lower_)
        if outside.any():
            row, column = np.argwhere(outside)[0]
            raise ValueError(
                f"Input {column} is {inputs[row, column]:g} in row {row}, but the table runs from "
                f"{self.lower_[column]:g} to {self.upper_[column]:g}. Fit it on a wider design."
            )
        return _look_up(self.base_value_, self.effects_, inside).reshape(-1, *self.output_shape_)

    def _effects(self, points: np.ndarray, values: np.ndarray) -> tuple[list[Effect], np.ndarray]:
        """The effects in sorted, distinct points, and which of those they use."""
        lower, upper = points.min(axis=0), points.max(axis=0)
        if (points[0] > lower).any():
            raise self._off_design(f"the base point {lower.tolist()}, the lowest of every input")
        moved = points > lower
        effects: list[Effect] = []
        used = ~moved.any(axis=1)
        for order in range(1, self.order + 1):
            unexplained = values - _look_up(values[0], effects, points)
            of_order = np.flatnonzero(moved.sum(axis=1) == order)
            off_base = moved[of_order]
            for term in map(list, combinations(np.flatnonzero(upper > lower).tolist(), order)):
                rows = of_order[off_base[:, term].all(axis=1)]
                levels = points[rows][:, term]
                if not (levels == upper[term]).all(axis=1).any():
                    raise self._off_design(
                        f"a point with only the inputs {term} off the base, at their highest "
                        f"values {upper[term].tolist()}"
                    )
                kept = _complete_grid(levels)
                effects.append(
                    (term, *_tabulate(lower[term], levels[kept], unexplained[rows[kept]]))
                )
                used[rows[kept]] = True
        return effects, used

    def _check_order(self) -> None:
        if self.order not in (1, 2):
            raise ValueError(f"order is {self.order!r}; give 1 (single effects) or 2 (pairs too).")

    def _off_design(self, missing: str) -> ValueError:
        return ValueError(
            f"These points are not the design that an order-{self.order} table needs: they lack "
            f"{missing}. Run the points of InterpolationTable(order={self.order}).design(upper, "
            "lower), or use a surrogate that takes scattered points, such as EluNetwork."
        )


def _bounds(lower: ArrayLike, upper: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.asarray(lower, float), np.asarray(upper, float)
    if low.shape == high.shape or 1 in (low.size, high.size):
        low, high = np.broadcast_arrays(low, high)
        if low.ndim == 1 and low.size and (np.isfinite(high - low) & (low <= high)).all():
            return low, high
    raise ValueError(f"Give finite bounds for each input, not {lower!r} to {upper!r}.")


def _complete_grid(points: np.ndarray) -> np.ndarray:
    """Which points form a full grid that reaches the top corner, once stray levels are dropped."""
    rows = np.arange(len(points))
    while True:
        axes = [np.unique(column, return_counts=True) for column in points[rows].T]
        cells = np.prod([len(levels) for levels, _ in axes])
        if cells == len(rows):
            return rows
        _, axis, emptiest = min(
            (count * len(levels) / cells, axis, level)
            for axis, (levels, counts) in enumerate(axes)
            for level, count in zip(levels[:-1], counts[:-1], strict=True)
        )
        rows = rows[points[rows, axis] != emptiest]


def _tabulate(
    base: np.ndarray, points: np.ndarray, values: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """The levels and entries of one effect, which is zero where any of its inputs is at base."""
    grid = [np.union1d(start, column) for start, column in zip(base, points.T, strict=True)]
    entries = np.zeros([*map(len, grid), values.shape[1]])
    entries[tuple(map(np.searchsorted, grid, points.T))] = values
    return grid, entries


def _look_up(base_value: np.ndarray, effects: list[Effect], points: np.ndarray) -> np.ndarray:
    total = np.tile(base_value, (len(points), 1))
    for term, grid, entries in effects:
        total += RegularGridInterpolator(grid, entries)(points[:, term])
    return total
