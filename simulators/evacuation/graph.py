"""States and the moves between them, as the flat arrays that the recursion runs on.

S states, M moves, K attributes. A state is a node; where turns matter it is also the link by which
the node was reached, and under a deadline also whether a shelter has been reached yet. Auxiliary
states offer no choice: they lie part of the way along a slow link, or end a trip at a centroid.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Flags = NDArray[np.bool_]
People = NDArray[Any]  # whole or expected


@dataclass(frozen=True, eq=False)
class Graph:
    """Moves are sorted by the state they leave, then by link."""

    node: Integers  # (S,) or -1 part of the way along a link
    via: Integers  # (S,) the link just used, or -1
    auxiliary: Flags  # (S,)
    tail: Integers  # (M,) the state that a move leaves
    head: Integers  # (M,) the state that it enters
    link: Integers  # (M,)
    attributes: Floats  # (M, K)

    @property
    def size(self) -> int:
        return len(self.node)

    @cached_property
    def first(self) -> Integers:
        """The moves out of state s are `first[s]:first[s + 1]`."""
        return np.searchsorted(self.tail, np.arange(self.size + 1))

    def gains(self, coefficients: Floats) -> Floats:
        """(M, 1 + K): each move's utility, then its derivatives by the coefficients."""
        return np.column_stack([self.attributes @ coefficients, self.attributes])

    def matrix(self, weights: Floats) -> sparse.csr_array:
        """(S, S) with one weight for each move; parallel moves add up."""
        return sparse.csr_array((weights, self.head, self.first), shape=(self.size, self.size))

    def find(self, states: Integers, links: Integers) -> Integers:
        """The move that takes each link from each state, or -1."""
        base = max(self.link.max(), links.max(initial=0)) + 1
        keys, wanted = self.tail * base + self.link, states * base + links
        found = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        return np.where(keys[found] == wanted, found, -1)

    @cached_property
    def _backward(self) -> sparse.csr_array:
        return self.matrix(np.ones(len(self.head))).T.tocsr()

    def moves_to(self, targets: Flags) -> Floats:
        """The fewest moves from each state to any target; infinite where there is no way."""
        sources = np.flatnonzero(targets)
        return dijkstra(self._backward, indices=sources, min_only=True, unweighted=True)

    def reached_from(self, states: Integers) -> Flags:
        return np.isfinite(dijkstra(self._backward.T, indices=np.unique(states), min_only=True))

    def at_nodes(self, people: People) -> People:
        """People by state, summed by node. Those who are on a link are left out."""
        return np.bincount(self.node + 1, people)[1:]

    def without(self, moves: Flags) -> "Graph":
        parts = ("tail", "head", "link", "attributes")
        return replace(self, **{name: getattr(self, name)[~moves] for name in parts})

    def ending_at(self, nodes: Integers) -> "Graph":
        """A move into one of these sorted nodes leads to a state of its own, with no way on."""
        entered = self.node[self.head]
        ends = self.size + np.searchsorted(nodes, entered)
        return replace(
            self._with_states(nodes), head=np.where(np.isin(entered, nodes), ends, self.head)
        )

    def lasting(self, steps: Integers) -> "Graph":
        """Each link takes its `steps`, by a chain of states with one move each and no utility."""
        extra = steps - 1
        links = np.repeat(np.arange(len(steps)), extra)
        chain = self.size + np.arange(len(links))
        end = np.empty(len(steps), np.intp)
        end[self.link] = self.head
        onward = np.where(np.diff(links, append=-1) == 0, chain + 1, end[links])
        entry = self.size + extra.cumsum() - extra
        return replace(
            self._with_states(np.full(len(links), -1)),
            tail=np.r_[self.tail, chain],
            head=np.r_[np.where(extra[self.link] > 0, entry[self.link], self.head), onward],
            link=np.r_[self.link, links],
            attributes=np.pad(self.attributes, [(0, len(links)), (0, 0)]),
        )

    def _with_states(self, nodes: Integers) -> "Graph":
        return replace(
            self,
            node=np.r_[self.node, nodes],
            via=np.r_[self.via, np.full(len(nodes), -1)],
            auxiliary=np.r_[self.auxiliary, np.ones(len(nodes), bool)],
        )

    def remembering(self, targets: Flags) -> "Graph":
        """Two copies of the graph: reaching a target leads from the first into the second."""
        return Graph(
            node=np.tile(self.node, 2),
            via=np.tile(self.via, 2),
            auxiliary=np.tile(self.auxiliary, 2),
            tail=np.r_[self.tail, self.tail + self.size],
            head=np.r_[self.head + self.size * targets[self.head], self.head + self.size],
            link=np.tile(self.link, 2),
            attributes=np.tile(self.attributes, (2, 1)),
        )
