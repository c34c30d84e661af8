"""`calib best`: the calibrated values, and the model's input files with them filled in."""

from __future__ import annotations

import shlex
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import calib
from calib.cli import output

_TABLE = "best_parameters.csv"


def best(
    study: output.StorePath = output.STUDY,
    write: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write the calibrated model's files there."),
    ] = None,
    store: output.StoreOption = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Write into a folder that is not empty.")
    ] = False,
    as_json: output.AsJson = False,
) -> None:
    """Show the best value of every parameter, or write the calibrated model to a folder."""
    with output.explained(as_json):
        from calib.support.flattening import flatten

        result = calib.load(store or output.store_of(study))
        values, written = result.best, dict[str, Any]()
        if write is not None:
            written = _write(result, study, _checked(write, study, overwrite))
        lines = [f"{name} = {value}" for name, value in flatten(values)]
        if written:
            lines = [f"Wrote {path}" for path in written["tables"]]
            lines += [f"Wrote the model's files to {write}. Run there:"] * bool(written["commands"])
            lines += [f"  {_line(command)}" for command in written["commands"]]
        notes = _notes(result)
        lines += [f"Note: {note}" for note in notes]
        found = {"best": values, "loss": result.loss, "notes": notes, **written}
        output.show("\n".join(lines), found, as_json)


def _notes(result: calib.Result) -> list[str]:
    """Why the values should not be used as they stand, as far as that takes no fitting."""
    from calib.records.remarks import doubt_of

    notes = [doubt] if (doubt := doubt_of(result.settings)) else []
    if not result.feasible:
        notes.append("No plan was found that keeps to the limits, so this is the nearest miss.")
    if not (result.verdict and result.verdict.runs):
        notes.append("The study has not confirmed these values by a run yet.")
    return notes


def _checked(folder: Path, study: Path, overwrite: bool) -> Path:
    if folder.resolve() in study.resolve().parent.parents:
        raise ValueError(f"{folder} holds the study's own folder. Name a new one.")
    if folder.exists() and (not folder.is_dir() or (any(folder.iterdir()) and not overwrite)):
        remedy = ", or pass --overwrite" * folder.is_dir()
        raise FileExistsError(f"{folder} is not an empty folder. Name another{remedy}.")
    return folder.resolve()


def _write(result: calib.Result, study: Path, folder: Path) -> dict[str, Any]:
    """From a store alone there is only the table, since it holds no templates."""
    import pandas as pd

    from calib.cli.study_file.recipe import opened
    from calib.problem.space.space import Space
    from calib.records.resuming import check_parameters
    from calib.support.flattening import flatten
    from simulators import Command, Project, write_table

    values, commands, tables, model = result.best, [], [folder / _TABLE], None
    if study.suffix.lower() in output.STUDY_FILES:
        with output.stdout_reserved(), opened(study) as recipe:
            model = recipe.simulator
            check_parameters(result.store, result.records, Space(recipe.study["parameters"]))
    if isinstance(model, Command | Project):
        runs = result.verdict.runs if result.verdict else []
        commands = model.write(values, folder, max(result.records[runs[0]].seed, 0) if runs else 0)
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(model, Project):
        values = model.values(values)
        if model.pest is not None:
            tables.append(folder / f"{model.pest.path.stem}.par")
            tables[-1].write_text(model.pest.par_file(values), encoding="utf-8")
    write_table(pd.DataFrame(flatten(values), columns=["name", "value"], dtype=object), tables[0])
    return {"folder": folder, "tables": tables, "commands": commands}


def _line(command: list[str] | str) -> str:
    if isinstance(command, str):
        return command
    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)(command)
