"""The log-likelihood of a set of paths that share one model.

The log probability of a move is `utility + discount * V(entered) - V(left)`. Summed over moves it
needs only attribute totals and how often each cell was entered and left. These are counted once,
so an evaluation costs the same for any number of paths. A move of d steps enters its cell d steps
later, discounted d times.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .graph import Floats, Integers
from .model import RecursiveLogit
from .paths import Paths
from .recursion import Recursion, Timed, rows
from .untimed import Untimed


@dataclass(frozen=True, eq=False)
class Beliefs:
    """The values of choices that are held fixed, as NPL needs; linear in the coefficients."""

    coefficients: Floats
    table: Floats

    def at(self, coefficients: Floats) -> Floats:
        table = self.table.copy()
        table[..., 0] += table[..., 1:] @ (coefficients - self.coefficients)
        return table


@dataclass(frozen=True, eq=False)
class _Counts:
    """Weighted counts with a row for each path, or one row for all."""

    attributes: Floats
    entered: Any
    left: Any
    started: Any

    def total(self) -> "_Counts":
        return _Counts(*(part.sum(axis=0)[None] for part in vars(self).values()))


class Sample:
    """Coefficients here are in units of the scale. `risk` is a `RecursiveLogit.risk_table`."""

    def __init__(
        self, model: RecursiveLogit, paths: Paths, risk: Floats | None, arrive_by: int | None
    ) -> None:
        self.model, self.people, self._arrive_by = model, paths.people, arrive_by
        self._recursion, layer = _layers(model, paths)
        moved = ~paths.first
        weight = moved.astype(float)
        if risk is not None:
            begun = (paths.step - paths.took)[moved]
            weight[moved] = risk[begun, model.graph.head[paths.move[moved]]]
        # With no time limit, stopping at the destination is a choice too.
        leaving = np.roll(weight, -1) + (paths.last & (model.steps is None))
        cell = layer * model.graph.size + paths.state
        self._cells, column = np.unique(cell, return_inverse=True)
        self._starts, start = np.unique(cell[paths.first], return_inverse=True)
        count, delay = len(self.people), model.discount ** (paths.took - 1.0)
        moves = _tally(weight[moved], paths.path[moved], paths.move[moved], count, model.graph.head)
        self._by_path = _Counts(
            attributes=moves @ model.graph.attributes,
            entered=_tally(weight * delay, paths.path, column, count, self._cells),
            left=_tally(leaving, paths.path, column, count, self._cells),
            started=_tally(np.ones(count), np.arange(count), start, count, self._starts),
        )
        self._total = self._by_path.total()

    def evaluate(
        self, coefficients: Floats, beliefs: Beliefs | None = None, by_path: bool = False
    ) -> Floats:
        """(paths or 1, 1 + K): the log-likelihood, then its exact gradient."""
        counts, recursion = self._by_path if by_path else self._total, self._recursion
        gains = self.model.graph.gains(coefficients)
        result = np.column_stack([counts.attributes @ coefficients, counts.attributes])
        if beliefs is None and self._arrive_by is None:
            left = entered = recursion.solve_at(gains, self._cells)
        else:
            ahead = recursion.solve(gains) if beliefs is None else beliefs.at(coefficients)
            here = ahead if beliefs is None else recursion.look_ahead(gains, ahead)
            left = rows(here, self._cells)
            entered = left if beliefs is None else rows(ahead, self._cells)
            if self._arrive_by is not None and isinstance(recursion, Timed):
                result -= counts.started @ recursion.log_arrival(
                    gains, here, ahead, self.model.safe, self._arrive_by, self._starts
                )
        return result + recursion.discount * (counts.entered @ entered) - counts.left @ left

    def revise(self, coefficients: Floats, beliefs: Beliefs | None) -> Beliefs:
        """NPL's update: value the choices that these coefficients and beliefs lead to."""
        gains = self.model.graph.gains(coefficients)
        if beliefs is None:
            return Beliefs(coefficients, self._recursion.solve(gains))
        return Beliefs(coefficients, self._recursion.follow(gains, beliefs.at(coefficients)))

    def null(self) -> float:
        """The log-likelihood at zero coefficients. Without time that diverges, so equal shares."""
        if isinstance(self._recursion, Untimed):
            return -float(self._total.left[0] @ np.log(self._recursion.options(self._cells)))
        return float(self.evaluate(np.zeros(len(self.model.attributes)))[0, 0])


def _tally(
    weights: Floats, paths: Integers, columns: Integers, count: int, kinds: Integers
) -> sparse.csr_array:
    return sparse.csr_array((weights, (paths, columns)), shape=(count, len(kinds)))


def _layers(model: RecursiveLogit, paths: Paths) -> tuple[Recursion, Integers]:
    """The recursion that the paths follow, and the layer of it that each row lies in."""
    if model.steps is not None:
        return model.timed(), paths.step.clip(max=model.steps)
    if model.shelters:
        model.check_reachable(paths.state[paths.first], model.shelters)
        paths.refuse(
            paths.last & ~model.safe[paths.state],
            "does not end at a shelter. Without `shelters`, each path's end is its destination.",
        )
        return model.untimed(model.shelter_nodes[None]), np.zeros_like(paths.step)
    ends, layer = np.unique(model.graph.node[paths.state[paths.last]], return_inverse=True)
    return model.untimed(ends[:, None]), layer[paths.path]
