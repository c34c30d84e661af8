"""What a PEST control file means: a command, two long tables, and what is not carried over."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._checks import unknown
from ..command import pest_instructions
from ..command.files import read_text
from .columns import refuse
from .control_file import ControlFile

_READ = (
    *("control data", "parameter data", "observation groups", "observation data"),
    *("model command line", "model input/output", "model input", "model output"),
    "prior information",
)
_SEARCH_SECTIONS = (
    *("parameter groups", "singular value decomposition", "lsqr", "regularisation"),
    *("automatic user intervention", "sensitivity reuse", "derivatives command line"),
    *("predictive analysis", "pareto", "rsi"),
)
_USED_OPTIONS = (
    *("pestmode", "precis", "dpoint", "forecasts", "predictions", "par_sigma_range"),
    *("tie_by_group", "enforce_tied_bounds", "additional_ins_delimiters"),
)
# These change the problem, so that going on without them would answer another question.
_REFUSED_OPTIONS = {
    r"par_?cov(_filename)?|parameter_covariance": "a prior covariance matrix",
    r"obs_?cov(_filename)?|observation_covariance": "a covariance matrix of the errors",
    r"da_\w+_cycle_table": "sequential data assimilation",
    r"obsreref": "observation re-referencing",
}
_INEQUALITIES = ("l_", "g_", "less", "greater", "<@", ">@")
_NEEDS_SHELL = re.compile(r"[<>|&;$%*`]")


class PestProject:
    """Attributes:
    parameters, observations: As `Project` takes them, with prior information among the latter.
    command: The arguments of `Command`.
    notes: What the file states and calib does not use.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            control = ControlFile(path)
            self._options = control.options
            _refuse_unsupported(control)
            self.notes = _unused(control)
            parameters, measured = control.parameters(), control.observations()
            self.parameters = self._parameters(parameters)
            self.observations = _observations(measured, control.prior_information())
            self.command = self._command(control, parameters)
            self._check_instructions(measured)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
        named = self._options.get("forecasts") or self._options.get("predictions", "")
        self.forecasts = re.findall(r"[^\s,]+", named.lower())

    def par_file(self, values: Mapping[str, float]) -> str:
        """A parameter value file, as PEST writes and PARREP reads."""
        lines = [f"{self._options.get('precis', 'single')} {self._options.get('dpoint', 'point')}"]
        width = self.parameters["name"].str.len().max()
        for row in self.parameters.itertuples():
            value = float(values[row.name])
            lines.append(f"{row.name:<{width}} {value!r:>24} {row.scale!r:>12} {row.offset!r:>12}")
        return "\n".join(lines) + "\n"

    def _parameters(self, given: pd.DataFrame) -> pd.DataFrame:
        table = given[["name", "transform", "group", "tied"]].copy()
        for column, blank in (("value", None), ("scale", 1.0), ("offset", 0.0)):
            table[column] = _numbers(given, column, blank)
        refuse(table, table["transform"] == "", "has no transform.")
        table["tied"] = table["tied"].where(table["transform"] == "tied", "")
        for column in ("low", "high"):
            table[column] = _numbers(given, column, np.nan)
        if self._is_on("tie_by_group"):
            _tie_by_group(table)
        free, log = table["transform"].isin(["none", "log"]), table["transform"] == "log"
        refuse(table, log & ~(table["low"] > 0), "is in logs, so its lower bound must be positive.")
        refuse(table, free & ~(table["low"] < table["high"]), "has the bounds {low} and {high}.")
        span = np.log10((table["high"] / table["low"]).where(log)).fillna(
            table["high"] - table["low"]
        )
        sd = _numbers(given, "sd", np.nan)
        table["sd"] = sd.where(sd > 0, span / self._sigma_range()).where(free)
        if self._is_on("enforce_tied_bounds"):
            _narrow_leaders(table)
        return table[["name", "transform", "value", "low", "high", "sd", "tied", "scale", "offset"]]

    def _sigma_range(self) -> float:
        text = self._options.get("par_sigma_range", "4")
        if not 0 < (number := pd.to_numeric(text, errors="coerce")) < np.inf:
            raise ValueError(f"par_sigma_range is {text!r}, but must be a positive number.")
        return float(number)

    def _is_on(self, option: str) -> bool:
        return self._options.get(option, "").lower() in ("true", "1")

    def _command(self, control: ControlFile, parameters: pd.DataFrame) -> dict[str, Any]:
        lines, (templates, instructions) = control.commands(), control.files()
        if len(lines) > 1 and (_numbers(parameters, "dercom", 1.0) > 1).any():
            lines = lines[:1]
            self.notes.append("DERCOM picks other commands for derivatives; only the first is run.")
        inputs = [target for _, target in templates]
        for target in (target for target in inputs if inputs.count(target) > 1):
            raise ValueError(f"The input file {target} has two templates.")
        outputs = [{"file": file, "instructions": source} for source, file in instructions]
        if delimiters := self._options.get("additional_ins_delimiters"):
            outputs = [output | {"additional_ins_delimiters": delimiters} for output in outputs]
        shell = any(map(_NEEDS_SHELL.search, lines))
        return {
            "commands": lines if shell else list(map(_portable_program, lines)),
            **({"shell": True} if shell else {}),
            "copy": ["."],
            "templates": {target: source for source, target in templates},
            "outputs": outputs,
        }

    def _check_instructions(self, measured: pd.DataFrame) -> None:
        read = {
            item.output.lower()
            for source in (output["instructions"] for output in self.command["outputs"])
            for items in pest_instructions.parse(read_text(self.path.parent, source), source)
            for item in items
            if item.output
        }
        refuse(measured, ~measured["name"].isin(read), "is read by no instruction file.")


