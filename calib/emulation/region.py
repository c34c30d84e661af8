"""The runs that a calibration's emulator learns from, and where it must be accurate."""

from dataclasses import dataclass

import numpy as np

from calib.emulation.frame import Frame
from calib.records.history import History
from calib.support.arrays import Array


def capacity(dimension: int) -> int:
    """The most runs in a search's model: enough for every slope, and a bound on its time."""
    return int(np.clip(min(3 * dimension, max(600, 1.25 * dimension)), 200, 1500))


@dataclass(frozen=True)
class Region:
    """Where accuracy matters: the `rows` of the history to learn from, around `centre`.

    If `local`, the inputs are scaled to the spread of those runs, and not to the prior's.
    The kernel lies along the columns of `axes`, if there are any, and else along the parameters.
    If `logarithmic`, so are positive ranges, whatever warping the emulator would choose.
    """

    rows: Array
    centre: Array
    local: bool = False
    axes: Array | None = None
    logarithmic: bool = False

    def frame(self, history: History, warped: bool) -> Frame:
        space = history.space
        frame = Frame.logarithmic(space) if self.logarithmic else Frame.of(space, warped)
        frame = frame.moved(frame.inputs(self.centre))
        if not self.local:
            return frame
        spread = np.sqrt((frame.inputs(history.points[self.rows]) ** 2).mean(axis=0))
        if self.axes is not None:
            return frame.moved(0 * spread, max(float(np.sqrt(np.mean(spread**2))), 1e-11))
        # A whole number can only move by whole steps, however close the other coordinates are.
        least = np.where(history.space.lattice, 0.3, max(1e-3 * spread.max(), 1e-11))
        return frame.moved(0 * spread, np.maximum(spread, least))
