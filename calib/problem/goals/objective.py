"""The goal of making a number small."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from calib.problem.goals.goal import Goal
from calib.problem.goals.outputs import as_output, by_name
from calib.support.arrays import Array
from calib.support.errors import OutputMismatch, listing, suggestion

ObjectiveSpec = str | Callable[[Any], Any] | None

# More entries than these could not be shown to make up the objective within a usual budget.
_MOST_IN_AN_OUTPUT = 32
_MOST_IN_ALL = 64


class Objective(Goal):
    """Minimise the mean of a named output, of a function of the outputs, or of the only output.

    An outcome is that number, followed by the run's other small outputs. The loss ignores them,
    but a method may find that they are the objective's parts.
    """

    def __init__(self, objective: ObjectiveSpec = None) -> None:
        if not (objective is None or isinstance(objective, str) or callable(objective)):
            raise ValueError(
                f"objective is {objective!r:.200}, but must be an output's name or a function of "
                "the outputs, such as lambda outputs: outputs['deaths'].sum()."
            )
        self._objective = objective
        self.columns: dict[str, slice] | None = None  # of the other outputs, from the first run

    def objective_of(self, outputs: Any, stored: float | None) -> float | None:
        number = evaluate(self._objective, outputs)
        return None if np.isnan(number) else number  # as SQLite keeps it

    def values(self, outputs: Any, objective: float | None) -> Array:
        if objective is None or np.isinf(objective):
            return np.array([np.nan if objective is None else objective])
        others = _small_outputs(outputs)
        if self.columns is None:
            self.columns = _layout(others)
        values = [np.array([objective])]
        for name, columns in self.columns.items():
            size = columns.stop - columns.start
            values.append(others[name] if len(others.get(name, ())) == size else np.zeros(size))
        return np.concatenate(values)

    def loss(self, outcomes: Array) -> Array:
        return outcomes[..., 0]

    def describe(self) -> dict[str, Any]:
        if callable(self._objective):
            name = getattr(self._objective, "__name__", type(self._objective).__name__)
            return {"objective": f"the function {name}"}
        return {"objective": self._objective}


class StoredObjective(Objective):
    """The objective of a loaded study. Its function is gone, but each run holds its value."""

    def objective_of(self, outputs: Any, stored: float | None) -> float | None:
        return stored


def evaluate(objective: ObjectiveSpec, outputs: Any) -> float:
    """The objective of one run."""
    if callable(objective):
        value = objective(copy.deepcopy(outputs))
        problem = f"objective returned {value!r:.200}, but must return one number."
        return _number(value, problem if value is not None else f"{problem} Add a return.")
    named = by_name(outputs.to_dict() if isinstance(outputs, pd.Series) else outputs)
    if objective is None:
        return _number(
            next(iter(named.values())) if len(named) == 1 else None,
            f"The simulator returned {outputs!r:.200}, but a study without observations minimises "
            "one number. Return one, or pass objective: an output's name or a function of them.",
        )
    if objective not in named:
        raise OutputMismatch(
            f"objective is {objective!r}, but the simulator's outputs are named {listing(named)}."
            f"{suggestion(objective, named)}"
        )
    return _number(
        np.nan if named[objective] is None else named[objective],
        f"The objective {objective!r} is {named[objective]!r:.200}, but must be one number. Pass a "
        f"function, such as objective=lambda outputs: sum(outputs[{objective!r}]).",
    )


def _number(value: Any, problem: str) -> float:
    output = None if value is None else as_output(value)
    if output is None or output.values.size != 1:
        raise OutputMismatch(problem)
    return float(output.values.item())


def _small_outputs(outputs: Any) -> dict[str, Array]:
    converted = {name: as_output(value) for name, value in by_name(outputs).items()}
    return {
        name: output.values.ravel()
        for name, output in converted.items()
        if output and 0 < output.values.size <= _MOST_IN_AN_OUTPUT
        if np.isfinite(output.values).all()
    }


def _layout(outputs: dict[str, Array]) -> dict[str, slice]:
    columns, start = {}, 1
    for name, values in outputs.items():
        if start + len(values) <= _MOST_IN_ALL:
            columns[name] = slice(start, start + len(values))
            start += len(values)
    return columns if start > 2 else {}
