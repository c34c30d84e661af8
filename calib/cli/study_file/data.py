"""The tables that a study file names, with their headers spelled as the study spells them."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

import calib
from calib.analysis.run_table import BOOKKEEPING, run_table, split
from calib.cli.study_file.schema import Observed, Table
from calib.problem.goals.outputs import by_name, simplest
from simulators import match_columns, read_table
from simulators.tables.options import MAX_BYTES, check_size


def observations(section: Observed) -> Any:
    """What `observed=` takes. Which columns are labels is decided as for any frame."""
    observed = _table(section) if section.file else section.values
    if section.absent is not None and not (section.file and section.values):
        return calib.Sparse(observed, section.absent)
    if section.absent is not None:
        observed = {name: calib.Sparse(one, section.absent) for name, one in observed.items()}
    if not section.file or section.values is None:
        return observed
    for name in observed.keys() & section.values.keys():
        raise ValueError(f"{name!r} is observed both in {section.file} and in values. Drop one.")
    return observed | section.values


def _table(section: Observed) -> dict[str, Any]:
    path = existing(section.file)
    options = section.stated("file", "names", "index", "values", "absent")
    table = read_table(path, **options, numbers=section.names, optional=section.index)
    table = table.rename(columns=match_columns(table, [*section.index, *section.names]))
    if "index" in section.stated():
        table = table.set_index(section.index) if section.index else table
        found = dict(table.select_dtypes(["number", "bool"]).items())
    else:
        found = by_name(table)
    found = {name: found[name] if name in found else table[name] for name in section.names} or found
    if table.empty or not found:
        raise ValueError(f"{path.name} holds no numbers to fit.")
    index = next(iter(found.values())).index
    if not section.names:
        _refuse_passing_over(table.drop(columns=simplest(index).names, errors="ignore"), path)
    if index.names != [None]:
        return {name: one.astype(float) for name, one in found.items()}
    return {
        name: one.to_numpy(float) if len(one) > 1 else float(one.iloc[0])
        for name, one in found.items()
    }


def runs(table: Table, names: Iterable[str] = ()) -> pd.DataFrame:
    """A table of runs, from a file that `calib export` wrote, any other table, or a store."""
    path = existing(table.file)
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


def _refuse_passing_over(unused: pd.DataFrame, path: Path) -> None:
    """A column of `12 mm` is text, but was hardly meant as a note."""
    for name, column in ((n, c) for n, c in unused.items() if c.dtype.kind == "O"):
        for cell in column[column.astype(str).str.match(r"[<>]?\d", na=False)]:
            raise ValueError(
                f"In {path.name}, the column {name!r} holds {cell!r}, which is not a number. "
                "Correct it, or list the columns to fit in names."
            )


def existing(name: str) -> Path:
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
