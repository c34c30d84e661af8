"""The coordinates in which a model of the runs is built."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calib.problem.space.ranges import Real
from calib.problem.space.space import Space
from calib.support.arrays import Array

_TOWARDS_LOG = 2 / 3  # the power of a range's ratio by which its two ends' stretch differs
_WIDE = 1000.0  # a ratio of bounds past which equal steps would never reach the lower values
_STRAIGHT = 1e-30  # a warp too small to change any digit


@dataclass(frozen=True)
class Frame:
    """A model's inputs are warped points of the cube, from `centre` in steps of `unit`.

    A coordinate u is warped into log(1 + warp u) / log(1 + warp), which keeps its ends in place.
    """

    centre: Array
    unit: Array
    warp: Array

    @classmethod
    def of(cls, space: Space, warped: Array | bool = False) -> Self:
        """From the start, in prior standard deviations.

        A positive parameter often acts by ratios, so `warped` takes such a range most of the way
        to its logarithm.
        """
        ratios = np.where(warped, _ratios(space), 1) if np.any(warped) else np.ones(space.dimension)
        warp = np.maximum(ratios**_TOWARDS_LOG, ratios / _WIDE ** (1 - _TOWARDS_LOG)) - 1
        warp += _STRAIGHT
        return cls(_warped(space.origin, warp), space.spread, warp)

    @classmethod
    def from_middle(cls, space: Space, warped: Array | bool = False) -> Self:
        """Likewise, from the middle of the cube."""
        return replace(cls.of(space, warped), centre=np.full(space.dimension, 0.5))

    @classmethod
    def logarithmic(cls, space: Space) -> Self:
        """With positive ranges on log scales, where a ridge of products or ratios is straight."""
        warp = _ratios(space) - 1 + _STRAIGHT
        return cls(_warped(space.origin, warp), space.spread, warp)

    def moved(self, centre: Array, unit: Array | float = 1.0) -> Self:
        """Measured from the input `centre`, in steps of `unit` inputs."""
        return replace(self, centre=self.centre + centre * self.unit, unit=self.unit * unit)

    @property
    def bounds(self) -> tuple[Array, Array]:
        """The cube's corners, as inputs."""
        return -self.centre / self.unit, (1 - self.centre) / self.unit

    def inputs(self, points: Array) -> Array:
        return (_warped(points, self.warp) - self.centre) / self.unit

    def points(self, inputs: Array) -> Array:
        warped = self.centre + inputs * self.unit
        if (self.warp == _STRAIGHT).all():
            return warped
        points = np.sign(warped) * np.expm1(abs(warped) * np.log1p(self.warp)) / self.warp
        return np.where(self.warp > _STRAIGHT, points, warped)

    def stretch(self, points: Array) -> Array:
        """d point / d input."""
        return self.unit * (1 + self.warp * abs(points)) * (np.log1p(self.warp) / self.warp)


def can_warp(space: Space) -> bool:
    return bool((_ratios(space) > 1).any())


def wide_ranges(space: Space) -> Array:
    """Which coordinates belong to plain ranges that span orders of magnitude."""
    return _ratios(space) >= _WIDE


def _ratios(space: Space) -> Array:
    """Of the upper to the lower bound of each positive plain range, and otherwise one."""
    ratios = np.ones(space.dimension)
    for block in space.blocks:
        given = block.parameter
        if isinstance(given, Real) and not given.log and not given.lattice:
            np.divide(given.high, given.low, ratios[block.columns], where=given.low > 0)
    return ratios.clip(max=1e100)


def _warped(points: Array, warp: Array) -> Array:
    """Mirrored below zero, where runs made under other bounds may lie."""
    if (warp == _STRAIGHT).all():
        return points
    return np.sign(points) * np.log1p(warp * abs(points)) / np.log1p(warp)
