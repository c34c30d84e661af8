"""Seeding a study with runs that were made before it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from calib.analysis.run_table import BOOKKEEPING, OUTPUT_PREFIX, rebuild, split
from calib.problem.goals.outputs import UNNAMED, Output
from calib.problem.space.choice import Choice
from calib.problem.space.levels import Levels
from calib.problem.space.parameter import Params
from calib.problem.space.space import Space
from calib.records import horizon, resuming
from calib.records.growing import Growth
from calib.records.ledger import Ledger
from calib.records.runs import UNKNOWN_SEED, Run
from calib.study.result import Result
from calib.study.study import Study
from calib.study.watch import Watch
from calib.support import plain
from calib.support.errors import OutputMismatch, listing, suggestion
from calib.support.flattening import flatten

MOST_EARLIER_RUNS = 100_000
_FINISHED = "ok", "failed"

EarlierRun = tuple[Params, Any, int | None]


def add_earlier(study: Study, earlier: pd.DataFrame | Result | None) -> None:
    """Give the study the finished runs of a table or a result that it does not hold yet."""
    if earlier is None:
        return
    if isinstance(earlier, Result):
        runs = _from_result(study, earlier)
    elif isinstance(earlier, pd.DataFrame):
        history = study.history()
        if history.draws is not None:  # which are no outputs
            earlier = earlier.drop(columns=history.draws.table.columns, errors="ignore")
        runs = from_table(earlier, history.space, getattr(history.goal, "outputs", {}))
    else:
        raise ValueError(
            f"earlier is {earlier!r:.200}, but must be a DataFrame or a Result. Read a table's "
            "file with simulators.read_table, and a store with calib.load."
        )
    own = {_identity(run.params, run.seed) for run in study.runs if run.kind != "imported"}
    try:
        study.add_earlier(run for run in runs if not own or _identity(run[0], run[2]) not in own)
    except OutputMismatch as error:
        raise OutputMismatch(f"The earlier runs do not suit the study. {error}") from None


def _from_result(study: Study, earlier: Result) -> list[EarlierRun]:
    """Its runs are carried over as a store's are, if the study has grown since."""
    history, facts = study.history(), earlier.settings
    space, known = history.space, set(history.space.names)
    records = [run.but(params=space.fixed | run.params) for run in earlier.records]
    grown = any(map(Growth(space, {}).gaps, (run.params for run in records if run.usable)))
    grown |= bool(horizon.outdated(history.goal, records, facts["goal"]))
    if not grown or not known.issuperset(earlier.history.space.names):
        return _finished(records)
    watch = Watch(study._watch.venue, study._trial)
    watch.take_up({"watch": facts["watch"]} if "watch" in facts else {})
    carried = study._carried(earlier.store or "earlier", facts, records, watch)
    runs = _finished(carried.runs)
    if not resuming.new_imports(study.runs, runs, space) and (runs or study.runs):
        return runs  # an earlier call has carried them over
    ledger = Ledger(space, history.goal, study._ledger.condition)
    ledger.extend(carried.runs)
    with carried.checking():
        if carried.has_new_values:
            watch.resume(ledger, {}, earlier.store, frugal=False)
    study._begin(carried)
    return runs


def _finished(records: list[Run]) -> list[EarlierRun]:
    return [(run.params, run.outputs, run.seed) for run in records if run.status in _FINISHED]


def from_table(table: pd.DataFrame, space: Space, observed: dict[str, Output]) -> list[EarlierRun]:
    """The `(params, outputs, seed)` of each row that is not pending or outdated."""
    if len(table) > MOST_EARLIER_RUNS:
        raise ValueError(
            f"There are {len(table)} earlier runs, past the limit of {MOST_EARLIER_RUNS}. "
            "Keep those that fit best."
        )
    table = table.rename(columns=str).set_axis(range(1, len(table) + 1))
    for name in table.columns[table.columns.duplicated()]:
        raise ValueError(f"The earlier runs have two columns named {name!r}. Drop one.")
    status = table.get("status", pd.Series("ok", table.index)).astype(str).str.strip().str.lower()
    wanted = ~status.isin(["pending", "outdated"])
    table, status = table[wanted], status[wanted]
    if table.empty:
        return []
    params = _params(table, space)
    outputs = outputs_of(table, space, observed)
    kept = [None if state == "failed" else one for one, state in zip(outputs, status, strict=True)]
    return list(zip(params, kept, _seeds(table), strict=True))


