"""A parameter that takes one of a few listed values."""

from typing import Any

import numpy as np

from calib.problem.space.parameter import Parameter
from calib.support.arrays import Array
from calib.support.errors import listing

MOST_VALUES = 100  # each but the first is a coordinate to learn


class Choice(Parameter, kind="choice"):
    """One of `values`, which are text, numbers or truth values, in no order and equally likely.

    Each value but the first has a coordinate, as in dummy coding. The largest coordinate wins, if
    it is past a threshold that leaves the first value its share of the cube.
    """

    lattice = True

    def __init__(self, values: Any) -> None:
        listed = [] if isinstance(values, str | set) or not np.iterable(values) else list(values)
        self.values = [one.item() if isinstance(one, np.generic) else one for one in listed]
        plain = all(isinstance(one, str | int | float) and one == one for one in self.values)
        if not plain or not 2 <= len(set(self.values)) == len(listed) <= MOST_VALUES:
            raise ValueError(
                f"values is {values!r:.200}, but must be a list of 2 to {MOST_VALUES} different "
                "names or numbers, such as ['flat', 'by age']. For anything else, list names and "
                "let the simulator look them up."
            )
        self.width = len(listed) - 1
        self._threshold = len(listed) ** (-1 / self.width)
        self.codes: Array = (self._threshold + np.eye(len(listed), self.width, -1)) / 2

    def __repr__(self) -> str:
        return f"Choice({self.values})"

    def origin(self) -> Array:
        return self.codes[0]

    def decode(self, coordinates: Array) -> Any:
        return self.values[self.places(coordinates[None])[0]]

    def encode(self, value: Any) -> Array:
        listed = np.ndim(value) == 0 and value in self.values
        return self.codes[self.values.index(value)] if listed else np.full(self.width, np.nan)

    def snap(self, coordinates: Array) -> Array:
        return self.codes[self.places(coordinates)]

    def describe(self) -> dict[str, Any]:
        return {"type": self.kind, "values": self.values}

    def places(self, coordinates: Array) -> Array:
        """Each row's place among the values."""
        return (1 + coordinates.argmax(axis=1)) * (coordinates.max(axis=1) > self._threshold)

    def conformed(self, value: Any) -> Any:
        """The listed value that this stands for, as a table may have turned it into text."""
        equal = [one for one in self.values if np.ndim(value) == 0 and one == value]
        if found := equal or [one for one in self.values if str(one) == str(value)]:
            return found[0]
        raise ValueError(f"{value!r:.200} is not among the values {listing(self.values)}.")
