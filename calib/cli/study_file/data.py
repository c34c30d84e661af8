"""The tables that a study file names, with their headers spelled as the study spells them."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

import calib
from calib.analysis.run_table import BOOKKEEPING, run_table, split
from calib.cli.study_file.schema import Observed, Table
from calib.problem.goals.outputs import by_name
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
    table = read_table(path, **section.stated("file", "names", "index"))
    labels = [name for name in table if table[name].dtype.kind in "OM"]
    found = _outputs(settings, path)
    indexed = any(isinstance(output, pd.Series) for output in found.values())
    if not indexed and "index" not in settings and len(table) > 1:
        # Dates or labels need not come first, and rows must not be matched by position then.
        distinct = [name for name in labels if table[name].nunique() == len(table)]
        found = _outputs(settings | {"index": distinct[:1]}, path) if distinct else found
    if not section.names:
        _refuse_passing_over(table[labels], found, path)
    return found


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


def _outputs(settings: dict[str, Any], path: Path) -> dict[str, Any]:
    try:
        return Output(settings, path.parent).read(path.parent)
    except OutputError as error:
        raise ValueError(str(error)) from None


def _refuse_passing_over(labels: pd.DataFrame, found: dict[str, Any], path: Path) -> None:
    """A column of `12 mm` is text, but was hardly meant as a note."""
    index = [
        name for one in found.values() if isinstance(one, pd.Series) for name in one.index.names
    ]
    unused = labels.drop(columns=list(match_columns(labels, [], optional=index)))
    for name, column in unused.select_dtypes(exclude=["datetime", "datetimetz"]).items():
        for cell in column[column.astype(str).str.match(r"[<>]?\d")]:
            raise ValueError(
                f"In {path.name}, the column {name!r} holds {cell!r}, which is not a number. "
                "Correct it, or list the columns to fit in names."
            )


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
