"""A fixed total, shared out among groups.

A group's coordinate is its share of the most that it could get, so allowed points lie on a plane
through the cube. Amounts are counted in steps.
"""

from collections.abc import Mapping
from numbers import Real as Number
from typing import Any

import numpy as np
import pandas as pd

from calib.problem.space.parameter import Parameter
from calib.support import plain
from calib.support.arrays import Array
from calib.support.errors import listing, suggestion, whole_number

MOST_GROUPS = 2_000
MOST_STEPS = 10**12  # so that sums of coordinates are exact to well within one step


class Allocation(Parameter, kind="allocation"):
    """Whole numbers that sum to `total` exactly, each a multiple of `step` from 0 to its cap.

    With `caps` a sequence the value is an integer array. With a mapping of group names, or a
    labelled Series, it is a dict of those names. A cap may be infinite.
    """

    lattice = True

    def __init__(self, total: int, caps: Any, step: int = 1) -> None:
        self.total, self.step = whole_number("total", total, 1), whole_number("step", step, 1)
        self.names, self.caps = _groups(caps)
        self.width = len(self.caps)
        self.steps = self.total // self.step
        self._check_total()
        # The margin lets a cap such as 0.29 * 100 mean 29.
        self.room: Array = np.minimum(np.floor(self.caps / self.step + 1e-9), self.steps)
        self.unit: Array = np.maximum(self.room, 1)
        if self.room.sum() < self.steps:
            raise ValueError(
                f"The caps hold {int(self.room.sum()) * self.step:,} in steps of {self.step:,}, "
                f"less than the total of {self.total:,}. Lower it or the step, or raise a cap."
            )

    def __repr__(self) -> str:
        return f"Allocation(total={self.total}, caps={self.describe()['caps']}, step={self.step})"

    def pro_rata(self) -> Any:
        """The total in proportion to the caps: the usual baseline, and where searches start."""
        return self.decode(self.origin())

    def origin(self) -> Array:
        weights = self.caps if np.isfinite(self.caps).all() else self.room
        return self.snap((weights / weights.sum() * self.steps / self.unit)[None])[0]

    def decode(self, coordinates: Array) -> Any:
        steps = self.nearest(coordinates[None] * self.unit)[0]
        return self.value(steps.astype(np.int64) * self.step)

    def encode(self, value: Any) -> Array:
        return self.amounts(value) / self.step / self.unit

    def snap(self, coordinates: Array) -> Array:
        return self.nearest(coordinates * self.unit) / self.unit

    def sample(self, rng: np.random.Generator, count: int) -> Array:
        """Coordinates of evenly random shares of the total, moved to within the caps."""
        shares = rng.dirichlet(np.ones(self.width), count)
        return self.nearest(shares * self.steps) / self.unit

    def allows(self, coordinates: Array) -> Array:
        """Which rows are allocations of this total in these steps."""
        steps = coordinates * self.unit
        whole = np.rint(steps)
        fits = (abs(steps - whole) <= 1e-14 * self.steps) & (whole <= self.room)
        return fits.all(axis=-1) & (whole.sum(axis=-1) == self.steps)

    def describe(self) -> dict[str, Any]:
        caps = [int(cap) if cap.is_integer() else cap for cap in self.caps.tolist()]
        named = caps if self.names is None else dict(zip(self.names, caps, strict=True))
        return {"type": self.kind, "total": self.total, "caps": named, "step": self.step}

    def value(self, amounts: Array) -> Any:
        """An amount for each group, in the form that the simulator gets."""
        if self.names is None:
            return amounts
        return dict(zip(self.names, amounts.tolist(), strict=True))

    def amounts(self, value: Any) -> Array:
        """A sequence or a mapping as an array, whatever its sum. A group left out gets nothing."""
        value = _labelled(value)
        if isinstance(value, Mapping) and self.names is not None:
            for name in value.keys() - self.names:
                raise ValueError(
                    f"{name!r} is not among the groups {listing(self.names)}."
                    f"{suggestion(name, self.names)}"
                )
            value = [value.get(name, 0) for name in self.names]
        amounts = np.asarray(value)
        if amounts.shape != (self.width,) or amounts.dtype.kind not in "iuf":
            raise ValueError(
                f"{value!r:.200} is no allocation. Give {self.width} numbers, one for each group."
            )
        return amounts

    def nearest(self, steps: Array) -> Array:
        """The allowed counts of steps nearest to each row."""
        exact = np.clip(steps + self._shift(steps), 0, self.room)
        whole = np.floor(exact)
        remainders = np.where(whole < self.room, exact - whole, -1)
        place = np.argsort(-remainders, axis=1, kind="stable").argsort(axis=1)
        return whole + (place < self.steps - whole.sum(axis=1, keepdims=True))

    def _shift(self, steps: Array) -> Array:
        """What to add to all groups so that, once clipped, they sum to the total.

        The clipped sum is piecewise linear in the shift, with a knot where a group starts to
        fill and another where it is full.
        """
        knots = np.hstack([-steps, self.room - steps])
        order = np.argsort(knots, axis=1, kind="stable")
        rows = np.arange(len(steps))[:, None]
        knots = knots[rows, order]
        filling = np.where(order < self.width, 1, -1).cumsum(axis=1)
        sums = (filling[:, :-1] * np.diff(knots)).cumsum(axis=1)
        piece = (sums[:, :-1] < self.steps).sum(axis=1, keepdims=True)
        excess = sums[rows, piece] - self.steps
        return knots[rows, piece + 1] - excess / np.maximum(filling[rows, piece], 1)

    def _check_total(self) -> None:
        if self.total % self.step:
            raise ValueError(
                f"total is {self.total:,}, which is no multiple of step={self.step:,}. "
                "Round the total, or use a step that divides it."
            )
        if self.steps > MOST_STEPS or self.total > 2**53:
            raise ValueError(
                f"total is {self.total:,}, past the limit of {MOST_STEPS:,} steps and of 2**53. "
                "Raise the step, or count in larger units."
            )


def _labelled(given: Any) -> Any:
    labelled = isinstance(given, pd.Series) and not isinstance(given.index, pd.RangeIndex)
    if labelled and not given.index.is_unique:
        raise ValueError(f"The groups {listing(given.index)} repeat a name. Rename one.")
    return given.to_dict() if labelled else given


def _groups(caps: Any) -> tuple[list[Any] | None, Array]:
    caps = _labelled(caps)
    names = list(caps) if isinstance(caps, Mapping) else None
    given = np.asarray(caps if names is None else list(caps.values()), dtype=object)
    if given.ndim != 1 or not 2 <= len(given) <= MOST_GROUPS:
        raise ValueError(
            f"caps is {caps!r:.200}, but must hold the most that each of 2 to {MOST_GROUPS:,} "
            "groups may get, such as {'children': 300, 'adults': 900}."
        )
    for name, cap in zip(names or range(len(given)), given, strict=True):
        if isinstance(cap, bool) or not isinstance(cap, Number) or not float(cap) >= 0:
            raise ValueError(f"The cap of group {name!r} is {cap!r}. Give a number of at least 0.")
        if plain.copy(name) != name:
            raise ValueError(
                f"The group name {name!r} cannot be stored. Name the groups by text or numbers, "
                "as caps.rename(str) does for a Series."
            )
    return names, given.astype(float)
