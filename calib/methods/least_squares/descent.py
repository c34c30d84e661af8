"""Which runs the emulator learns from.

A noisy simulator gets one model of the whole cube from its latest runs, because choosing runs by
their own loss would choose their noise. A deterministic one can be followed far more closely: the
model zooms in on the best runs, and a descent that has converged gives way to a restart.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from calib.emulation.region import Region, capacity
from calib.methods.base import State
from calib.records.history import History
from calib.support.arrays import Array

# Runs in a local model, for each parameter and one more. Few parameters can afford runs for their
# curvature; many gain more by dropping the far runs soon.
_LOCAL_RUNS = (20, 120), (4.0, 1.6)
# The relative gain that counts as headway: in the best basin so far, and in one that must overtake.
_HEADWAY = 1e-5, 0.02
_PATIENCE = 3  # in rounds, of a run for each worker or for each parameter and one more


@dataclass(frozen=True)
class Descent:
    """One descent from one start. It is stored in the method's state.

    `values` are the target's at every row of the history.
    """

    first: int = 0  # the id of its first run
    seen: int = 0  # rows of the history that its latest emulator knew of
    workers: int = 1  # the most runs under way at once, before its latest emulator

    @classmethod
    def of(cls, state: State) -> Self:
        stored = state.get("descent", {})
        return cls(**{one.name: stored.get(one.name, one.default) for one in fields(cls)})

    def rows(self, history: History) -> Array:
        return np.flatnonzero(history.ids >= self.first)

    def idle(self, history: History, values: Array) -> int:
        """How many runs it has made since its last headway."""
        own = values[self._inside(history)]
        if not len(own):
            return 0
        headway = _HEADWAY[bool(own.min() > values[history.inside].min())]
        return len(own) - 1 - int(np.argmax(own <= own.min() * (1 + headway) + 1e-18))

    def patience(self, history: History) -> int:
        """How many runs without headway show that it is stuck."""
        return _PATIENCE * max(history.space.dimension + 1, self.workers)

    def region(self, history: History, values: Array, most: int, optimum: Array | None) -> Region:
        rows = self.rows(history)
        best = rows[np.lexsort([values[rows], ~history.inside[rows]])]
        centre = history.points[best[0]].clip(0, 1)
        if history.noisy:
            return Region(rows[-most:], centre if optimum is None else optimum)
        if history.deterministic:
            best = best[(history.sites[best] == best) | (history.sites[best] < rows[0])]
        kept = _local_runs(history, self.workers)
        local = history.inside[best].sum() > kept
        return Region(np.sort(best[: min(most, kept)]), centre, bool(local))

    def _inside(self, history: History) -> Array:
        return np.flatnonzero((history.ids >= self.first) & history.inside)


def _local_runs(history: History, workers: int) -> int:
    dimension = history.space.dimension
    runs = int(np.interp(dimension, *_LOCAL_RUNS) * (dimension + 1))
    return min(max(runs, 2 * workers), capacity(dimension))  # one round alone shows no curvature
