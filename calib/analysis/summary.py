"""A result in a few lines of text."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING, Any

from calib.analysis.comparison import comparison
from calib.analysis.directions import directions
from calib.problem.baselines import BEST
from calib.problem.goals.observations import Observations
from calib.problem.space.space import flatten
from calib.records.verdict import Verdict
from calib.support.errors import listing

if TYPE_CHECKING:
    from calib.analysis.record import Record

_MOST_VALUES = 12


def describe(result: Record) -> str:
    lines = [_headline(result)]
    if result.verdict is not None:
        lines += [_evidence(result, result.verdict), *_values(result)]
        lines += _baselines(result)
    lines += [f"Note: {note}" for note in notes(result)]
    if result.store is not None:
        lines.append(f"Stored in {result.store}")
    return "\n".join(lines)


def notes(result: Record) -> list[str]:
    found = stored_notes(result.settings)
    if result.verdict is not None and result.verdict.fell_back:
        confirming = [run for run in result.records if run.kind == "confirmation"]
        trouble = (
            "did not hold up" if any(run.usable for run in confirming) else "had no usable run"
        )
        beaten = result.records[result.verdict.runs[0]].kind == "baseline"
        instead = "a baseline that beat it" if beaten else "the most promising point that was run"
        found.append(f"The recommended point {trouble} in confirmation, so best is {instead}.")
    if pressed := at_bounds(result):
        calibrating = isinstance(result.history.goal, Observations)
        cause = "the data may conflict with" if calibrating else "better points may lie outside"
        found.append(f"At a bound: {listing(pressed)}; {cause} the range. Widen it if you can.")
    counts = directions(result) if _may_be_undetermined(result) else None
    if counts and counts.determined < counts.parameters:
        found.append(str(counts))
    if failed := [run for run in result.records if run.status == "failed"]:
        reason = (failed[-1].failure or "").strip().rpartition("\n")[2]
        found.append(f"Run {failed[-1].id} was the last to fail: {reason:.200}")
    return found


def stored_notes(facts: dict[str, Any]) -> list[str]:
    """What the study noticed about its simulator and its store."""
    found = list(facts.get("notes", []))
    if doubt := facts.get("watch", {}).get("doubt"):
        state = "has changed" if doubt["upheld"] else "may have changed"
        found.insert(0, f"{doubt['reason']}. The simulator {state}: do not trust this result.")
    return found


def _may_be_undetermined(result: Record) -> bool:
    """Whether to fit a model just to count directions: few runs or outputs for the parameters."""
    history = result.history
    if result.verdict is None or not isinstance(history.goal, Observations):
        return False
    dimension = history.space.dimension
    return dimension > min(12, len(history) - 1, history.outcomes.shape[1])


def at_bounds(result: Record) -> list[str]:
    """The parameters whose best value is at an end of their range."""
    if result.verdict is None:
        return []
    space = result.history.space
    point = space.encode(result.verdict.params)
    low, high = space.snap(0 * point[None])[0], space.snap(0 * point[None] + 1)[0]
    pressed = (point <= low + 1e-3) | (point >= high - 1e-3)
    for columns, _ in space.allocations:  # nothing, or all that a group can take, is usual
        pressed[columns] = False
    return [label for label, at_bound in zip(space.labels(), pressed, strict=True) if at_bound]


def _headline(result: Record) -> str:
    job = "Calibration" if isinstance(result.history.goal, Observations) else "Minimisation"
    counts = Counter(
        run.status if run.condition_met else "missed the condition" for run in result.records
    )
    others = ", ".join(f"{count} {what}" for what, count in counts.items() if what != "ok")
    runs = "1 run" if len(result.records) == 1 else f"{len(result.records)} runs"
    return f"{job}: {runs}" + (f" ({others})" if others else "")


def _evidence(result: Record, verdict: Verdict) -> str:
    error = "" if verdict.error is None else f" +/- {_figure(verdict.error, 2)}"
    if not verdict.runs:
        source = "estimated, not yet confirmed"
    elif result.history.deterministic:
        source = "the simulator is deterministic"
    else:
        runs = "one run" if len(verdict.runs) == 1 else f"the mean of {len(verdict.runs)} runs"
        source = runs if verdict.fell_back else f"{runs} on fresh seeds"
    measure = "Loss" if isinstance(result.history.goal, Observations) else "Objective"
    return f"{measure} {_figure(verdict.loss)}{error} ({source})"


def _baselines(result: Record) -> list[str]:
    if not result.settings.get("baselines"):
        return []
    table = comparison(result).drop(index=BEST)
    width = max(len(name) for name in table.index)
    lines = ["Baselines, and how far each is above the best on the same seeds:"]
    for name, row in table.iterrows():
        low, high, gap = row["difference_low"], row["difference_high"], row["difference"]
        text = _figure(row["mean"]) if row["runs"] else "no usable run"
        if not math.isnan(gap):
            text += f"  {'+' if gap > 0 else ''}{_figure(gap)}"
        if low < high:
            text += f" (95% interval {_figure(low)} to {_figure(high)})"
        lines.append(f"  {name:<{width}}  {text}")
    return lines


def _figure(value: float, digits: int = 4) -> str:
    """Counts of people read better in full than with an exponent."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"


def _values(result: Record) -> list[str]:
    fixed = result.history.space.fixed
    values = list(flatten({k: v for k, v in result.best.items() if k not in fixed}))
    width = max(len(label) for label, _ in values[:_MOST_VALUES])
    lines = [f"  {label:<{width}}  {_number(value)}" for label, value in values[:_MOST_VALUES]]
    if len(values) > _MOST_VALUES:
        lines.append(f"  and {len(values) - _MOST_VALUES} more in .best")
    return lines


def _number(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(value)
