"""Parameters that lie between two bounds."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calib.problem.space.parameter import Parameter
from calib.support.arrays import Array
from calib.support.errors import whole_number

MOST_PARAMETERS = 20_000


class Real(Parameter, kind="real"):
    """A number between `low` and `high`.

    `log=True` searches by ratios, for a range that spans orders of magnitude. `start` is where the
    search begins (by default the middle). `size` makes it a vector, passed as an array; the bounds
    and the start may then be arrays too.
    """

    _margin = 0.0

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        *,
        log: bool = False,
        start: ArrayLike | None = None,
        size: int | None = None,
    ) -> None:
        self.size = _vector_size(size, low, high, start)
        self.width = self.size or 1
        if log not in (True, False):
            raise ValueError(f"log is {log!r}, but must be true or false, without quotes.")
        self.log = bool(log)
        self.low, self.high = self._numbers("low", low), self._numbers("high", high)
        self.start = None if start is None else self._numbers("start", start)
        self._check_range()
        self._bottom = self._forward(self.low - self._margin)
        self._span = self._forward(self.high + self._margin) - self._bottom
        self._origin = super().origin() if self.start is None else self.encode(self.start)

    def __repr__(self) -> str:
        given = [f"{key}={value}" for key, value in self.describe().items() if key != "type"]
        return f"{type(self).__name__}({', '.join(given)})"

    def origin(self) -> Array:
        return self._origin

    def decode(self, coordinates: Array) -> Any:
        values = self._values(coordinates)
        return values if self.size else values.item()

    def encode(self, value: Any) -> Array:
        return (self._forward(np.asarray(value, float)) - self._bottom) / self._span

    def describe(self) -> dict[str, Any]:
        numbers = {"low": self.low, "high": self.high, "start": self.start}
        described = {
            key: given.tolist() if self.size else given.item()
            for key, given in numbers.items()
            if given is not None
        }
        return {"type": self.kind, **described, "log": self.log, "size": self.size}

    def _values(self, coordinates: Array) -> Array:
        values = self._bottom + self._span * coordinates
        values = np.minimum(np.maximum(np.exp(values) if self.log else values, self.low), self.high)
        if self.start is None:
            return values
        return np.where(coordinates == self._origin, self.start, values)

    def _forward(self, values: Array) -> Array:
        return np.log(np.where(values > 0, values, np.nan)) if self.log else values

    def _numbers(self, name: str, given: Any) -> Array:
        numbers = np.asarray(given)
        if numbers.dtype.kind not in "iuf" or not np.isfinite(numbers).all():
            raise ValueError(
                f"{name} is {given!r}, but must be a finite number. "
                "For a parameter without bounds, pass a scipy.stats prior."
            )
        if numbers.shape not in ((), (self.width,)):
            raise ValueError(
                f"{name} has shape {numbers.shape}, but the vector has {self.width} entries. "
                "Give one number, or one for each entry."
            )
        return np.full(self.width, numbers, float)

    def _check_range(self) -> None:
        with np.errstate(over="ignore"):
            spans = self.high - self.low
        rules = [
            (spans < 0, "is reversed: low must be below high. Swap the bounds"),
            (spans == 0, "is empty: low must be below high. To hold it fixed, give a bare number"),
            (np.isinf(spans), "is wider than a float can hold. Narrow it"),
            (
                self.log & (self.low <= 0),
                "reaches zero, but a log range must be positive. Raise low, or drop log=True",
            ),
        ]
        if self.start is not None:
            outside = (self.start < self.low) | (self.start > self.high)
            rules.append((outside, f"must hold start={self.start[outside.argmax()]:g}. Move one"))
        for broken, problem in rules:
            if broken.any():
                at = broken.argmax()
                raise ValueError(f"The range ({self.low[at]:g}, {self.high[at]:g}) {problem}.")


class Integer(Real, kind="integer"):
    """A whole number from `low` to `high`, both included. The options are those of `Real`."""

    lattice = True
    _margin = 0.5  # so that the end values own as much of the cube as the others

    def snap(self, coordinates: Array) -> Array:
        return self.encode(self._values(coordinates))

    def _values(self, coordinates: Array) -> Array:
        return np.rint(super()._values(coordinates)).astype(np.int64)

    def _numbers(self, name: str, given: Any) -> Array:
        numbers = super()._numbers(name, given)
        if (numbers != np.rint(numbers)).any() or (abs(numbers) > 2**53).any():
            raise ValueError(
                f"{name} is {given!r}, but an Integer needs a whole number up to 2**53. "
                "Round it, or use Real."
            )
        return numbers


def _vector_size(size: int | None, *numbers: Any) -> int | None:
    if size is None:
        size = next((len(given) for given in numbers if np.ndim(given) > 0), None)
    if size is not None and whole_number("size", size, 1) > MOST_PARAMETERS:
        raise ValueError(f"size is {size}, past the limit of {MOST_PARAMETERS}. Search fewer.")
    return None if size is None else int(size)