def _refuse_unsupported(control: ControlFile) -> None:
    options, found = control.options, []
    mode = options.get("pestmode", "estimation").lower()
    if not mode.startswith(("est", "reg")):
        found.append(f"the mode {mode!r}")
    for title in control.sections:
        if title not in (*_READ, *_SEARCH_SECTIONS):
            found.append(f"the section '* {title}'")
    for pattern, meaning in _REFUSED_OPTIONS.items():
        named = (name for name in options if re.fullmatch(pattern, name) and options[name])
        found += [f"{name}, which is {meaning}" for name in named]
    for _, line in control.sections.get("observation groups", []):
        if any(not re.fullmatch(r"[-+.\de]+", word, re.I) for word in line.split()[1:]):
            found.append(f"the covariance matrix of the group {line.split()[0]!r}")
    if found:
        raise ValueError(
            f"calib does not support {'; '.join(found)}. Going on would answer another question. "
            "If the fit can do without, remove that from a copy of the control file."
        )


def _unused(control: ControlFile) -> list[str]:
    unused = [name for name in control.options if name not in _USED_OPTIONS]
    unused += [f"* {title}" for title in control.sections if title in _SEARCH_SECTIONS]
    listed = ", ".join(["change limits", "iteration controls", *unused])
    notes = [f"calib has its own search, so these settings of PEST's are not used: {listed}."]
    if control.options.get("pestmode", "").lower().startswith("reg"):
        notes.append("Regularisation keeps its stated weights; they are not adjusted to PHIMLIM.")
    return notes


def _observations(measured: pd.DataFrame, prior: pd.DataFrame) -> pd.DataFrame:
    measured = measured.assign(equation="")
    given = pd.concat([measured, prior], ignore_index=True) if len(prior) else measured
    table = given[["name", "group", "equation"]].copy()
    table.insert(1, "value", _numbers(given, "value", None))
    table.insert(2, "weight", _numbers(given, "weight", None))
    limits = given.filter(["less_than", "greater_than"]).notna().any(axis=1)
    refuse(
        table,
        (table["weight"] > 0) & (table["group"].str.startswith(_INEQUALITIES) | limits),
        "of the group {group!r} is an inequality to PEST++, which calib does not support. Give it "
        "a weight of zero, or if it is a measurement rename its group.",
    )
    sd = _numbers(given, "sd", np.nan)
    table["sd"] = sd.where(sd > 0)
    if "time" in given:
        table["time"] = pd.to_numeric(given["time"], errors="coerce")
    if not (table["weight"] > 0).any():
        raise ValueError("Every weight is zero, so there is nothing to fit.")
    return table.loc[:, (table.notna() & (table != "")).any()]


def _numbers(table: pd.DataFrame, column: str, blank: float | None) -> pd.Series:
    """A column as Fortran may write it. An empty cell is `blank`, or without that an error."""

    def number(name: str, cell: Any) -> float:
        if pd.isna(cell) and blank is not None:
            return blank
        try:
            value = float(str(cell).lower().replace("d", "e"))
            if blank is not None or np.isfinite(value):
                return value
        except ValueError:
            pass
        shown = "nothing" if pd.isna(cell) else repr(cell)
        raise ValueError(f"{name!r} has {shown} as its {column}, which must be a number.")

    cells = table[column] if column in table else [None] * len(table)
    return pd.Series(list(map(number, table["name"], cells)), table.index, float)


def _tie_by_group(table: pd.DataFrame) -> None:
    """To the first of each group, but for those that have ties already."""
    loose = table["transform"].isin(["none", "log"]) & ~table["name"].isin(table["tied"])
    first = table[loose].groupby("group")["name"].transform("first")
    follows = first.index[first != table["name"][loose]]
    table.loc[follows, "tied"], table.loc[follows, "transform"] = first[follows], "tied"


def _narrow_leaders(table: pd.DataFrame) -> None:
    """So that what is tied to them stays within its own bounds."""
    rows = dict(zip(table["name"], table.index, strict=True))
    for row in table[table["transform"] == "tied"].itertuples():
        if row.tied not in rows:
            raise ValueError(f"{row.name!r} is tied. {unknown('parameter', row.tied, rows)}")
        if row.value:
            at = rows[row.tied]
            ends = sorted(end * table.at[at, "value"] / row.value for end in (row.low, row.high))
            table.at[at, "low"] = max(table.at[at, "low"], ends[0])
            table.at[at, "high"] = min(table.at[at, "high"], ends[1])


def _portable_program(line: str) -> str:
    """With `.\\bin\\model` as `./bin/model`, which Windows takes too."""
    program, blank, arguments = line.partition(" ")
    return program.replace("\\", "/") + blank + arguments
