"""A model at given coefficients: values, probabilities, exact flows and sampled paths."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._checks import finite_number, whole_number
from .errors import DivergenceError
from .graph import Flags, Floats, Integers, People
from .recursion import Recursion
from .untimed import factorise

if TYPE_CHECKING:
    from .model import RecursiveLogit

Origins = Mapping[Any, float]

MAX_PEOPLE = 50_000_000  # from one origin, when each is drawn
MAX_TRIP = 100_000  # moves of one sampled trip with no time limit


class Solution:
    """Made by `RecursiveLogit.solve`. Its tables have a `step` column if the model has time.

    `origins` maps each node to the number of people who set out from it, at step `start`.
    """

    def __init__(
        self, model: RecursiveLogit, recursion: Recursion, gains: Floats, ends: Sequence[Hashable]
    ) -> None:
        self.model, self._ends = model, ends
        self._graph, self._network = model.graph, model.network
        self._at_end = np.isin(self._graph.node, self._network.locate(ends))
        table = recursion.solve(gains)
        self._values = table[..., 0]
        layers = zip(table, table[1:] if model.steps else table, strict=False)
        self._choices = np.stack([recursion.probabilities(gains, *pair) for pair in layers])

    def values(self) -> pd.DataFrame:
        """The expected maximum utility of each state; -inf where the trip cannot be finished."""
        states = self._describe(np.arange(self._graph.size), "node")
        return self._by_step(states, "value", self.model.scale * self._values)

    def probabilities(self) -> pd.DataFrame:
        """The chance of each move. At a destination, what is left of 1 is the chance to stop."""
        moves = self._describe(self._graph.tail, "from")
        moves["to"] = self._network.nodes[self._network.head[self._graph.link]]
        moves["link"] = self._network.name_links(self._graph.link)
        return self._by_step(moves, "probability", self._choices)

    def flows(self, origins: Origins, start: int = 0) -> pd.DataFrame:
        """The expected number of people who enter each link and stay."""
        graph, network = self._graph, self._network
        flows = self._presence(origins, start)[: len(self._choices), graph.tail] * self._choices
        flows[:, graph.auxiliary[graph.tail]] = 0.0
        count = len(network.tail if self.model.steps else network.links)
        by_link = np.stack([np.bincount(graph.link, flow, count) for flow in flows])
        links = np.arange(by_link.shape[1])
        ends = {
            "from": network.nodes[network.tail[links]],
            "to": network.nodes[network.head[links]],
        }
        labels = pd.DataFrame({**ends, "link": network.name_links(links)})
        return self._by_step(labels, "flow", by_link)

    def occupancy(self, origins: Origins, start: int = 0) -> pd.DataFrame:
        """The expected number of people at each node and step, or of visits if there is no time."""
        people = [self._graph.at_nodes(layer) for layer in self._presence(origins, start)]
        return self._by_step(
            pd.DataFrame({"node": self._network.nodes}), "people", np.stack(people)
        )

    def arrivals(self, origins: Origins, start: int = 0) -> pd.Series:
        """The expected number of people who have reached a shelter by each step."""
        self.model.check_deadline("An arrival curve", self.model.steps)
        first = self._presence(origins, start, until_safe=True) @ self._at_end
        return pd.Series(first.cumsum(), name="arrivals").rename_axis("step")

    def sample(self, origins: Origins, seed: Any = None, start: int = 0) -> pd.DataFrame:
        """One random path for each person, as a table that `estimate` accepts."""
        rounds = self._walk(origins, np.random.default_rng(seed), start)
        people, steps, nodes, links = map(np.concatenate, zip(*rounds, strict=True))
        order = np.argsort(people, kind="stable")
        return pd.DataFrame(
            {
                "person": people[order],
                "step": steps[order],
                "node": self._network.nodes[nodes[order]],
                "link": self._network.name_links(links[order]),
            }
        )

    def is_open(self, step: int) -> Flags:
        """The states from which the trip can still be finished."""
        return np.isfinite(self._values[step])

    def spread(self, step: int, people: People) -> People:
        """Expected people by state, a step later."""
        flows = people[self._graph.tail] * self._choices[step]
        return np.bincount(self._graph.head, flows, self._graph.size)

    def draw(self, step: int, states: Integers, uniforms: Floats) -> Integers:
        """A move out of each state, by inverting the distribution of its choices."""
        edges = np.r_[0.0, self._choices[step].cumsum()]
        low, high = edges[self._graph.first[states]], edges[self._graph.first[states + 1]]
        point = np.minimum(low + uniforms * (high - low), np.nextafter(high, 0))
        return np.searchsorted(edges, point, side="right") - 1

    def _walk(
        self, origins: Origins, rng: np.random.Generator, start: int
    ) -> Iterator[tuple[Integers, Integers, Integers, Integers]]:
        """Step by step, who sets off, when and where they will arrive, and by which link."""
        graph, steps = self._graph, self.model.steps
        states, _ = self._set_out(origins, start)
        counts = [whole_number(f"People at {o!r}", n, 0, MAX_PEOPLE) for o, n in origins.items()]
        states = np.repeat(states, counts)
        people = np.arange(len(states))
        yield people, np.full_like(people, start), graph.node[states], np.full_like(people, -1)
        for step in range(int(start), steps or MAX_TRIP):
            if not steps:
                stop = np.exp(-np.where(self._at_end[states], self._values[0, states], np.inf))
                going = rng.random(len(states)) >= stop
                people, states = people[going], states[going]
                if not going.any():
                    return
            moves = self.draw(step if steps else 0, states, rng.random(len(states)))
            choosing = ~graph.auxiliary[states]
            links = graph.link[moves[choosing]]
            arrival = step + self.model.link_steps[links]
            yield people[choosing], arrival, self._network.head[links], links
            states = graph.head[moves]
        if not steps:
            raise DivergenceError(
                f"A sampled trip had not ended after {MAX_TRIP:,} moves: some cycle of links is "
                "more attractive than arriving. Make the coefficients of costs more negative."
            )

    def _set_out(self, origins: Origins, start: int) -> tuple[Integers, Floats]:
        """The starting states and their people, once it is sure that they can finish."""
        model = self.model
        if not hasattr(origins, "items") or len(origins) == 0:
            raise ValueError(f"origins is {origins!r}; map at least one node to its people.")
        whole_number("start", start, 0, model.steps or 0)
        people = np.array([finite_number(f"People at {o!r}", n) for o, n in origins.items()])
        if people.min() < 0:
            raise ValueError(f"An origin has {people.min():g} people; give 0 or more.")
        nodes = self._network.locate(list(origins.keys()))
        states = model.states(nodes, np.full(len(nodes), -1), np.isin(nodes, model.shelter_nodes))
        if self._ends:
            left = np.inf if model.deadline is None else model.deadline - start
            model.check_reachable(states[people > 0], self._ends, left)
        return states, people

    def _presence(self, origins: Origins, start: int, until_safe: bool = False) -> Floats:
        """(layers, S) expected people. Before `start` they wait at their origins."""
        states, people = self._set_out(origins, start)
        layers = [np.bincount(states, people, self._graph.size)]
        if not self.model.steps:
            return factorise(self._graph.matrix(self._choices[0])).solve(layers[0], "T")[None]
        for step in range(self.model.steps):
            present = layers[-1] * ~(self._at_end & until_safe)
            if step >= start:
                present = self.spread(step, present)
            layers.append(present)
        return np.stack(layers)

    def _describe(self, states: Integers, node_column: str) -> pd.DataFrame:
        table = pd.DataFrame({node_column: self._network.nodes[self._graph.node[states]]})
        if self._network.turns is not None:
            table["via"] = self._network.name_links(self._graph.via[states])
        hidden = self._graph.auxiliary[states]
        if self.model.deadline is not None:
            table["arrived"] = arrived = states >= self._graph.size // 2
            hidden |= self._at_end[states] & ~arrived
        return table.set_axis(table.index.where(~hidden, -1))

    def _by_step(self, labels: pd.DataFrame, name: str, layers: np.ndarray) -> pd.DataFrame:
        """Repeat the labels for each layer, leaving out those indexed -1."""
        kept = np.flatnonzero(labels.index >= 0)
        table = labels.iloc[np.tile(kept, len(layers))].reset_index(drop=True)
        if self.model.steps:
            table.insert(0, "step", np.repeat(np.arange(len(layers)), len(kept)))
        return table.assign(**{name: layers[:, kept].ravel()})
