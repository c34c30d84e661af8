"""The numerical experiment of Iizuka and Hato (2020) as a simulator of aggregate counts."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .._checks import whole_number
from .._parameters import resolve
from .graph import Floats
from .inputs import every_number
from .model import RecursiveLogit
from .network import Network
from .solution import MAX_PEOPLE, Solution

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

    Args:
        people: How many start at the small town's origin, or a mapping from node to people.
        deadline: The step at which `safe` is counted. By default 25 in the small town; with a model
            of your own, its deadline or else its last step.
        model: A model with `steps` and `shelters`, in place of the small town.
        coefficients: The default coefficients; needed with a model of your own.

    Attributes:
        parameters: A range for each coefficient, for `calib.calibrate`.
        policies: The range of `warning`, for `calib.minimize`.
        defaults: The value of each parameter that a call leaves out.
    """

    def __init__(
        self,
        people: int | Mapping[Any, int] = 1000,
        *,
        deadline: int | None = None,
        model: RecursiveLogit | None = None,
        coefficients: Mapping[str, float] | None = None,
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
        self.policies = {"warning": {"low": 0, "high": self.deadline, "type": "integer"}}
        self.expected({})  # an origin with no way to safety is refused before any run

    def __call__(self, params: Mapping[str, Any], seed: int = 0) -> dict[str, Any]:
        """Draw everyone's path, and count `arrivals`, `occupancy` and the share who are `safe`."""
        solution, warning = self._solve(params)
        rng = np.random.default_rng(whole_number("seed", seed, 0))
        nodes = len(self.model.network.nodes)
        is_shelter = np.isin(np.arange(nodes), self.model.shelter_nodes)
        arrived = np.zeros(self.people, bool)
        counts = []
        for _, node, _ in solution.walk(self.origins, rng, warning):
            arrived |= is_shelter[node]
            counts.append(np.r_[arrived.sum(), np.bincount(node, minlength=nodes)])
        table = np.array(counts[:1] * warning + counts)
        return self._outputs(table[:, 0], table[:, 1:])

    def expected(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """The exact mean of the outputs over seeds."""
        solution, warning = self._solve(params)
        arrivals = solution.arrivals(self.origins, warning).to_numpy()
        people = solution.occupancy(self.origins, warning)["people"].to_numpy()
        return self._outputs(arrivals, people.reshape(len(arrivals), -1))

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
            "defaults": dict(self.defaults),
            "steps": model.steps,
            "model deadline": model.deadline,
            "discount": model.discount,
            "scale": model.scale,
        }

    def _solve(self, params: Mapping[str, Any]) -> tuple[Solution, int]:
        values = resolve(params, self.defaults)
        warning = whole_number("warning", values.pop("warning"), 0, self.model.timed().steps)
        return self.model.solve(values), warning

    def _outputs(self, arrivals: Floats, occupancy: Floats) -> dict[str, Any]:
        steps = pd.RangeIndex(len(arrivals), name="step")
        return {
            "arrivals": pd.Series(arrivals, steps, name="arrivals"),
            "occupancy": pd.DataFrame(occupancy, steps, self.model.network.nodes.rename("node")),
            "safe": float(arrivals[self.deadline] / self.people),
        }


def _check_own_model(model: RecursiveLogit, people: object, coefficients: object) -> None:
    if not isinstance(model, RecursiveLogit):
        raise TypeError(f"model is a {type(model).__name__}; give a RecursiveLogit.")
    if coefficients is None or not hasattr(people, "items"):
        raise ValueError(
            "With your own model, give `coefficients`, and `people` as a mapping by node."
        )
    if "warning" in model.attributes:
        raise ValueError("The attribute 'warning' clashes with the warning time; rename it.")


def _around(coefficients: Mapping[str, float]) -> dict[str, tuple[float, float]]:
    """From zero to twice each coefficient, or -1 to 1 for one that is zero."""
    return {name: (c - (abs(c) or 1), c + (abs(c) or 1)) for name, c in coefficients.items()}
