"""Which runs the model learns from, and where it may be believed.

A noisy simulator gets one model of the whole cube from its latest runs, because choosing runs by
their own loss would choose luck. A deterministic one can be followed far more closely: the model
zooms in on the best runs within a trust box, and a search that has converged starts afresh.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calib.methods.least_squares.frame import Frame
from calib.records.history import History
from calib.support.arrays import Array


def capacity(dimension: int) -> int:
    """The most runs in a model: enough for every slope, and a bound on a proposal's time."""
    return int(np.clip(min(3 * dimension, max(600, 1.25 * dimension)), 200, 1500))


def seems_noisy(history: History) -> bool:
    """What replicates have shown. Until there are any, counts are taken for random."""
    if history.deterministic is not None:
        return not history.deterministic
    outputs = history.goal.restore(history.outcomes[0], history.scale)
    whole = abs(outputs - np.rint(outputs)) < 1e-6
    return bool((whole & (outputs > 0.5)).sum() > 0.3 * (abs(outputs) > 1e-6).sum())


@dataclass(frozen=True)
class Attempt:
    """One descent from one start. It is stored in the method's state."""

    first: int = 0  # the id of its first run
    seen: int = 0  # rows of the history that have updated the rest
    trust: float = 1.0  # half the side of the box, in units of the best runs' spread
    record: float = np.inf  # its loss when it last made headway
    idle: int = 0  # runs since then

    def rows(self, history: History) -> Array:
        return np.flatnonzero(history.ids >= self.first)

    def updated(self, history: History) -> Self:
        """With the runs that have finished since it was stored."""
        rows = self.rows(history)
        rows = rows[history.inside[rows]]
        old, new = history.losses[rows[rows < self.seen]], history.losses[rows[rows >= self.seen]]
        if not history.deterministic or not len(old) or not len(new):
            return replace(self, seen=len(history))
        trust, kept = self.trust, _local_runs(history)
        if len(old) > kept and new.min() < old.min():
            trust = min(2 * trust, 16.0)
        elif len(old) > kept and new.min() >= np.partition(old, kept)[kept]:
            trust = max(trust / 2, 1e-3)
        lowest = float(min(old.min(), new.min()))
        # The best basin so far is worth polishing; another, only while it may still overtake.
        headway = 1e-5 if lowest <= history.losses[history.inside].min() else 0.02
        if lowest < (1 - headway) * self.record:
            return replace(self, seen=len(history), trust=trust, record=lowest, idle=0)
        return replace(self, seen=len(history), trust=trust, idle=self.idle + len(new))

    def has_converged(self, history: History) -> bool:
        return self.idle >= 3 * (history.space.dimension + 1)


@dataclass(frozen=True)
class Focus:
    rows: Array
    frame: Frame
    low: Array  # the corners of the box to search, as inputs
    high: Array
    zoomed: bool = False

    @classmethod
    def whole(cls, history: History, most: int, rows: Array | None = None) -> Self:
        """The whole cube, from `rows`: at most the latest, or without noise the best."""
        rows = np.arange(len(history)) if rows is None else rows
        if history.deterministic:
            rows = rows[(history.sites[rows] == rows) | (history.sites[rows] < rows[0])]
            rows = rows[np.lexsort([-history.losses[rows], history.inside[rows]])]
        frame = Frame.of(history.space, bowed=not seems_noisy(history))
        return cls(rows[-most:], frame, *frame.inputs(np.array([[0.0], [1.0]])))

    @classmethod
    def of(cls, history: History, attempt: Attempt, most: int) -> Self:
        """Zoomed in on the attempt's best runs once there are enough, and otherwise whole."""
        kept, lattice = _local_runs(history), history.space.lattice
        whole = cls.whole(history, most, attempt.rows(history))
        if not history.deterministic or history.inside[whole.rows].sum() <= kept:
            return whole
        rows = whole.rows[-kept:]
        inputs = whole.frame.inputs(history.points[rows])
        best = inputs[-1]
        spread = np.sqrt(((inputs - best) ** 2).mean(axis=0))
        # A whole number can only move by whole steps, however close the other coordinates are.
        unit = np.maximum(spread, np.where(lattice, 0.3, max(1e-3 * spread.max(), 1e-11)))
        reach = np.where(lattice, 6.0, attempt.trust)
        low = np.maximum((whole.low - best) / unit, -reach)
        high = np.minimum((whole.high - best) / unit, reach)
        return cls(rows, whole.frame.zoomed(best, unit), low, high, zoomed=True)


def _local_runs(history: History) -> int:
    return 4 * (history.space.dimension + 1)
