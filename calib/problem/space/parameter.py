"""What every kind of parameter provides."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtr

from calib.support.arrays import Array

Params = dict[str, Any]

# A prior without bounds is laid on the cube by its normal score: u = 0.5 + NORMAL_SPREAD * z.
# Outputs then stay as smooth in u as they are in the parameter, out to five standard deviations.
NORMAL_SPREAD = 0.1


class Parameter(ABC):
    """A map between `width` coordinates of the unit cube and a value for the simulator."""

    kinds: ClassVar[dict[str, type["Parameter"]]] = {}
    kind: ClassVar[str]  # its `type` in a description

    width: int = 1
    lattice: bool = False  # only some points are allowed, and `snap` finds them
    normal: bool = False  # the prior on the cube is normal around 0.5 instead of uniform
    flat: bool = True  # no value is preferred, so the prior has no say in `best`

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls.kind, Parameter.kinds[kind] = kind, cls

    @abstractmethod
    def decode(self, coordinates: Array) -> Any:
        """The value at `coordinates`, of shape (width,)."""

    @abstractmethod
    def encode(self, value: Any) -> Array:
        """The coordinates of a value: outside [0, 1] if it is out of range, NaN if it has none."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Plain data: the `type` and the constructor's arguments."""

    def origin(self) -> Array:
        """The coordinates at which a search starts."""
        return np.full(self.width, 0.5)

    def at_scores(self, scores: Array) -> Array:
        """The coordinates at which the prior has these normal scores."""
        return (0.5 + NORMAL_SPREAD * scores).clip(0, 1) if self.normal else ndtr(scores)

    def snap(self, coordinates: Array) -> Array:
        """Each row of `coordinates` moved to an allowed point."""
        if not self.lattice:
            return coordinates
        return np.reshape([self.encode(self.decode(row)) for row in coordinates], coordinates.shape)
