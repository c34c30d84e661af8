"""The recursive-logit recursion (Iizuka and Hato 2020, equations 2 and 3), in units of the scale.

    V(s) = log sum over moves m out of s of exp(u(m) + discount * V(head of m))
    p(m) = exp(u(m) + discount * V(head of m) - V(s))

`gains` is (M, 1 + K): utilities, then their derivatives. A table is (layers, S, 1 + K): values,
then their derivatives. A layer is a time step here and a destination in `untimed`; a cell is
`layer * S + state`. A state from which the trip cannot be finished has the value -inf.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .graph import Flags, Floats, Graph, Integers


@dataclass(frozen=True, eq=False)
class Recursion(ABC):
    graph: Graph
    discount: float

    @abstractmethod
    def solve(self, gains: Floats) -> Floats:
        """The table that satisfies the recursion."""

    @abstractmethod
    def look_ahead(self, gains: Floats, ahead: Floats) -> Floats:
        """One Bellman step in every layer, for travellers who believe the table `ahead`."""

    @abstractmethod
    def follow(self, gains: Floats, ahead: Floats) -> Floats:
        """What the choices of such travellers are really worth: one round of policy iteration."""

    def solve_at(self, gains: Floats, cells: Integers) -> Floats:
        return rows(self.solve(gains), cells)

    def backup(
        self, gains: Floats, ahead: Floats, stops: Flags, out: Floats | None = None
    ) -> Floats:
        from ._kernels import backup

        here = np.empty_like(ahead) if out is None else out
        backup(self.graph.first, self.graph.head, gains, self.discount, ahead, stops, here)
        return here

    def probabilities(self, gains: Floats, here: Floats, ahead: Floats) -> Floats:
        """(M,) for one layer; 0 out of closed states."""
        worth = gains[:, 0] + self.discount * ahead[self.graph.head, 0]
        value = here[self.graph.tail, 0]
        return np.exp(worth - np.where(np.isfinite(value), value, np.inf))


@dataclass(frozen=True, eq=False)
class Timed(Recursion):
    """The recursion on a time-space network (Oyama and Hato 2019), solved backward from the end.

    With a deadline the graph is `Graph.remembering` the shelters, and its first half closes then.
    """

    steps: int
    deadline: int | None

    def solve(self, gains: Floats) -> Floats:
        return self._sweep(gains, None)

    def look_ahead(self, gains: Floats, ahead: Floats) -> Floats:
        return self._sweep(gains, ahead)

    def follow(self, gains: Floats, ahead: Floats) -> Floats:
        table = self.look_ahead(gains, ahead)
        for step in reversed(range(self.steps)):
            choices = self.graph.matrix(self.probabilities(gains, table[step], ahead[step + 1]))
            table[step] += self.discount * (choices @ gap(table[step + 1], ahead[step + 1]))
        return table

    def log_arrival(
        self, gains: Floats, here: Floats, ahead: Floats, safe: Flags, by: int, cells: Integers
    ) -> Floats:
        """The log probability of reaching a safe state by a step, from each of the sorted cells.

        A(s) = sum of p(m) A(head of m) is the same Bellman step, with log A added to the values.
        """
        size = self.graph.size
        bounds = np.searchsorted(cells, np.arange(by + 2) * size)
        result = np.zeros((len(cells), gains.shape[1]))
        if self.deadline is not None and self.deadline <= by:
            return result  # every path that the model allows arrives in time
        arrival = np.zeros_like(here[0])
        arrival[~safe, 0] = -np.inf
        safe_states = np.flatnonzero(safe)
        for step in reversed(range(cells[0] // size, by)):
            arrival /= self.discount
            arrival += ahead[step + 1]
            arrival = gap(self.backup(gains, arrival, self._nowhere), here[step], closed=-np.inf)
            arrival[safe_states] = 0.0
            wanted = slice(bounds[step], bounds[step + 1])
            result[wanted] = arrival[cells[wanted] - step * size]
        return result

    @cached_property
    def _nowhere(self) -> Flags:
        return np.zeros(self.graph.size, bool)

    def _sweep(self, gains: Floats, ahead: Floats | None) -> Floats:
        table = np.empty((self.steps + 1, self.graph.size, gains.shape[1]))
        ahead = table if ahead is None else ahead
        table[-1] = 0.0
        for step in reversed(range(self.steps + 1)):
            if step < self.steps:
                self.backup(gains, ahead[step + 1], self._nowhere, out=table[step])
            if self.deadline is not None and step >= self.deadline:
                table[step, : self.graph.size // 2, 0] = -np.inf
        return table


def rows(table: Floats, cells: Integers) -> Floats:
    return table.reshape(-1, table.shape[-1]).take(cells, axis=0)


def gap(first: Floats, second: Floats, closed: float = 0.0) -> Floats:
    """The difference of two layers, with the value `closed` at states that are closed in both."""
    with np.errstate(invalid="ignore"):
        difference = first - second
    values = difference[:, 0]
    values[np.isnan(values)] = closed
    return difference
