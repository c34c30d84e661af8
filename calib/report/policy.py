"""What the summary and the report say of a plan's limits and its condition."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from calib.analysis import plans
from calib.problem.goals.limits import share_interval
from calib.report.wording import count, interval, label, number

if TYPE_CHECKING:
    from calib.report.evidence import Evidence

Answer = tuple[str, Literal["good", "caution", "unknown"], str]


def limit_in_words(row: dict[str, Any]) -> str:
    """A row of `Result.limits`."""
    measure = "chance" if "chance" in row["limit"] else "mean"
    text = f"{label(row['output'], 60)} {row['limit']}: {measure} {number(row['estimate'])}"
    if row["low"] < row["high"]:
        text += f" (95% interval {interval(row['low'], row['high'])})"
    if row["measured_low"] < row["measured_high"] and row["runs"]:
        text += f", and {number(row['measured'])} in {count(row['runs'], 'run')} there"
    return text


def limits(evidence: Evidence) -> Answer:
    assert evidence.result.verdict is not None
    rows = evidence.result.verdict.limits
    if missed := [limit_in_words(row) for row in rows if not row["met"]]:
        lead = "No plan was found that keeps to the limits, so best is the nearest miss."
        return "No", "caution", f"{lead} It misses {'; '.join(missed)}."
    if all(row["shown"] for row in rows):
        return "Yes", "good", "The runs at the plan show it."
    goal: Any = evidence.history.goal
    pairs = zip(rows, goal.limits, strict=True)
    if unsure := [
        limit_in_words(row)
        for row, (_, limit) in pairs
        if not (row["shown"] or (limit.allows(row["low"]) and limit.allows(row["high"])))
    ]:
        return "Probably", "unknown", f"The interval reaches past {'; '.join(unsure)}."
    tested = "agree, but are too few to prove it" if evidence.confirmed else "have not tested it"
    return "By the emulator", "good", f"The emulator says so. Runs at the plan {tested}."


def condition(evidence: Evidence) -> Answer:
    assert evidence.result.verdict is not None
    met, runs = plans.condition_counts(evidence.result, evidence.result.verdict)
    if not runs:
        return "Not known", "unknown", "No run has been made at best."
    share, low, high = share_interval(met, runs)
    text = f"At best, {met} of {count(runs, 'run')} met the condition ({share:.0%}"
    text += ")." if evidence.history.deterministic else f", 95% interval {low:.0%} to {high:.0%})."
    if met == runs:
        return "Every time", "good", text
    advice = "The objective counts only those. To keep an output within a bound, pass limits."
    return f"{share:.0%} of runs", "caution", f"{text} {advice}"
