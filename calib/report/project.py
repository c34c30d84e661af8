"""What a simulator with long tables, as from PEST, has said of itself in its fingerprint."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from calib.problem.goals.observations import Observations
from calib.records.remarks import project_of

if TYPE_CHECKING:
    from calib.analysis.record import Record
    from calib.records.history import History
    from calib.support.arrays import Array


def phi(history: History, outcome: Array | None) -> dict[str, Any]:
    """The weighted sum of squares and the number of its terms, if every error is a weight."""
    sd = history.goal.normal_sd if isinstance(history.goal, Observations) else np.nan
    if outcome is None or not np.isfinite(sd).all():
        return {}
    return {"phi": float(((outcome * history.scale / sd) ** 2).sum()), "observations": len(outcome)}


def figures(result: Record) -> dict[str, Any]:
    """At `best`: `phi`, and the value of each forecast."""
    project, verdict = project_of(result.settings), result.verdict
    if not project or verdict is None:
        return {}
    found = phi(result.history, verdict.outcome)
    outputs = [result.records[number].outputs for number in verdict.runs]
    if project["forecasts"] and outputs:
        found["forecasts"] = {
            name: float(np.mean([one[name] for one in outputs]))
            for name in project["forecasts"]
            if all(isinstance(one.get(name), float) for one in outputs)
        }
    return found


def lines(result: Record) -> list[str]:
    found, text = figures(result), []
    if "phi" in found:
        text.append(f"Phi {found['phi']:.4g}, over {found['observations']} weighted observations")
    if forecasts := found.get("forecasts"):
        width = max(map(len, forecasts))
        text.append("Forecasts at the best point (`calib forecast` gives their bands):")
        text += [f"  {name:<{width}}  {value:.5g}" for name, value in forecasts.items()]
    return text
