"""The coordinates in which the model is built."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calib.problem.space.ranges import Real
from calib.problem.space.space import Space
from calib.support.arrays import Array

_WIDEST_RATIO = 100.0
_TOWARDS_LOG = 2 / 3
_STRAIGHT = 1e-30  # a bow too small to change any digit


@dataclass(frozen=True)
class Frame:
    """The model's inputs are bowed points of the cube, from `centre` in steps of `unit`.

    A coordinate u is bowed into log(1 + bow u) / log(1 + bow), which keeps its ends in place.
    """

    centre: Array
    unit: Array
    bow: Array

    @classmethod
    def of(cls, space: Space, *, bowed: bool) -> Self:
        """From the start, in prior standard deviations.

        A positive parameter tends to act by ratios, and the link takes outputs by ratios too. So
        `bowed` takes such a range most of the way to its logarithm.
        """
        bow = np.full(space.dimension, _STRAIGHT)
        for block in space.blocks if bowed else ():
            given = block.parameter
            if isinstance(given, Real) and not given.log and not given.lattice:
                floor = np.maximum(given.low, given.high / _WIDEST_RATIO)
                ratio = np.divide(given.high, floor, np.ones(given.width), where=given.low > 0)
                bow[block.columns] += ratio**_TOWARDS_LOG - 1
        return cls(_bowed(space.origin, bow), space.spread, bow)

    def zoomed(self, centre: Array, unit: Array) -> Self:
        """Measured from the input `centre`, in steps of `unit` inputs."""
        return replace(self, centre=self.centre + centre * self.unit, unit=self.unit * unit)

    def inputs(self, points: Array) -> Array:
        return (_bowed(points, self.bow) - self.centre) / self.unit

    def points(self, inputs: Array) -> Array:
        bowed = self.centre + inputs * self.unit
        points = np.sign(bowed) * np.expm1(abs(bowed) * np.log1p(self.bow)) / self.bow
        return np.where(self.bow > _STRAIGHT, points, bowed)

    def stretch(self, point: Array) -> Array:
        """d point / d input."""
        return self.unit * (1 + self.bow * abs(point)) * np.log1p(self.bow) / self.bow


def _bowed(points: Array, bow: Array) -> Array:
    """Mirrored below zero, where runs made under other bounds may lie."""
    if (bow == _STRAIGHT).all():
        return points
    return np.sign(points) * np.log1p(bow * abs(points)) / np.log1p(bow)
