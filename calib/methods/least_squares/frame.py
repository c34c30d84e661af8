"""The coordinates in which the model is built."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calib.arrays import Array
from calib.space.ranges import Real
from calib.space.space import Space

_STRONGEST_WARP = 10.0


@dataclass(frozen=True)
class Frame:
    """inputs = (log(1 + k u) / log(1 + k) - centre) / unit, for a point u of the cube.

    Rates and sizes usually act by ratios, so k takes a positive linear range halfway to a log one.
    """

    warp: Array  # k
    centre: Array
    unit: Array

    @classmethod
    def of(cls, space: Space) -> Self:
        """Centred on the start, in units of the prior's spread."""
        ratios = np.ones(space.dimension)
        for block in space.blocks:
            given = block.parameter
            if isinstance(given, Real) and not given.log and given.low.min() > 0:
                ratios[block.columns] = given.high / given.low
        warp = np.clip(np.sqrt(ratios), 1 + 1e-9, _STRONGEST_WARP) - 1
        uncentred = cls(warp, np.zeros(space.dimension), space.spread)
        return uncentred.zoomed(uncentred.inputs(space.origin), 1.0)

    def zoomed(self, centre: Array, unit: Array | float) -> Self:
        """The frame with a new centre and unit, both given in this one's inputs."""
        return replace(self, centre=self.centre + centre * self.unit, unit=self.unit * unit)

    def inputs(self, points: Array) -> Array:
        bent = self.warp * points
        warped = np.log1p(np.maximum(bent, 0)) + np.minimum(bent, 0)  # straight below the cube
        return (warped / np.log1p(self.warp) - self.centre) / self.unit

    def points(self, inputs: Array) -> Array:
        warped = np.clip(self.centre + inputs * self.unit, 0, 1)
        return np.expm1(warped * np.log1p(self.warp)) / self.warp

    def stretch(self, point: Array) -> Array:
        """d point / d input."""
        return (1 + self.warp * point) * np.log1p(self.warp) / self.warp * self.unit
