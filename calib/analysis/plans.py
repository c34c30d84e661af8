"""Tables of a policy: its limits, the front, and every output at the plan."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from calib.analysis.run_table import cells
from calib.problem.goals.objective import Objective
from calib.records.verdict import Verdict
from calib.support import plain
from calib.support.flattening import flatten

if TYPE_CHECKING:
    from calib.analysis.record import Record

_LIMIT_COLUMNS = ["output", "limit", "met", "estimate", "low", "high"]
_LIMIT_COLUMNS += ["measured", "measured_low", "measured_high", "runs", "shown"]


def limits(verdict: Verdict) -> pd.DataFrame:
    return pd.DataFrame(verdict.limits, columns=_LIMIT_COLUMNS).set_index("output")


def front(result: Record, verdict: Verdict) -> pd.DataFrame:
    goal, columns = result.history.goal, result.history.space.table_columns
    if not isinstance(goal, Objective) or len(goal.names) < 2:
        raise ValueError(
            "A front needs several objectives. Pass minimize a list, such as "
            "objective=['deaths', 'cost']."
        )
    names = [f"output:{name}" if name in columns else name for name in goal.names]
    rows = [dict(flatten(at)) | dict(zip(names, means, strict=True)) for at, means in verdict.front]
    return pd.DataFrame(rows, columns=columns + names).sort_values(names, ignore_index=True)


def outputs(result: Record, verdict: Verdict) -> pd.DataFrame:
    """The table of `Result.output_table`."""
    runs = pd.DataFrame([dict(cells(result.records[n].outputs)) for n in verdict.runs], dtype=float)
    mean, count = runs.mean(), runs.count()
    reach = stdtrit(count - 1, 0.975) * runs.std() / np.sqrt(count)
    reach = 0 if result.history.deterministic else reach
    reach = np.nan if verdict.too_quiet else reach  # they escaped a loss that the mean has
    table = {"mean": mean, "low": mean - reach, "high": mean + reach}
    table |= {"lowest": runs.min(), "highest": runs.max(), "runs": count}
    return pd.DataFrame(table).rename_axis("output")


def condition_counts(result: Record, verdict: Verdict) -> tuple[int, int]:
    """How many runs at `best` met the condition, and of how many: the confirming ones, if any."""
    best = plain.dumps(verdict.params)
    runs = [r for r in result.records if r.status == "ok" and plain.dumps(r.params) == best]
    runs = [run for run in runs if run.kind == "confirmation"] or runs
    return sum(run.condition_met for run in runs), len(runs)
