"""A result in a few lines of text. Its notes are the report's own findings."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING, Any

from calib.analysis.comparison import comparison
from calib.analysis.plans import condition_counts
from calib.problem.baselines import BEST
from calib.problem.goals.observations import Observations
from calib.records import stopping
from calib.records.remarks import Remarks, doubt_and_notes
from calib.records.verdict import Verdict
from calib.report import project
from calib.report.evidence import Evidence
from calib.report.policy import has_seeds, is_struck, limit_in_words, unseen_loss
from calib.report.verdict import findings
from calib.report.wording import count, number
from calib.support.errors import last_line, listing
from calib.support.flattening import flatten
from calib.support.process import one_thread

if TYPE_CHECKING:
    from calib.analysis.record import Record

_MOST_VALUES = 12
# Sizes at which each step takes about a second: runs times parameters, and times observations.
_MOST_FITTED = 200_000, 3_000_000
_MOST_SAMPLED = 25, 2_000  # parameters, and observations


def remarks(result: Record, fitting: bool | None = None) -> Remarks:
    """By default the emulator is fitted if that is quick, or has been done already."""
    history = result.history
    runs, observations, dimension = len(history), history.outcomes[:1].size, history.space.dimension
    if fitting is None:
        small = runs * dimension <= _MOST_FITTED[0] and runs * observations <= _MOST_FITTED[1]
        fitting = small or "reliability" in vars(result)
    sampling = dimension <= _MOST_SAMPLED[0] and observations <= _MOST_SAMPLED[1]
    evidence = Evidence(result, fitting=fitting, sampling=sampling)
    with one_thread():
        found = findings(evidence)
    cautions = {topic: one.reason for topic, one in found.items() if one.tone == "caution"}
    # These would repeat another note, or the lines above the notes.
    repeats = {"simulator", "usable", "baselines"}
    repeats |= (
        {"runs"} if cautions.keys() & {"posterior", "seeds"} or not evidence.confirmed else set()
    )
    repeats |= {"floor"} if "outputs" in cautions and evidence.shortfall is None else set()
    notes = doubt_and_notes(result.settings) + fallback(result)
    notes += [reason for topic, reason in cautions.items() if topic not in repeats]
    if failed := [run for run in result.records if run.status == "failed"]:
        reason = last_line(failed[-1].failure)
        notes.append(f"Run {failed[-1].id} was the last to fail: {reason:.200}")
    more = found["runs"].answer if "runs" in found else None
    if "posterior" not in found:
        return Remarks(None, None, notes, more)
    reliable = None if found["posterior"].tone == "unknown" else evidence.reliable
    return Remarks(reliable, None if reliable is False else found["posterior"].reason, notes, more)


def describe(result: Record, remarks: Remarks) -> str:
    lines = [_headline(result)]
    if result.verdict is not None:
        lines += [
            _evidence(result, result.verdict),
            *_values(result),
            *_baselines(result, result.verdict),
        ]
        lines += project.lines(result)
        lines += _policy(result, result.verdict)
    lines += _levels(result)
    if result.stopped not in (None, "budget"):
        lines.append(stopping.in_words(result.stopped, remarks.reliable))
    lines += remarks.lines()
    if result.store is not None:
        lines.append(f"Stored in {result.store}")
    return "\n".join(lines)


def fallback(result: Record) -> list[str]:
    """A note, if `best` is not the point that the method recommended."""
    if result.verdict is None or not result.verdict.fell_back:
        return []
    at = result.history.space.encode(result.verdict.params)
    confirming = [run for run in result.records if run.kind == "confirmation"]
    trouble = "did not hold up" if any(run.usable for run in confirming) else "had no usable run"
    beaten = any(result.records[number].kind == "baseline" for number in result.verdict.runs[:1])
    instead = "a baseline that beat it" if beaten else "the most promising point that was run"
    if result.verdict.limits and not beaten and not len(result.history.rows_at(at)):
        instead = "the emulator's revised choice, which no run has tested"
    return [f"The recommended point {trouble} in confirmation, so best is {instead}."]


def _headline(result: Record) -> str:
    job = "Calibration" if isinstance(result.history.goal, Observations) else "Minimisation"
    counts = Counter(
        run.status if run.condition_met else "missed the condition" for run in result.records
    )
    others = ", ".join(f"{total} {what}" for what, total in counts.items() if what != "ok")
    return f"{job}: {count(len(result.records), 'run')}" + (f" ({others})" if others else "")


def _evidence(result: Record, verdict: Verdict) -> str:
    error = "" if verdict.error is None else f" +/- {number(verdict.error, 2)}"
    if not verdict.runs:
        source = "estimated, not yet confirmed"
    elif result.history.deterministic:
        source = "the simulator is deterministic"
    else:
        runs = "one run" if len(verdict.runs) == 1 else f"the mean of {len(verdict.runs)} runs"
        if len(verdict.runs) > 1 and verdict.error is None:
            runs = f"the same in {len(verdict.runs)} runs"
        source = runs if verdict.fell_back else f"{runs} on fresh seeds"
    measure = "Loss" if isinstance(result.history.goal, Observations) else "Objective"
    if verdict.front:
        measure += f" {result.settings['goal']['objective'][0]}"
    return f"{measure} {number(verdict.loss)}{error} ({source})"


def _levels(result: Record) -> list[str]:
    if not result.history.cheap:
        return []
    table, (name,) = result.levels, result.history.space.levels
    undecided = result.verdict is None  # before any real run
    parts = [
        f"{row.runs:,} at {row.level}" + ("" if row.used or undecided else " (set aside)")
        for row in table[table["runs"] > 0].itertuples()
    ]
    return [f"By {name}: {', '.join(parts)}, for the price of {table['cost'].sum():.1f} real runs"]


def _baselines(result: Record, verdict: Verdict) -> list[str]:
    if not result.settings.get("baselines"):
        return []
    table = comparison(result).drop(index=BEST)
    width = max(len(name) for name in table.index)
    which = f" in {result.settings['goal']['objective'][0]}" if verdict.front else ""
    lines = [f"Baselines, and how far each is above the best{which} on the same seeds:"]
    for name, row in table.iterrows():
        low, high, gap = row["difference_low"], row["difference_high"], row["difference"]
        text = number(row["mean"]) if row["runs"] else "no usable run"
        if not math.isnan(gap):
            text += f"  {'+' if gap > 0 else ''}{number(gap)}"
        if low < high:
            text += f" (95% interval {number(low)} to {number(high)})"
        lines.append(f"  {name:<{width}}  {text}")
    return lines


def _policy(result: Record, verdict: Verdict) -> list[str]:
    lines = [
        f"Limit {'met' if row['met'] else 'MISSED'}: {limit_in_words(row)}"
        for row in verdict.limits
    ]
    if verdict.front:
        names = listing(result.settings["goal"]["objective"])
        lines.append(f"Best is a compromise between {names}; .front has {len(verdict.front)} plans")
    if result.settings["conditioned"] and not isinstance(result.history.goal, Observations):
        lines.append(
            "Condition met in {} of {} runs at best".format(*condition_counts(result, verdict))
        )
    if has_seeds(result) and not is_struck(result):
        lines.append(unseen_loss(result))
    return lines


def _values(result: Record) -> list[str]:
    fixed = result.history.space.fixed
    values = list(flatten({k: v for k, v in result.best.items() if k not in fixed}))
    width = max(len(label) for label, _ in values[:_MOST_VALUES])
    lines = [f"  {label:<{width}}  {_value(value)}" for label, value in values[:_MOST_VALUES]]
    if len(values) > _MOST_VALUES:
        lines.append(f"  and {len(values) - _MOST_VALUES} more in .best")
    return lines


def _value(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(value)