def _params(table: pd.DataFrame, space: Space) -> list[Params]:
    listed: dict[str, Choice | Levels] = {name: one for name, (_, one) in space.choices.items()}
    listed |= space.levels
    columns = {
        name: list(
            map(listed[name].conformed, table[name])
            if name in listed and name in table
            else _values(table, name, example)
        )
        for name, example in space.decode(space.origin).items()
        if name not in space.fixed or any(split(column)[0] == name for column in table)
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _values(table: pd.DataFrame, name: str, example: Any) -> Iterator[Any]:
    """One parameter's value in each row, in the form that the simulator gets."""
    if name in table and (isinstance(example, str | bool | Mapping) or np.ndim(example)):
        for value in table[name]:
            yield np.asarray(value) if isinstance(value, list | tuple) else value
        return
    entries = [_entry(table, label, like) for label, like in flatten({name: example})]
    for row in zip(*entries, strict=True):
        if isinstance(example, Mapping):
            yield dict(zip(example, row, strict=True))
        else:
            yield np.reshape(row, np.shape(example)) if np.ndim(example) else row[0]


def _entry(table: pd.DataFrame, label: str, example: Any) -> list[Any]:
    if label not in table:
        raise ValueError(
            f"The earlier runs have no column {label!r}.{suggestion(label, table.columns)} They "
            f"have {listing(table.columns)}. Add a column for each parameter that is searched."
        )
    numbers = pd.to_numeric(table[label], errors="coerce").astype(float)
    whole = isinstance(example, int)
    _refuse(table[label], ~np.isfinite(numbers), "a finite number")
    _refuse(table[label], whole & (numbers % 1 != 0), "a whole number")
    return numbers.astype(int if whole else float).tolist()


def _seeds(table: pd.DataFrame) -> list[int | None]:
    if "seed" not in table:
        return [None] * len(table)
    seeds = _numbers(table["seed"])
    wrong = seeds.notna() & ((seeds % 1 != 0) | (seeds.abs() >= 2**63))
    _refuse(table["seed"], wrong, "a whole number below 2**63, or empty")
    return [None if np.isnan(seed) or seed == UNKNOWN_SEED else int(seed) for seed in seeds]


def outputs_of(table: pd.DataFrame, space: Space, observed: dict[str, Output]) -> list[Any]:
    groups: dict[str, dict[str | None, str]] = {}
    for column in table:
        name, entry = split(column)
        if name not in (*BOOKKEEPING, *space.names):
            groups.setdefault(name.removeprefix(OUTPUT_PREFIX), {})[entry] = column
    if not groups and not observed and "loss" in table:
        groups = {UNNAMED: {None: "loss"}}
    outputs = {
        name: _output(table, columns, observed.get(name, observed.get(UNNAMED)))
        for name, columns in groups.items()
        if name in observed or not _is_text(table[list(columns.values())])
    }
    if not outputs:
        raise ValueError(
            f"The earlier runs have the columns {listing(table.columns)}, and none holds an "
            "output. Add a column for each number that a run returned, such as 'cases[0]'."
        )
    rows = [dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True)]
    return [row[UNNAMED] for row in rows] if list(outputs) == [UNNAMED] else rows


def _output(table: pd.DataFrame, columns: dict[Any, str], observed: Output | None) -> list[Any]:
    whole = table[columns[None]] if None in columns else None
    if whole is not None and not whole.map(pd.api.types.is_scalar).all():
        return whole.tolist()  # each cell holds an array or a Series
    entries = [entry for entry in columns if entry is not None]
    if not entries:
        return _numbers(whole).tolist()
    values = np.column_stack([_numbers(table[columns[entry]]) for entry in entries])
    return rebuild(entries, values, observed)


def _is_text(columns: pd.DataFrame) -> bool:
    """Whether these are notes or dates, which a table of runs may well carry along."""
    return any(
        column.dtype.kind in "mM" or any(isinstance(cell, str) for cell in column)
        for _, column in columns.items()
        if column.dtype.kind not in "biuf"
    )


def _numbers(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    _refuse(column, numbers.isna() & column.notna(), "a number, or empty")
    return numbers


def _refuse(column: pd.Series, wrong: pd.Series, expected: str) -> None:
    if wrong.any():
        row = wrong.idxmax()
        raise ValueError(
            f"Earlier run {row} has {column.name} = {column[row]}, but it must be {expected}. "
            "Correct it, or leave that row out."
        )


def _identity(params: Params, seed: int | None) -> str:
    return plain.dumps([sorted(flatten(params)), seed])
