"""Results from a file: read, held against the trials that were asked, and only then stored."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import calib
from calib.analysis.run_table import BOOKKEEPING, split
from calib.cli import sheets
from calib.cli.study_file import data
from calib.cli.study_file.schema import Table
from calib.problem.goals.outputs import by_name, name_key
from calib.records.ledger import Ledger
from calib.records.reproducing import differences
from calib.study.earlier import outputs_of
from calib.support import plain
from calib.support.errors import listing
from calib.support.flattening import flatten
from simulators.tables.options import MAX_BYTES, check_size
from simulators.tables.spellings import MISSING

_ROUNDING = 1e-4  # of a parameter that comes back, as a spreadsheet saves only the digits it shows
_ROW_NAMES = ("", "column1", "unnamed:0")  # R's first column
_NO_FAILURE = {*MISSING, "no", "none", "false", "0", "0.0", "ok"}


@dataclass(frozen=True)
class Told:
    """With neither `outputs` nor a `failure`, the run is still to be made."""

    id: int
    outputs: Any = None
    failure: str | None = None
    seconds: float | None = None
    inputs: dict[str, Any] = field(default_factory=dict)  # the seed and values, if they came back


def read(path: Path, study: calib.Study, number: int | None, options: dict[str, Any]) -> list[Told]:
    """Given a run's `number`, the whole file is its outputs."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    if path.suffix.lower() != ".json":
        names = [*sheets.example(study), *(split(c)[0] for c in sheets.output_columns(study))]
        table = Table(file=str(path), text=["failure"], **options)
        return _from_table(data.runs(table, names), study, number)
    check_size(path.stat().st_size, MAX_BYTES, "bytes", "Tell fewer runs at a time.")
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path.name} is not valid JSON: {error}.") from None
    if number is not None:
        return [_from_entry({"id": number, "outputs": document})]
    if isinstance(document, dict):
        document = document.get("trials", document.get("runs", [document]))
    if not _is_rows(document):
        raise ValueError(
            f'{path.name} must hold a list such as [{{"id": 0, "outputs": {{"cases": [3, 8]}}}}]. '
            "If it is one run's outputs, pass --id."
        )
    if any("outputs" in entry or "params" in entry for entry in document):
        return list(map(_from_entry, document))
    return _from_table(pd.DataFrame(document), study, None)


def store(study: calib.Study, told: list[Told]) -> dict[str, Any]:
    """What the study already holds is passed over, so a sheet can be told again as it fills."""
    for number, count in Counter(one.id for one in told).items():
        if count > 1:
            raise ValueError(f"Trial {number} is there {count} times. Tell each trial once.")
    results = [one for one in told if one.outputs is not None or one.failure is not None]
    new = [one for one in results if _is_news(study, one)]
    if not results:
        raise ValueError(
            "No trial has a result yet. Fill in its outputs; or, if its run failed, the column "
            "'failure'."
        )
    for one in new:
        if one.failure is None:
            study.tell(one.id, one.outputs, seconds=one.seconds)
        else:
            study.fail(one.id, one.failure, seconds=one.seconds)
    return {"stored": len(new), "known": len(results) - len(new)}


def _is_news(study: calib.Study, told: Told) -> bool:
    if told.id >= len(study.runs):
        raise _mistake(told.id, "was never asked for. Check that the file is this study's")
    run = study.runs[told.id]
    asked = dict(flatten(study._trial(run).params), seed=run.seed)
    for name, value in told.inputs.items():
        slack = 0 if isinstance(asked.get(name), int) else _ROUNDING
        are_numbers = _is_number(value) and _is_number(asked.get(name))
        if are_numbers and not math.isclose(value, asked[name], rel_tol=slack):
            raise _mistake(
                told.id,
                f"was asked with {name} = {asked[name]}, but is told with {value}. Check that the "
                "file is this study's, and that its rows were sorted whole and not rounded",
            )
    if run.status != "pending":
        outputs, is_failure = plain.copy(told.outputs), told.failure is not None
        if is_failure != (run.status == "failed") or (
            not is_failure and differences(run.outputs, outputs)
        ):
            raise _mistake(told.id, "was told before, with another result. Leave it out")
        return False
    if told.failure is None:
        history = study.history()
        scratch = Ledger(history.space, history.goal, study._ledger.condition)
        judged, _ = scratch.judge(run.but(status="ok", outputs=plain.copy(told.outputs)))
        if judged.status == "failed":
            raise _mistake(
                told.id,
                f"cannot be used. {judged.failure} Correct it; or, if its run failed, say why "
                "under 'failure'",
            )
    return True


def _from_entry(entry: dict[str, Any]) -> Told:
    """R's jsonlite writes a single value as a list of one, and a data frame as a list of rows."""
    fields = {name: _unboxed(value) for name, value in entry.items()}
    number, outputs = _id(fields.get("id")), entry.get("outputs")
    failure = _failure(number, fields.get("status"), fields.get("failure"))
    if outputs is None and "outputs" in entry:
        failure = failure or "It was told with no outputs."
    outputs = pd.DataFrame(outputs) if _is_rows(outputs) else _unboxed(outputs)
    params = fields["params"] if isinstance(fields.get("params"), dict) else {}
    inputs = dict(flatten(params), seed=fields.get("seed"))
    return Told(number, outputs, failure, _seconds(fields.get("seconds")), inputs)


