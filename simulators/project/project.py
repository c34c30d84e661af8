"""`Project`: a simulator behind its tables of parameters and observations."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from .._checks import unknown
from ..command import Command
from . import columns
from .observations import ObservationTable
from .parameters import ParameterTable
from .pest import PestProject


class Project:
    """A simulator with long tables, each a file or a DataFrame with a row for each name.

    Args:
        simulator: Gets every parameter, tied ones too, after its scale and offset.
        parameters: `name`, `value`, `low`, `high`, `transform`, `sd`, `tied`, `scale`, `offset`.
        observations: `name`, `value`, `weight` or `sd`, `group`, `time`, `equation`.
        forecasts: Rows of `observations` that are also outputs under their own names.
        absent: The value of a row that the simulator leaves out.

    Attributes:
        parameters, observed, noise: What `calibrate` takes.
        pest: The control file as it was read, if there is one.
    """

    pest: PestProject | None = None

    def __init__(
        self,
        simulator: Callable[..., Any],
        parameters: columns.Source | None = None,
        observations: columns.Source | None = None,
        *,
        forecasts: Sequence[str] = (),
        absent: float | None = None,
    ) -> None:
        self.simulator, self.defaults = simulator, getattr(simulator, "defaults", None)
        self.parameters: Any = getattr(simulator, "parameters", None)
        self.observed, self.noise = getattr(simulator, "observed", None), None
        self._parameters = self._observations = None
        self.forecasts: list[str] = []
        if parameters is not None:
            with columns.within(parameters, "parameters"):
                self._parameters = ParameterTable(columns.load(parameters, columns.PARAMETERS))
            self.parameters = self._parameters.declared
        if observations is not None:
            with columns.within(observations, "observations"):
                table = ObservationTable(columns.load(observations, columns.OBSERVATIONS), absent)
                self.forecasts = [table.names[table.row(name)] for name in forecasts]
            self._observations = table
            self.observed, self.noise = table.observed, table.noise or None
        elif forecasts:
            raise ValueError(
                "forecasts names rows of the observations, but there is no such table."
            )

    @classmethod
    def from_pest(cls, path: str | os.PathLike[str], **settings: Any) -> Self:
        """A PEST control file's project. `settings` go to its `Command`, such as a `timeout`."""
        pest = PestProject(Path(path))
        with columns.within(path, ""):
            command = Command(**pest.command | settings, directory=Path(path).parent)
            project = cls(command, pest.parameters, pest.observations, forecasts=pest.forecasts)
            project.check(project.parameters)
        project.pest = pest
        return project

    @property
    def notes(self) -> list[str]:
        """What a control file states and calib does not use."""
        return self.pest.notes if self.pest else []

    @property
    def computes(self) -> bool:
        """Whether it has ties, scales, offsets or equations, which only its own runs apply."""
        parameters, observations = self._parameters, self._observations
        changed = parameters and (parameters.ties or parameters.affine)
        return bool(changed or (observations and observations.equations))

    def __repr__(self) -> str:
        return f"Project({self.simulator!r})"

    def __call__(self, params: Mapping[str, Any], seed: int = 0) -> Any:
        values = self.values(params)
        outputs = _call(self.simulator, self._for_model(values), seed)
        if self._observations is None or outputs is None:
            return outputs
        return self._observations.gather(outputs, values, self.forecasts)

    def values(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """`params` with the tied parameters added, in the table's units."""
        return dict(params) if self._parameters is None else self._parameters.values(params)

    def check(self, names: Iterable[str]) -> None:
        """Refuse ties and equations that refer to none of a study's parameters, `names`."""
        known, ties = set(names), self._parameters.ties if self._parameters else {}
        for name, (leader, _) in ties.items():
            if leader not in known:
                raise ValueError(f"{name!r} is tied. {unknown('parameter', leader, known)}")
            if name in known:
                raise ValueError(f"{name!r} is both tied and a parameter of its own. Drop one.")
        folded = {name.casefold() for name in (*known, *ties)}
        for row, terms in self._observations.equations.items() if self._observations else ():
            for name in {name for _, name, _ in terms} - folded:
                label = self._observations and self._observations.names[row]
                raise ValueError(f"In {label!r}: {unknown('parameter', name, folded)}")

    def received(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """`params` as the model really gets them, where it rounds them."""
        if not callable(received := getattr(self.simulator, "received", None)):
            return dict(params)
        if self._parameters is None:
            return received(params)
        sent = self._for_model(self.values(params))
        got, undo = received(sent), self._parameters.from_model
        return {
            name: given if np.array_equal(got[name], sent[name]) else undo(name, got[name])
            for name, given in params.items()
        }

    def write(
        self, params: Mapping[str, Any], folder: str | os.PathLike[str], seed: int = 0
    ) -> list[list[str] | str]:
        """As `Command.write`. A Python simulator has no files or commands."""
        if not isinstance(self.simulator, Command):
            return []
        return self.simulator.write(self._for_model(self.values(params)), folder, seed)

    def fingerprint(self) -> dict[str, Any]:
        """The simulator's own, if it has one. An edit to a table shows in a repeated run."""
        own = getattr(self.simulator, "fingerprint", None)
        about = {"forecasts": self.forecasts, "notes": self.notes}  # for summaries and reports
        return {**(own() if callable(own) else {}), "project": about}

    def _for_model(self, values: dict[str, Any]) -> dict[str, Any]:
        return values if self._parameters is None else self._parameters.for_model(values)


def _call(simulator: Callable[..., Any], params: dict[str, Any], seed: int) -> Any:
    """As a study does: an optional second argument with another name is not for the seed."""
    arguments = inspect.signature(simulator).parameters
    if "seed" in arguments and arguments["seed"].kind is not inspect.Parameter.POSITIONAL_ONLY:
        return simulator(params, seed=seed)
    second = [one for one in arguments.values() if one.kind <= one.POSITIONAL_OR_KEYWORD][1:2]
    wanted = any(one.name == "seed" or one.default is one.empty for one in second)
    return simulator(params, seed) if wanted else simulator(params)
