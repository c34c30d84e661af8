"""The runs so far, as the arrays that methods and results read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calib.problem.goals.goal import Goal
from calib.problem.goals.objective import Objective
from calib.problem.goals.observations import Observations
from calib.problem.space.space import Space
from calib.records.draws import Draws
from calib.records.replicates import Replicates, look_counted
from calib.support.arrays import Array

_BY_ROW = ("ids", "seeds", "points", "outcomes", "losses", "inside")
_FIRST = 2  # runs, since a start of round numbers may give whole numbers by itself
_MOST_COMPARED = 100, 2_000_000  # runs and numbers, among which values are seen to recur


@dataclass(frozen=True)
class History:
    """A read-only snapshot of the real model's runs. Those at other `Levels` are in `cheap`.

    With n usable runs, d coordinates and m entries in an outcome:
    """

    space: Space
    goal: Goal
    ids: Array  # (n,) in the order in which the runs finished
    seeds: Array  # (n,)
    points: Array  # (n, d); those made under other bounds may lie outside the cube
    outcomes: Array  # (n, m)
    losses: Array  # (n,) of single runs, so noisy
    sites: Array  # (n,) the row of the first usable run at the same point
    inside: Array  # (n,) whether the point lies in the cube
    scale: Array | float  # outcomes * scale + goal.offset are the outputs
    pending: Array  # (*, d) points being run now
    failed: Array  # (*, d)
    missed: Array  # (*, d) points whose run missed the condition
    replicates: Replicates
    asked: int  # runs of every kind so far; the id of the next one
    spent: int  # of the budget: `cost`, rounded up
    remaining: int | None  # runs that the search may still make, if there is a budget
    draws: Draws | None = None  # of `given`
    imported: frozenset[int] = frozenset()  # the ids of runs that were made elsewhere
    cost: float = 0.0  # of all but the imported runs, at every level, in runs of the real model
    share: float = 1.0  # of such a run, that one of this history's costs
    cheap: tuple["History", ...] = ()  # cheapest first
    # Where the runs are corrected cheap ones: the point and the outcome of the best real run.
    tether: tuple[Array, Array] | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def deterministic(self) -> bool | None:
        """None until replicates have shown which."""
        return self.replicates.deterministic

    @property
    def noisy(self) -> bool:
        """What replicates have shown, or until then what the first runs suggest."""
        if self.deterministic is not None or not len(self):
            return self.deterministic is False
        return look_counted(self.goal.restore(self.outcomes[:_FIRST], self.scale))

    @property
    def exact_entries(self) -> Array:
        """(m,) of a calibration, those that the seed leaves alone within a noisy output."""
        goal, (runs, numbers) = self.goal, _MOST_COMPARED
        assert isinstance(goal, Observations)
        rows = np.flatnonzero(self.sites == np.arange(len(self)))
        rows = rows[-min(runs, 2 + numbers // len(goal.offset)) :]
        values = goal.restore(self.outcomes[rows], self.scale)
        return self.replicates.exact(goal.groups, values, goal.offset)

    @property
    def eligible(self) -> Array:
        """(n,) which runs may be the best: those inside the cube, or all if none is."""
        return self.inside | ~self.inside.any()

    @property
    def excesses(self) -> Array:
        """(n, limits) how far each run's output was on the wrong side of each limit."""
        goal = self.goal
        if not isinstance(goal, Objective) or not len(self):
            return np.zeros((len(self), len(goal.limits)))
        return goal.excesses(self.outcomes)

    @property
    def within_limits(self) -> Array:
        """(n,) which runs are inside the cube and kept every limit."""
        return self.inside & (self.excesses <= 0).all(axis=1)

    @property
    def is_finite(self) -> bool:
        """Whether only so many runs can differ: the simulator is exact, on whole numbers."""
        return bool(self.deterministic and self.space.lattice.all())

    def rows_at(self, point: Array) -> Array:
        """The usable runs made at `point`."""
        return np.flatnonzero(abs(self.points - point).max(axis=1, initial=0) < 1e-13)

    def only(self, rows: Array) -> "History":
        """Without the other usable runs."""
        _, earliest, site = np.unique(self.sites[rows], return_index=True, return_inverse=True)
        kept = {name: getattr(self, name)[rows] for name in _BY_ROW}
        return replace(self, **kept, sites=earliest[site])

    def with_outcomes(self, outcomes: Array, scale: Array | float) -> "History":
        """The same runs, rescaled or corrected. Counts that looked noisy still count as that."""
        presumed = self.deterministic is None and self.noisy
        replicates = Replicates.presumed(noisy=True) if presumed else self.replicates
        losses = self.goal.loss(outcomes)
        return replace(self, outcomes=outcomes, losses=losses, scale=scale, replicates=replicates)

    def followed_by(self, other: "History") -> "History":
        """With another's usable runs after its own. No point counts as shared between the two."""
        rows: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in _BY_ROW
        }
        return replace(self, **rows, sites=np.append(self.sites, other.sites + len(self)))

    def best_row(self) -> int:
        """The `eligible` run with the lowest loss."""
        return int(np.argmin(np.where(self.eligible, self.losses, np.inf)))
