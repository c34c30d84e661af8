"""The study file and the two tables that state what a PEST control file does."""

import json
import os
import textwrap
from pathlib import Path
from typing import Any

from simulators import Project, write_table
from simulators.project.pest import PestProject


def convert(control: Path, study: Path) -> tuple[list[Path], list[str]]:
    """The files that were written, and notes on what they leave out."""
    if control.suffix.lower() != ".pst":
        raise ValueError(f"--from is {control}, but must be a PEST control file, ending in .pst.")
    pest = PestProject(control)  # not from_pest, since the program need not be on this machine
    project = Project(dict, pest.parameters, pest.observations, forecasts=pest.forecasts)
    project.check(project.parameters)
    tables = {
        study.with_suffix(".parameters.csv"): pest.parameters,
        study.with_suffix(".observations.csv"): pest.observations,
    }
    for path in (path for path in tables if path.exists()):
        raise FileExistsError(f"{path} exists, and was left as it is. Choose another name.")
    text = _text(pest, _path_to(control.parent, study.parent), *tables)
    study.parent.mkdir(parents=True, exist_ok=True)
    for path, table in tables.items():
        write_table(table, path)
    study.write_text(text, encoding="utf-8")
    return [*tables, study], pest.notes


def _text(pest: PestProject, directory: str, parameters: Path, observations: Path) -> str:
    command: dict[str, Any] = ({} if directory == "." else {"directory": directory}) | pest.command
    templates, outputs = command.pop("templates"), command.pop("outputs")
    about = " ".join([f"From {pest.path.name}.", *pest.notes])
    lines = textwrap.wrap(about, 98, initial_indent="# ", subsequent_indent="# ")
    lines += ["", "budget = 100", "workers = 1", "", "[simulator]", *_keys(command)]
    lines += ["outputs = [", *(f"  {{ {', '.join(_keys(one))} }}," for one in outputs), "]"]
    lines += ["", "[simulator.templates]", *_keys(templates)]
    lines += ["", "[parameter_table]", *_keys({"file": parameters.name})]
    lines += ["", "[observation_table]", *_keys({"file": observations.name})]
    lines += _keys({"forecasts": pest.forecasts}) if pest.forecasts else []
    return "\n".join(lines) + "\n"


def _keys(table: dict[str, Any]) -> list[str]:
    """JSON's strings, lists and booleans are TOML's too."""

    def spelled(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False)

    return [
        f"{key if key.isascii() and key.isidentifier() else spelled(key)} = {spelled(value)}"
        for key, value in table.items()
    ]


def _path_to(folder: Path, start: Path) -> str:
    try:
        return Path(os.path.relpath(folder.resolve(), start.resolve())).as_posix()
    except ValueError:  # on another of Windows' drives
        return folder.resolve().as_posix()
