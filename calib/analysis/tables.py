"""A result's numbers as tidy tables."""

import numpy as np
import pandas as pd

from calib.problem.goals.observations import Observations
from calib.problem.space.space import Space
from calib.records.history import History
from calib.records.runs import Run
from calib.records.verdict import Verdict
from calib.support.arrays import Array
from calib.support.flattening import flatten


def runs(records: list[Run], history: History, conditioned: bool) -> pd.DataFrame:
    losses = np.full(len(records), np.nan)
    for level in (*history.cheap, history):
        losses[level.ids] = level.losses
    before = {name: [getattr(run, name) for run in records] for name in ("id", "status", "seed")}
    after = {
        "run_kind": [run.kind for run in records],
        "failure": [run.failure for run in records],
    } | ({"condition_met": [run.condition_met for run in records]} if conditioned else {})
    rows = [dict(flatten(run.params)) for run in records]
    values = pd.DataFrame(rows, columns=history.space.table_columns)
    table = pd.concat(
        [pd.DataFrame(before | {"loss": losses}), values, pd.DataFrame(after)], axis=1
    )
    if history.draws is None:
        return table
    own = table[table["run_kind"] != "imported"]
    draws = history.draws.table.iloc[history.draws.rows(own["seed"].to_numpy(int))]
    return table.join(draws.set_axis(own.index).rename(columns={n: f"given:{n}" for n in table}))


def progress(records: list[Run], history: History) -> pd.DataFrame:
    kinds = [records[number].kind for number in history.ids]
    table = pd.DataFrame({"id": history.ids, "run_kind": kinds, "loss": history.losses})
    table = table.sort_values("id", ignore_index=True)
    return table.assign(lowest=table["loss"].cummin())


def fit(history: History, verdict: Verdict) -> pd.DataFrame:
    goal = history.goal
    if not isinstance(goal, Observations):
        raise ValueError("This study has no observations to fit. See `runs` for its results.")
    mean = np.nan if verdict.outcome is None else verdict.outcome
    outcomes = history.outcomes[np.isin(history.ids, verdict.runs)]
    low, high = (outcomes.min(axis=0), outcomes.max(axis=0)) if len(outcomes) else (np.nan, np.nan)
    columns = {"fitted": mean, "low": low, "high": high}
    unscaled = {name: goal.offset + value * history.scale for name, value in columns.items()}
    return goal.table().assign(**unscaled, residual=mean)


def probabilities(space: Space, points: Array) -> pd.DataFrame:
    """The share of the `points` at each value of each `Choice`."""
    rows = [
        (name, value, float(np.mean(choice.places(points[:, columns]) == place)))
        for name, (columns, choice) in space.choices.items()
        for place, value in enumerate(choice.values)
    ]
    table = pd.DataFrame(rows, columns=["parameter", "value", "probability"], dtype=object)
    return table.astype({"probability": float})
