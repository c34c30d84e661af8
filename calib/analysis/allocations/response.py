"""Dose-response curves, like Figure 8 of Jian et al. (2017)."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from calib.analysis.allocations.finding import find
from calib.execution.runner import InProcess
from calib.problem.goals.objective import ObjectiveSpec, evaluate
from calib.problem.space.space import Space
from calib.records.runs import Trial, run_seed
from calib.support.errors import whole_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def dose_response(
    simulator: Callable[..., Any],
    parameters: Mapping[Any, Any],
    objective: ObjectiveSpec = None,
    *,
    name: str | None = None,
    levels: int = 5,
    replicates: int = 1,
    seed: int = 0,
) -> pd.DataFrame:
    """Run the simulator with each group alone getting from nothing to the most that it can.

    The first arguments are those of `minimize`; other parameters stay where a search would start.
    `name` is the allocation's, if there are several. It makes `replicates * (1 + groups * levels)`
    runs, which no study stores. The table has the columns `group`, `amount`, `seed`, `objective`
    and `failure`. All curves share their seeds.
    """
    space, runner = Space(parameters), InProcess(simulator)
    name, allocation, groups = find(space, name)
    shares = np.linspace(0, 1, whole_number("levels", levels, 1) + 1)
    numbers = range(whole_number("replicates", replicates, 1))
    seeds = [run_seed(whole_number("seed", seed, 0), number) for number in numbers]

    def run(amounts: Any, shared_seed: int) -> dict[str, Any]:
        params = space.decode(space.origin) | {name: allocation.value(amounts.copy())}
        ended = runner.run_once(Trial(0, params, shared_seed))
        if ended.outputs is None:
            failure = ended.failure or "The simulator returned None."
            return {"seed": shared_seed, "objective": np.nan, "failure": failure}
        return {
            "seed": shared_seed,
            "objective": evaluate(objective, ended.outputs),
            "failure": None,
        }

    alone = np.eye(allocation.width, dtype=np.int64)
    nothing, table = [run(0 * alone[0], one) for one in seeds], []
    for group, own, room in zip(groups, alone, allocation.room, strict=True):
        for amount in np.unique(np.rint(shares * room)).astype(np.int64) * allocation.step:
            rows = [run(amount * own, one) for one in seeds] if amount else nothing
            table += [{"group": group, "amount": amount} | row for row in rows]
    return pd.DataFrame(table)


def plot_dose_response(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A line for each group of a `dose_response` table, through the means of its replicates."""
    import matplotlib.pyplot as plt

    if table["objective"].isna().all():
        raise ValueError(f"Every run failed. The first gave: {table['failure'].iloc[0]}")
    if ax is None:
        ax = plt.subplots(layout="constrained")[1]
    curves = table.groupby("group", sort=False)
    lines = [ax.plot(rows.groupby("amount")["objective"].mean(), ".-")[0] for _, rows in curves]
    legend = ax.legend(lines, [str(group) for group, _ in curves], frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    ax.set(xlabel="amount given to that group alone", ylabel="objective")
    return ax