def _from_table(table: pd.DataFrame, study: calib.Study, number: int | None) -> list[Told]:
    labels = [label for label, _ in flatten(sheets.example(study))]
    columns = [*labels, *sheets.output_columns(study)]
    as_in_r = {re.sub(r"[^\w.]", ".", column): column for column in columns}
    table = table.rename(columns={r: name for r, name in as_in_r.items() if name not in table})
    table = table[[column for column in table if name_key(column) not in _ROW_NAMES]]
    for name in table.columns.intersection(["status", "failure"]):
        table = table.assign(**{name: table[name].mask(table[name].map(_is_blank).astype(bool))})
    table = table.dropna(how="all").reset_index(drop=True)
    if number is not None and len(table) > 1:
        return [Told(number, _one_run(table, study))]
    if number is not None:
        table = table.assign(id=number)
    if "id" not in table:
        raise ValueError(
            f"The results have the columns {listing(table)}, and need 'id' as well. If they are "
            "one run's outputs, pass --id."
        )
    ids = table["id"].map(_id)
    values = table.drop(columns=[*BOOKKEEPING, *labels], errors="ignore")
    is_long = ids.duplicated().any() and not any("[" in column for column in values)
    if is_long:
        firsts, found = (
            table.groupby(ids.to_numpy(), sort=False).first(),
            _by_run(values, ids, study),
        )
    else:
        firsts, found = table, _by_row(values, ids, study)
    return [
        Told(
            _id(row["id"]),
            outputs,
            _failure(_id(row["id"]), row.get("status"), row.get("failure")),
            _seconds(row.get("run_seconds")),
            {name: row[name] for name in ["seed", *labels] if name in row},
        )
        for row, outputs in zip(firsts.to_dict("records"), found, strict=True)
    ]


def _by_run(values: pd.DataFrame, ids: pd.Series, study: calib.Study) -> Iterator[Any]:
    for _, rows in values.groupby(ids, sort=False):
        yield _one_run(rows.reset_index(drop=True), study) if rows.notna().any(axis=None) else None


def _one_run(rows: pd.DataFrame, study: calib.Study) -> Any:
    """An output that is one number stands in one of the run's rows, or alike in all."""
    wanted = set(sheets.output_columns(study))
    single = [name for name in rows if name in wanted and rows[name].nunique() == 1]
    numbers = {name: rows[name].dropna().iloc[0] for name in single}
    return by_name(rows.drop(columns=single)) | numbers if single else rows


def _by_row(values: pd.DataFrame, ids: pd.Series, study: calib.Study) -> Iterator[Any]:
    wanted = [column for column in sheets.output_columns(study) if column in values]
    is_filled = (values[wanted] if wanted else values).notna().any(axis=1)
    for column, cells in values[wanted].select_dtypes(exclude="number").items():
        for row, cell in cells.items():
            if isinstance(cell, str) and pd.isna(pd.to_numeric(cell, errors="coerce")):
                raise _mistake(ids[row], f"has {column} = {cell!r}, which is no number. Correct it")
    history = study.history()
    filled = values[is_filled].set_axis(ids[is_filled])
    filled = filled[[name for name in filled if name in wanted or filled[name].notna().any()]]
    observed = getattr(history.goal, "outputs", {})
    found = iter(outputs_of(filled, history.space, observed) if len(filled) else ())
    return (next(found) if has_outputs else None for has_outputs in is_filled)


def _failure(number: int, status: Any, reason: Any) -> str | None:
    state = status.strip().lower() if isinstance(status, str) else ""
    if state not in ("", "ok", "pending", "failed") or _is_number(status):
        raise _mistake(number, f"has the status {status!r}. Write ok or failed, or nothing")
    if isinstance(reason, str) and not _is_blank(reason):
        return reason
    is_flagged = _is_number(reason) and reason != 0
    return "It was told as failed." if state == "failed" or is_flagged else None


def _id(value: Any) -> int:
    if not _is_number(value) or value < 0 or value % 1:
        raise ValueError(
            f"A result has the id {value!r:.100}. Give each the number from `calib ask`, unquoted."
        )
    return int(value)


def _seconds(value: Any) -> float | None:
    return float(value) if _is_number(value) else None


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and bool(-1e308 < value < 1e308)


def _is_blank(value: Any) -> bool:
    """R writes NA among text, and people answer a column named `failure` with no."""
    return isinstance(value, str) and value.strip().lower() in _NO_FAILURE


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(one, dict) for one in value)


def _unboxed(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _mistake(number: int, problem: str) -> ValueError:
    return ValueError(f"Trial {number} {problem}. Nothing was stored.")
