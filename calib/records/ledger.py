"""Judging each run against the goal, and keeping the arrays of a `History` up to date."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from calib.problem.goals.goal import Goal
from calib.problem.space.space import Space
from calib.records import conditions
from calib.records.history import History
from calib.records.replicates import Replicates
from calib.records.runs import OnDisk, Run
from calib.support.arrays import Array, Rows
from calib.support.errors import OutputMismatch

_LARGEST_OUTCOME = 1e150  # its square is still a float
_MOST_HELD_TWICE = 2**14  # of a run's values, which its outcome repeats
_MOST_COMPARED = 4_000_000  # numbers from other points that a replicate is held against


class _Values(Sequence[Array]):
    """The values of each usable run. Where they are many, they are read from the store again."""

    def __init__(self, goal: Goal) -> None:
        self._goal, self._held = goal, list[Run | Array]()

    def __len__(self) -> int:
        return len(self._held)

    def __getitem__(self, row: Any) -> Any:
        held = self._held[row]
        return self._goal.values(held.outputs, held.objective) if isinstance(held, Run) else held

    def append(self, run: Run, values: Array) -> None:
        on_disk = isinstance(run.held, OnDisk) and len(values) > _MOST_HELD_TWICE
        self._held.append(run if on_disk else values)


class _Level:
    """The arrays of the runs at one level."""

    def __init__(self, space: Space, goal: Goal) -> None:
        self.space, self.goal = space, goal
        self.pending: dict[int, Array] = {}
        self.paid, self.seconds = set[int](), list[float]()
        self._values = _Values(goal)
        self._ids, self._seeds, self._sites = (Rows(dtype=int) for _ in range(3))
        self._points, self._failed, self._missed = (Rows(space.dimension) for _ in range(3))
        self._inside = Rows(dtype=bool)
        self._outcomes, self._losses = Rows(np.size(goal.offset)), Rows()
        self._scale = goal.scale([])
        self._first_row_at: dict[bytes, int] = {}
        self._replicates = Replicates.none()

    def add(self, run: Run, point: Array, values: Array | None) -> None:
        self.pending.pop(run.id, None)
        if run.kind != "imported":
            self.paid.add(run.id)
        if run.seconds is not None and run.status == "ok":
            self.seconds.append(run.seconds)
        if not np.isfinite(point).all():
            return  # made under other bounds, where the present ones have no coordinates
        if run.status == "pending":
            self.pending[run.id] = point
        elif values is not None:
            self._add_usable(run, point, values)
        else:
            (self._failed if run.status == "failed" else self._missed).append(point)

    def history(self, **of_study: Any) -> History:
        return History(
            space=self.space,
            goal=self.goal,
            ids=self._ids.view(),
            seeds=self._seeds.view(),
            points=self._points.view(),
            outcomes=self._outcomes.view(),
            losses=self._losses.view(),
            sites=self._sites.view(),
            inside=self._inside.view(),
            scale=self._scale,
            pending=np.reshape(list(self.pending.values()), (-1, self.space.dimension)),
            failed=self._failed.view(),
            missed=self._missed.view(),
            replicates=self._replicates,
            **of_study,
        )

    def _add_usable(self, run: Run, point: Array, values: Array) -> None:
        row = len(self._values)
        site = self._first_row_at.setdefault(point.tobytes(), row)
        if site != row and run.seed != self._seeds.view()[site]:
            self._compare_replicates(values, site)
        self._values.append(run, values)
        self._ids.append(run.id)
        self._seeds.append(run.seed)
        self._sites.append(site)
        self._points.append(point)
        self._inside.append(self.space.contains(point))
        scale = self.goal.scale(self._values)
        if row == 0 or not np.array_equal(scale, self._scale):
            self._scale, self._outcomes, self._losses = scale, Rows(len(values)), Rows()
        for at in range(len(self._outcomes), row + 1):
            unscaled = values if at == row else self._values[at]
            with np.errstate(over="ignore"):
                outcome = (unscaled - self.goal.offset) / scale
            outcome = outcome.clip(-_LARGEST_OUTCOME, _LARGEST_OUTCOME)
            self._outcomes.append(outcome)
            self._losses.append(self.goal.loss(outcome))

    def _compare_replicates(self, values: Array, site: int) -> None:
        rows = np.flatnonzero(self._sites.view() != site)[-(2 + _MOST_COMPARED // len(values)) :]
        elsewhere = np.reshape([self._values[row] for row in rows[-200:]], (-1, len(values)))
        self._replicates = self._replicates.with_repeat(values, self._values[site], elsewhere)


class Ledger:
    """A study's runs at every level, by id."""

    def __init__(
        self, space: Space, goal: Goal, condition: Callable[[Any], Any] | None = None
    ) -> None:
        self.space, self.goal, self.condition = space, goal, condition
        self.runs: list[Run] = []
        self.pending: dict[int, Array] = {}
        self.mismatch: OutputMismatch | None = None  # the latest, while no run has matched
        self._matched, self._imported = False, set[int]()
        count = max((len(levels.values) for levels in space.levels.values()), default=1)
        self._levels = [_Level(space, goal) for _ in range(count)]

    def extend(self, runs: Iterable[Run]) -> None:
        for run in runs:
            judged, values = self.judge(run)
            self.add(judged.but(outputs=run.held), values)  # large outputs stay on disk

    def judge(self, run: Run) -> tuple[Run, Array | None]:
        """The run as this goal sees it, with its values if it is usable.

        A verdict follows from the outputs, so it is reached anew when observations change.
        """
        if run.held is None or run.status == "outdated":
            return run, None
        run = run.but(outputs=run.outputs)
        met = run.condition_met
        if self.condition is not None:
            met = conditions.is_met(self.condition, run, self.space)
        run = replace(run, status="ok", failure=None, condition_met=met)
        if not met:
            return run, None
        if isinstance(run.outputs, float) and not np.isfinite(run.outputs):
            return _failed(run, f"The simulator returned {run.outputs}."), None
        try:
            run = replace(run, objective=self.goal.objective_of(run.outputs, run.objective))
            values = self.goal.values(run.outputs, run.objective)
        except OutputMismatch as error:
            self.mismatch = None if self._matched else error
            return _failed(run, str(error)), None
        self.mismatch, self._matched = None, True
        if not np.isfinite(values).all():
            at = int(np.isfinite(values).argmin())
            problem = f"The simulator returned {values[at]} in {self.goal.name_of(at)}."
            return _failed(run, problem), None
        return run, values

    def add(self, run: Run, values: Array | None = None) -> None:
        """Enter a new run, or the end of a pending one."""
        self.runs[run.id : run.id + 1] = [run]
        if run.kind == "imported":
            self._imported.add(run.id)
        if run.status == "outdated":
            return
        point = self.pending.pop(run.id, None)
        if point is None:
            point = self.space.encode(run.params)
        if run.status == "pending":
            self.pending[run.id] = point
        self._levels[self.space.level_of(run.params)].add(run, point, values)

    def history(self) -> History:
        shares = [1.0]
        for levels in self.space.levels.values():
            shares = levels.shares([level.seconds for level in self._levels]).tolist()
        cost = sum(s * len(level.paid) for s, level in zip(shares, self._levels, strict=True))
        of_study = {
            "asked": len(self.runs),
            "cost": cost,
            "spent": math.ceil(round(cost, 9)),
            "remaining": None,
            "imported": frozenset(self._imported),
        }
        pairs = zip(self._levels[:-1], shares, strict=False)
        cheap = tuple(level.history(share=share, **of_study) for level, share in pairs)
        return self._levels[-1].history(cheap=cheap, **of_study)


def _failed(run: Run, reason: str) -> Run:
    return replace(run, status="failed", failure=reason)
