"""Trials as a table, whose columns are named as in a table of runs."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import calib
from calib.analysis.run_table import BOOKKEEPING, cells
from calib.problem.goals.outputs import UNNAMED
from calib.support.flattening import flatten
from simulators import write_table

_MOST_BLANKS = 500  # columns to fill in; more than that are not typed by hand


def write(study: calib.Study, trials: Sequence[calib.Trial], path: Path) -> None:
    """With an empty column for each number that a run must return, and one for its failure."""
    blanks = output_columns(study)
    blanks = [*(blanks if len(blanks) <= _MOST_BLANKS else ()), "failure"]
    table = _table(study, trials)
    write_table(table.reindex(columns=[*table, *blanks]), path)


def as_csv(study: calib.Study, trials: Sequence[calib.Trial]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        write_table(_table(study, trials), path := Path(folder, "trials.csv"))
        return path.read_text(encoding="utf-8-sig")


def example(study: calib.Study) -> dict[str, Any]:
    """Params as a trial has them, with any that are drawn from `given`."""
    space = study.history().space
    return study._trial(study.runs[-1]).params if study.runs else space.decode(space.origin)


def output_columns(study: calib.Study) -> list[str]:
    goal = study.history().goal
    observed = {
        name: one.values if one.index is None else pd.Series(one.values, one.index)
        for name, one in getattr(goal, "outputs", {}).items()
    }
    objective = getattr(goal, "_objective", None)
    if callable(objective):  # which alone knows what it needs
        return []
    wanted = observed or {objective if isinstance(objective, str) else UNNAMED: 0.0}
    return [column for column, _ in cells(wanted, {*BOOKKEEPING, *example(study)})]


def _table(study: calib.Study, trials: Sequence[calib.Trial]) -> pd.DataFrame:
    columns = ["id", "seed", *(label for label, _ in flatten(example(study)))]
    rows = [{"id": one.id, "seed": one.seed, **dict(flatten(one.params))} for one in trials]
    return pd.DataFrame(rows, columns=columns)
