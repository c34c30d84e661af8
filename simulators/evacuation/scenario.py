"""An evacuation as a simulator of counts: that of Iizuka and Hato (2020), or of any town."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._checks import whole_number
from .._parameters import resolve
from .crowd import Crowd, Fluid, Individuals, evacuate
from .graph import Floats
from .inputs import every_number, positions
from .model import RecursiveLogit
from .network import Network
from .solution import MAX_PEOPLE
from .whereabouts import apportion

# The paper's table of true values is lost; these reproduce all four RMSEs of its Table 2.
REVEALED = {"link_cost": -0.5, "origin_stay": 1.0, "family_stay": 1.0, "shelter_stay": 3.0}
STATED = REVEALED | {"origin_stay": 0.5, "family_stay": 0.5}

_DEADLINE = 25
_RANGES = {
    "link_cost": (-1.5, 0.0),
    "origin_stay": (0.0, 2.5),
    "family_stay": (0.0, 2.5),
    "shelter_stay": (1.0, 6.0),
}


def grid_links(columns: int, rows: int) -> pd.DataFrame:
    """Two-way streets of cost 1 between the nodes of a grid, numbered row by row from 0."""
    columns, rows = whole_number("columns", columns), whole_number("rows", rows)
    nodes = np.arange(columns * rows).reshape(rows, columns)
    one = np.r_[nodes[:, :-1].ravel(), nodes[:-1].ravel()]
    other = np.r_[nodes[:, 1:].ravel(), nodes[1:].ravel()]
    return pd.DataFrame({"from": np.r_[one, other], "to": np.r_[other, one], "link_cost": 1.0})


def small_town() -> RecursiveLogit:
    """The paper's model on a grid that stands in for its lost network.

    0 origin   1          2    3
    4          5 family   6    7
    8          9         10   11 shelter
    """
    stays = {"origin_stay": 0, "family_stay": 5, "shelter_stay": 11}
    network = Network(grid_links(4, 3), stays=stays)
    return RecursiveLogit(network, list(REVEALED), steps=30, shelters=11, discount=0.7)


class Evacuation:
    """People leave their origins once warned, and are counted on their way to shelter.

    The parameters are the model's coefficients and `warning`, the step until which everyone stays
    put. The outputs are `arrivals` (people who have reached a shelter, by step), `occupancy`
    (people by step and node) and `safe` (the share who have reached a shelter by the deadline).
    Given `capacities`, that is a parameter too, and `admitted` counts each shelter's people.

    Args:
        people: How many start at the small town's origin, or a mapping from node to people.
        deadline: The step at which `safe` is counted. By default 25 in the small town; with a model
            of your own, its deadline or else its last step.
        model: A model with `steps` and `shelters`, in place of the small town.
        coefficients: The default coefficients; needed with a model of your own.
        capacities: The most people that each of the model's shelters can hold. One that is left
            out, or full, is closed. People who are admitted stay.
        places: How many places there are to share out among the shelters, within `capacities`.

    Attributes:
        parameters: A range for each coefficient, for `calib.calibrate`.
        policies: For `calib.minimize`: `warning` and, given `places`, their allocation.
        defaults: The value of each parameter that a call leaves out.
    """

    def __init__(
        self,
        people: int | Mapping[Any, int] = 1000,
        *,
        deadline: int | None = None,
        model: RecursiveLogit | None = None,
        coefficients: Mapping[str, float] | None = None,
        capacities: Mapping[Any, int] | None = None,
        places: int | None = None,
    ) -> None:
        if model is not None:
            _check_own_model(model, people, coefficients)
        self.model = small_town() if model is None else model
        names = self.model.attributes
        if deadline is None:
            deadline = _DEADLINE if model is None else model.deadline or model.steps
        self.deadline = self.model.check_deadline("deadline", deadline)
        origins = people.items() if hasattr(people, "items") else [(0, people)]
        self.origins = {o: whole_number(f"People at {o!r}", n, 0, MAX_PEOPLE) for o, n in origins}
        self.people = whole_number("people", sum(self.origins.values()), 1, MAX_PEOPLE)
        given = {} if coefficients is None else dict(coefficients)
        values = every_number(REVEALED | given if model is None else given, names)
        self.defaults: dict[str, Any] = dict(zip(names, values, strict=True))
        self.parameters = _around(self.defaults)
        for name, (low, high) in _RANGES.items():
            if model is None and low <= self.defaults[name] <= high:
                self.parameters[name] = low, high
        self.defaults["warning"] = 0
        self.policies: dict[str, Any] = {
            "warning": {"low": 0, "high": self.deadline, "type": "integer"}
        }
        if capacities is not None or places is not None:
            self._plan_shelters(capacities, places)
        nodes = self.model.network.locate(list(self.origins))
        at_shelter = np.isin(nodes, self.model.shelter_nodes)
        self._states = self.model.states(nodes, np.full(len(nodes), -1), at_shelter)
        self._counts = np.array(list(self.origins.values()))
        self.model.check_reachable(self._states[self._counts > 0], self.model.shelters)

    def __call__(self, params: Mapping[str, Any], seed: int = 0) -> dict[str, Any]:
        """Draw everyone's path, and count `arrivals`, `occupancy` and the share who are `safe`."""
        states, seed = np.repeat(self._states, self._counts), whole_number("seed", seed, 0)
        return self._run(params, Individuals(self.model.graph, self._unlimited, states, seed))

    def expected(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """The exact mean of the outputs over seeds or, if shelters fill, that of a large crowd."""
        people = np.bincount(self._states, self._counts, self.model.graph.size)
        return self._run(params, Fluid(self.model.graph, self._unlimited, people))

    def fingerprint(self) -> dict[str, Any]:
        """The settings that change the outputs; a stored study resumes only with the same."""
        model, graph = self.model, self.model.graph
        digest = hashlib.sha256(repr(model.network.nodes.tolist()).encode())
        for part in (graph.node, graph.tail, graph.head, graph.attributes, model.shelter_nodes):
            digest.update(part.tobytes())
        return {
            "network": digest.hexdigest(),
            "people": [[str(node), count] for node, count in self.origins.items()],
            "deadline": self.deadline,
            "defaults": json.loads(json.dumps(self.defaults)),
            "steps": model.steps,
            "model deadline": model.deadline,
            "discount": model.discount,
            "scale": model.scale,
        }

    @property
    def _unlimited(self) -> bool:
        return "capacities" not in self.defaults

    def _plan_shelters(self, capacities: Mapping[Any, int] | None, places: int | None) -> None:
        model = self.model
        if model.deadline is None and not model.attracting.any():
            raise ValueError(
                "Nothing tells an open shelter from a full one. Give the model a `deadline`, or an "
                "attribute that only shelters have, such as stays={'shelter_stay': shelters}."
            )
        if places is not None:
            places = whole_number("places", places, 1, MAX_PEOPLE)
        most = self._by_shelter(
            dict.fromkeys(model.shelters, places) if capacities is None else capacities
        )
        # A study stores the names, so those that are neither text nor whole numbers become text.
        names = [s if type(s) is int else str(s) for s in self._shelters.tolist()]
        sizes = most.astype(int)
        if places is not None:
            if places > most.sum() or len(most) < 2:
                raise ValueError(
                    f"{places:,} places cannot be shared out among shelters that hold "
                    f"{sizes.tolist()}. Give two or more, with room for all the places."
                )
            caps = dict(zip(names, sizes.tolist(), strict=True))
            self.policies["capacities"] = {"type": "allocation", "total": places, "caps": caps}
            sizes = apportion(places, most)
        self.defaults["capacities"] = dict(zip(names, sizes.tolist(), strict=True))

    @property
    def _shelters(self) -> pd.Index:
        return self.model.network.nodes[self.model.shelter_nodes].rename("shelter")

    def _by_shelter(self, capacities: Any) -> Floats:
        if not hasattr(capacities, "items"):
            raise TypeError(f"capacities is {capacities!r}; map each shelter to its places.")
        given = dict(capacities.items())
        sizes = np.zeros(len(self._shelters))
        sizes[positions(self._shelters, list(given), "shelter")] = [
            whole_number(f"The capacity of {name!r}", size, 0) for name, size in given.items()
        ]
        return sizes

    def _run(self, params: Mapping[str, Any], crowd: Crowd) -> dict[str, Any]:
        values = resolve(params, self.defaults)
        warning = whole_number("warning", values.pop("warning"), 0)
        unlimited = np.full(len(self._shelters), np.inf)
        sizes = unlimited if self._unlimited else self._by_shelter(values.pop("capacities"))
        every_number(values, self.model.attributes)  # even if the warning comes too late to matter
        admitted, occupancy = evacuate(crowd, self.model, values, warning, sizes)
        steps, arrivals = pd.RangeIndex(len(admitted), name="step"), admitted.sum(axis=1)
        outputs = {
            "arrivals": pd.Series(arrivals, steps, name="arrivals"),
            "occupancy": pd.DataFrame(occupancy, steps, self.model.network.nodes.rename("node")),
            "safe": float(arrivals[self.deadline] / self.people),
        }
        if not self._unlimited:
            outputs["admitted"] = pd.Series(
                admitted[self.deadline], self._shelters, name="admitted"
            )
        return outputs


def _check_own_model(model: RecursiveLogit, people: object, coefficients: object) -> None:
    if not isinstance(model, RecursiveLogit):
        raise TypeError(f"model is a {type(model).__name__}; give a RecursiveLogit.")
    if coefficients is None or not hasattr(people, "items"):
        raise ValueError(
            "With your own model, give `coefficients`, and `people` as a mapping by node."
        )
    for name in {"warning", "capacities"}.intersection(model.attributes):
        raise ValueError(f"The attribute {name!r} clashes with the policy of that name; rename it.")


def _around(coefficients: Mapping[str, float]) -> dict[str, tuple[float, float]]:
    """From zero to twice each coefficient, or -1 to 1 for one that is zero."""
    return {name: (c - (abs(c) or 1), c + (abs(c) or 1)) for name, c in coefficients.items()}
