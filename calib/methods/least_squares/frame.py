"""The coordinates in which the model is built."""

from dataclasses import dataclass

from calib.arrays import Array


@dataclass(frozen=True)
class Frame:
    """The model's inputs are points of the cube, measured from `centre` in steps of `unit`."""

    centre: Array
    unit: Array

    def inputs(self, points: Array) -> Array:
        return (points - self.centre) / self.unit

    def points(self, inputs: Array) -> Array:
        return self.centre + inputs * self.unit
