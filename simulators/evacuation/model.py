"""One description for recursive-logit models with and without time."""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._checks import finite_number, whole_number
from .errors import DivergenceError, UnreachableError
from .graph import Flags, Floats, Graph, Integers
from .inputs import as_list, every_number
from .network import Network
from .recursion import Timed
from .solution import Solution
from .untimed import Untimed

MAX_MOVES_IN_TIME = 500_000_000  # moves x steps: 4 GB of choice probabilities


class RecursiveLogit:
    """Travellers choose move after move, each by its utility plus the value of where it leads.

    Args:
        network: The links, stays and turns.
        attributes: Those of the network's attributes that make up utility, linearly.
        steps: The number of time steps. Left out, this is the ordinary route-choice model: no time
            limit, and a trip ends at its destination.
        travel_time: The column of links that holds the time each takes. By default, one step.
        step_length: How long a step is, in that column's units. Times are rounded to whole steps,
            and to at least one, so a step should be no longer than a typical link.
        shelters: The node or nodes where a traveller is safe; any one will do. Without `steps`
            they are everyone's destination.
        deadline: Allow only paths that reach a shelter by this step. They go on to the last step.
        discount: The weight of the next state's value, above 0 and at most 1.
        scale: The scale of the Gumbel errors.

    Attributes:
        link_steps: The steps that each link takes, in the order of the network's links.
    """

    def __init__(
        self,
        network: Network,
        attributes: Sequence[str],
        *,
        steps: int | None = None,
        travel_time: str | None = None,
        step_length: float = 1.0,
        shelters: Any = None,
        deadline: int | None = None,
        discount: float = 1.0,
        scale: float = 1.0,
    ) -> None:
        if not isinstance(network, Network):
            raise TypeError(f"network is a {type(network).__name__}; give `Network(links)`.")
        self.network, self.attributes = network, as_list(attributes)
        if not self.attributes or len(set(self.attributes)) < len(self.attributes):
            raise ValueError(f"attributes is {attributes!r}; name at least one, and each once.")
        self.discount = finite_number("discount", discount)
        if not 0 < self.discount <= 1:
            raise ValueError(f"discount is {discount!r}; give a number above 0 and at most 1.")
        self.scale = finite_number("scale", scale)
        if self.scale <= 0:
            raise ValueError(f"scale is {scale!r}; give a positive number.")
        self.shelters = [] if shelters is None else list(dict.fromkeys(as_list(shelters)))
        self.shelter_nodes = network.locate(self.shelters)
        graph = network.graph(self.attributes, staying=steps is not None)
        most = min(100_000, MAX_MOVES_IN_TIME // len(graph.head))
        self.steps = None if steps is None else whole_number("steps", steps, 1, most)
        self.deadline = None if deadline is None else self.check_deadline("deadline", deadline)
        self.link_steps = self._link_steps(travel_time, step_length, len(graph.head))
        self._roads = (
            graph.lasting(self.link_steps) if steps else graph.ending_at(network.centroids)
        )
        self.graph = self._leading_to_shelters(self._roads)

    @property
    def safe(self) -> Flags:
        """The states at a shelter."""
        return np.isin(self.graph.node, self.shelter_nodes)

    @property
    def attracting(self) -> Flags:
        """The attributes that only staying at a shelter has."""
        elsewhere = ~self._stays_at(self.shelter_nodes)
        present = self._roads.attributes != 0
        return present.any(axis=0) & ~present[elsewhere].any(axis=0)

    def with_open(self, shelters: Flags) -> "RecursiveLogit":
        """The same states, with only these shelters open. The others no longer attract anyone."""
        model = copy(self)
        model.shelter_nodes = self.shelter_nodes[shelters]
        model.shelters = self.network.nodes[model.shelter_nodes].tolist()
        lost = np.outer(self._stays_at(self.shelter_nodes[~shelters]), self.attracting)
        roads = replace(self._roads, attributes=np.where(lost, 0.0, self._roads.attributes))
        model.graph = model._leading_to_shelters(roads)
        return model

    def solve(self, coefficients: Mapping[str, float], destination: Any = None) -> Solution:
        """Values and choice probabilities, from which follow flows and sampled paths.

        `destination`, a node or several, is for models without `steps`; it defaults to `shelters`.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            utility = self.graph.attributes @ every_number(coefficients, self.attributes)
            gains = utility[:, None] / self.scale
        if not np.abs(gains).max() < 1e12:
            raise DivergenceError(
                f"Utilities reach {np.abs(gains).max():.3g} times the scale, too large for "
                "probabilities to be computed. Check the units of coefficients and attributes."
            )
        if self.steps is not None:
            if destination is not None:
                raise ValueError("A model with `steps` has no destination; give it `shelters`.")
            return Solution(self, self.timed(), gains, self.shelters)
        ends = self.shelters if destination is None else as_list(destination)
        if not ends:
            raise ValueError("A model without `steps` needs a `destination` or `shelters`.")
        return Solution(self, self.untimed(self.network.locate(ends)[None]), gains, ends)

    def risk_weights(self, deadline: int | None = None, risk: float = 1.0) -> pd.DataFrame:
        """The weight of being at each node at each step (Iizuka and Hato 2020, equation 7).

        It is `1 + risk * steps to a shelter / steps left`, and 1 after `deadline`, which defaults
        to the model's deadline or else its last step. The columns are `step`, `node` and `weight`.
        """
        weights = self.risk_table(deadline, risk)[:, : len(self.network.nodes)]
        index = pd.MultiIndex.from_product(
            [range(1, len(weights) + 1), self.network.nodes], names=["step", "node"]
        )
        return pd.DataFrame({"weight": weights.ravel()}, index).reset_index()

    def risk_table(self, deadline: int | None, risk: float) -> Floats:
        """(steps, S): 1 + risk * distance / time left, for entering a state from each step."""
        if finite_number("risk", risk) < 0:
            raise ValueError(f"risk is {risk!r}; give 0 or more.")
        by = next((step for step in (deadline, self.deadline) if step is not None), self.steps)
        by = self.check_deadline("The deadline of risk weights", by)
        left = by - np.arange(self.timed().steps)
        urgency = np.where(left > 0, risk / left.clip(min=1), 0.0)
        distance = self.graph.moves_to(self.safe)
        # A dead end counts as one move worse than the farthest place that has a way out.
        return 1 + np.outer(urgency, distance.clip(max=distance[np.isfinite(distance)].max() + 1))

    def check_deadline(self, name: str, step: Any) -> int:
        """`step` as an int, once it is sure that someone could be safe by then."""
        if self.steps is None or not self.shelters:
            raise ValueError(f"{name} needs a model with `steps` and `shelters`; give it both.")
        return whole_number(name, step, 1, self.steps)

    def timed(self) -> Timed:
        """The recursion over this model's steps."""
        if self.steps is None:
            raise ValueError("This needs time steps; give the model `steps`.")
        return Timed(self.graph, self.discount, self.steps, self.deadline)

    def untimed(self, destinations: Integers) -> Untimed:
        """The recursion with no time limit, with a layer for each row of node numbers."""
        return Untimed(self.graph, self.discount, destinations)

    def states(self, nodes: Integers, via: Integers, arrived: Flags) -> Integers:
        """The states at nodes, given the link just used (or -1) and whether safety was reached."""
        if self.network.turns is not None:
            nodes = np.where(via < 0, nodes, len(self.network.nodes) + via)
        return nodes + (self.deadline is not None) * arrived * (self.graph.size // 2)

    def check_reachable(
        self, states: Integers, ends: Sequence[Hashable], moves_left: Integers | float = np.inf
    ) -> None:
        """Refuse starting states that have no way to any of `ends`, or none short enough."""
        needed = self.graph.moves_to(np.isin(self.graph.node, self.network.locate(ends)))[states]
        left = np.broadcast_to(np.maximum(moves_left, 0), needed.shape)
        if (stuck := np.isinf(needed) | (needed > left)).any():
            i = stuck.argmax()
            origin = self.network.nodes.tolist()[self.graph.node[states[i]]]
            cause = (
                "no chain of links leads there. Check the links' directions"
                if np.isinf(needed[i])
                else f"it takes {needed[i]:.0f} steps and the deadline leaves {left[i]}. "
                "Move the deadline or add a nearer shelter"
            )
            goal = " or ".join(map(repr, ends))
            raise UnreachableError(f"{goal} cannot be reached from {origin!r}: {cause}.")

    def _link_steps(self, column: str | None, step_length: float, moves: int) -> Integers:
        if finite_number("step_length", step_length) <= 0:
            raise ValueError(f"step_length is {step_length!r}; give a positive number.")
        if column is None:
            if step_length != 1:
                raise ValueError("`step_length` needs `travel_time`, the column of links' times.")
            return np.ones(len(self.network.tail), np.intp)
        if self.steps is None:
            raise ValueError("`travel_time` needs a model with `steps`; give it both.")
        # Nobody sees the end of a link that outlasts the model, however long it is.
        steps = self.network.link_steps(column, step_length, self.steps + 1)
        if (size := (moves + int((steps - 1).sum())) * self.steps) > MAX_MOVES_IN_TIME:
            raise ValueError(
                f"With these travel times there are {size:,} moves times steps, past the limit of "
                f"{MAX_MOVES_IN_TIME:,}. Raise `step_length` and lower `steps`."
            )
        return steps

    def _stays_at(self, nodes: Integers) -> Flags:
        """Which moves are stays at these nodes."""
        return (self.network.is_stay & np.isin(self.network.tail, nodes))[self._roads.link]

    def _leading_to_shelters(self, graph: Graph) -> Graph:
        """With time, a trip ends nowhere but at a shelter, so no other centroid is entered."""
        if self.steps is not None:
            network = self.network
            zones = np.setdiff1d(network.centroids, self.shelter_nodes)
            connectors = np.isin(network.head, zones) & ~network.is_stay
            graph = graph.without(connectors[graph.link] & ~graph.auxiliary[graph.tail])
        if self.deadline is None:
            return graph
        return graph.remembering(np.isin(graph.node, self.shelter_nodes))
