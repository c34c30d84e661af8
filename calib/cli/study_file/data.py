"""The tables that a study file names, with their headers spelled as the study spells them."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

import calib
from calib.cli.study_file.schema import Observed, Table
from calib.goals.outputs import by_name
from calib.run_table import BOOKKEEPING, run_table, split
from simulators import match_columns, read_table
from simulators.command.outputs import Output
from simulators.command.printed import OutputError
from simulators.tables.options import MAX_BYTES, check_size


def observations(section: Observed) -> Any:
    """Read as a program's table of outputs is, so that both find the same index."""
    if section.values is not None:
        return section.values
    path = _existing(section.file)
    settings = section.stated() | {"file": path.name, "format": "table", "gaps": True}
    if not section.names:  # a column of text would be passed over, with its observations
        options = section.stated("file", "names", "index")
        table = read_table(path, **options)
        index = match_columns(table, section.index) or table.columns[:1]
        text = [name for name in table if table[name].dtype.kind == "O" and name not in index]
        settings["numbers"] = [name for name in text if table[name].str.match(r"[<>]?\d").any()]
    try:
        return Output(settings, path.parent).read(path.parent)
    except OutputError as error:
        raise ValueError(str(error)) from None


def runs(table: Table, names: Iterable[str] = ()) -> pd.DataFrame:
    """A table of runs, from a file that `calib export` wrote, any other table, or a store."""
    path = _existing(table.file)
    if path.suffix == ".calib":
        return run_table(calib.load(path))
    is_json = path.suffix.lower() == ".json"
    frame = _from_json(path) if is_json else read_table(path, **table.stated("file"))
    parts = {column: split(str(column)) for column in frame}
    found = dict.fromkeys(name for name, _ in parts.values())
    spelled = match_columns(found, [], optional=[*names, *BOOKKEEPING])
    columns = [
        spelled.get(name, name) + ("" if entry is None else f"[{entry}]")
        for name, entry in parts.values()
    ]
    return frame.set_axis(columns, axis="columns")


def respelled(named: Any, outputs: Any) -> Any:
    """A mapping by output, with a header such as `In Bed` changed to the simulator's `in_bed`."""
    if not isinstance(named, Mapping) or outputs is None:
        return named
    spelled = match_columns(named, [], optional=by_name(outputs))
    return {spelled.get(name, name): value for name, value in named.items()}


def _existing(name: str) -> Path:
    path = Path(name).expanduser().resolve()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    return path


def _from_json(path: Path) -> pd.DataFrame:
    check_size(path.stat().st_size, MAX_BYTES, "bytes", f"Export {path.name} as Parquet instead.")
    try:
        document = json.loads(path.read_bytes())
        return pd.DataFrame(document["runs"] if isinstance(document, dict) else document)
    except (ValueError, KeyError, RecursionError) as error:
        raise ValueError(
            f"{path} is not a list of runs as `calib export` writes it: {error!r}."
        ) from None
