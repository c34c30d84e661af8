"""Everyone's way to shelter, step by step, as individuals or as their expected numbers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from .graph import Floats, Graph, Integers, People
from .model import RecursiveLogit
from .solution import Solution


class Crowd(ABC):
    """People in the states of `graph`. The safe ones move on only if they are `free` to."""

    def __init__(self, graph: Graph, free: bool) -> None:
        self.graph, self.free = graph, free

    @abstractmethod
    def move(self, solution: Solution, step: int, replanned: Integers) -> None:
        """One step. Those not yet safe take it from the state `replanned[state]`."""

    @abstractmethod
    def admit(self, room: Floats) -> People:
        """Make safe as many at each node as it has room for, and say how many that is."""

    @abstractmethod
    def at_nodes(self) -> People:
        """The people at each node."""


class Individuals(Crowd):
    """Each person has one random number a step, whatever happens, so plans share their noise."""

    def __init__(self, graph: Graph, free: bool, states: Integers, seed: int) -> None:
        super().__init__(graph, free)
        self._states, self._safe = states, np.zeros(len(states), bool)
        self._rng = np.random.default_rng(seed)

    def move(self, solution: Solution, step: int, replanned: Integers) -> None:
        moving = slice(None) if self.free else ~self._safe
        states = np.where(self._safe, self._states, replanned[self._states])[moving]
        uniforms = self._rng.random(len(self._states))[moving]
        self._states[moving] = solution.model.graph.head[solution.draw(step, states, uniforms)]

    def admit(self, room: Floats) -> People:
        node = self.graph.node[self._states]
        queue = np.flatnonzero(~self._safe & np.r_[room > 0, False][node])
        queue = queue[np.argsort(node[queue], kind="stable")]
        doors = node[queue]
        ahead = np.arange(len(queue)) - np.searchsorted(doors, doors)
        admitted = queue[ahead < room[doors]]
        self._safe[admitted] = True
        return np.bincount(node[admitted], minlength=len(room))

    def at_nodes(self) -> People:
        return self.graph.at_nodes(np.bincount(self._states, minlength=self.graph.size)).astype(int)


class Fluid(Crowd):
    """The limit of many people: exactly the mean of `Individuals` unless a shelter may fill."""

    def __init__(self, graph: Graph, free: bool, people: People) -> None:
        super().__init__(graph, free)
        self._exposed, self._safe = people, np.zeros(graph.size)

    def move(self, solution: Solution, step: int, replanned: Integers) -> None:
        self._exposed = solution.spread(step, np.bincount(replanned, self._exposed, len(replanned)))
        if self.free:
            self._safe = solution.spread(step, self._safe)

    def admit(self, room: Floats) -> People:
        waiting = self.graph.at_nodes(self._exposed)
        admitted = np.minimum(waiting, room)
        share = np.divide(admitted, waiting, out=np.zeros(len(room)), where=waiting > 0)
        entering = self._exposed * np.r_[share, 0.0][self.graph.node]
        self._exposed, self._safe = self._exposed - entering, self._safe + entering
        return admitted

    def at_nodes(self) -> People:
        return self.graph.at_nodes(self._exposed + self._safe)


def evacuate(
    crowd: Crowd,
    model: RecursiveLogit,
    coefficients: Mapping[str, float],
    warning: int,
    capacities: Floats,
) -> tuple[People, People]:
    """By step, the people whom each shelter has admitted so far, and the people at each node.

    Everyone knows at once when a shelter is full, and plans afresh for those that are left.
    """
    room = np.zeros(len(model.network.nodes))
    room[model.shelter_nodes] = capacities
    admitted, occupancy = [], []
    planned_for, steps = None, model.timed().steps
    for step in range(steps + 1):
        entering = crowd.admit(room)
        room -= entering
        admitted.append(entering[model.shelter_nodes])
        occupancy.append(crowd.at_nodes())
        if warning <= step < steps:
            is_open = room[model.shelter_nodes] > 0
            if planned_for is None or (is_open != planned_for).any():
                planned_for = is_open
                solution = (model if is_open.all() else model.with_open(is_open)).solve(
                    coefficients
                )
            crowd.move(solution, step, _replanned(solution, step))
    return np.cumsum(admitted, axis=0), np.array(occupancy)


def _replanned(solution: Solution, step: int) -> Integers:
    """Whoever can meet the deadline is bound by it, and the rest go on as if there were none.

    That is the second half of a graph that is `remembering` the shelters.
    """
    size = solution.model.graph.size
    if solution.model.deadline is None:
        return np.arange(size)
    bound = np.arange(size) % (size // 2)
    return np.where(solution.is_open(step)[bound], bound, bound + size // 2)
