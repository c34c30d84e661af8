"""A result in a few lines of text."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from calib.confirmation import Verdict
from calib.errors import listing
from calib.goals.observations import Observations
from calib.space.space import flatten

if TYPE_CHECKING:
    from calib.result import Result

_MOST_VALUES = 12


def describe(result: Result) -> str:
    lines = [_headline(result)]
    if result.verdict is not None:
        lines += [_evidence(result.verdict, result.history.deterministic), *_values(result)]
    lines += [f"Note: {note}" for note in result.notes]
    if result.store is not None:
        lines.append(f"Stored in {result.store}")
    return "\n".join(lines)


def notes(result: Result) -> list[str]:
    found = []
    if result.verdict is not None and result.verdict.fell_back:
        found.append(
            "The recommended point did not hold up in confirmation, so best is the most promising "
            "point that was run."
        )
    if pressed := at_bounds(result):
        calibrating = isinstance(result.history.goal, Observations)
        cause = "the data may conflict with" if calibrating else "better points may lie outside"
        found.append(f"At a bound: {listing(pressed)}; {cause} the range. Widen it if you can.")
    if failed := [run for run in result.records if run.status == "failed"]:
        reason = (failed[-1].failure or "").strip().rpartition("\n")[2]
        found.append(f"Run {failed[-1].id} was the last to fail: {reason:.200}")
    return found


def at_bounds(result: Result) -> list[str]:
    """The parameters whose best value is at an end of their range."""
    if result.verdict is None:
        return []
    space = result.history.space
    point = space.encode(result.verdict.params)
    low, high = space.snap(0 * point[None])[0], space.snap(0 * point[None] + 1)[0]
    pressed = (point <= low + 1e-3) | (point >= high - 1e-3)
    return [label for label, at_bound in zip(space.labels(), pressed, strict=True) if at_bound]


def _headline(result: Result) -> str:
    job = "Calibration" if isinstance(result.history.goal, Observations) else "Minimisation"
    counts = Counter(
        run.status if run.condition_met else "missed the condition" for run in result.records
    )
    others = ", ".join(f"{count} {what}" for what, count in counts.items() if what != "ok")
    return f"{job}: {len(result.records)} runs" + (f" ({others})" if others else "")


def _evidence(verdict: Verdict, deterministic: bool | None) -> str:
    error = "" if verdict.error is None else f" +/- {verdict.error:.2g}"
    if not verdict.runs:
        source = "estimated, not yet confirmed"
    elif deterministic:
        source = "the simulator is deterministic"
    else:
        runs = "one run" if len(verdict.runs) == 1 else f"the mean of {len(verdict.runs)} runs"
        source = runs if verdict.fell_back else f"{runs} on fresh seeds"
    return f"Loss {verdict.loss:.4g}{error} ({source})"


def _values(result: Result) -> list[str]:
    fixed = result.history.space.fixed
    values = list(flatten({k: v for k, v in result.best.items() if k not in fixed}))
    width = max(len(label) for label, _ in values[:_MOST_VALUES])
    lines = [f"  {label:<{width}}  {_number(value)}" for label, value in values[:_MOST_VALUES]]
    if len(values) > _MOST_VALUES:
        lines.append(f"  and {len(values) - _MOST_VALUES} more in .best")
    return lines


def _number(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(value)
