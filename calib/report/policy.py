"""What the summary and the report say of a plan's limits, condition, seeds and baselines."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from calib.analysis import plans
from calib.analysis.comparison import baseline_runs
from calib.problem.baselines import BEST
from calib.problem.goals.limits import share_interval
from calib.problem.goals.objective import Objective
from calib.records.compliance import compliance, is_refuted
from calib.report.wording import Answer, count, interval, label, names, number

if TYPE_CHECKING:
    from calib.analysis.record import Record
    from calib.report.evidence import Evidence

_SURE = 0.999  # an emulator's chance beyond which its digits mean nothing
_MOST_BASELINES = 5
_ENOUGH_STRUCK = 10  # seeds, which give a loss's rate to within a third


def limit_in_words(row: dict[str, Any]) -> str:
    """A row of `Result.limits`."""
    by_chance, low, high = "chance" in row["limit"], row["low"], row["high"]
    text = f"{label(row['output'], 60)} {row['limit']}: "
    if by_chance and low > _SURE and not row["shown"]:
        text += f"the chance is over {_SURE}"
    else:
        text += f"the {'chance' if by_chance else 'mean'} is {number(row['estimate'])}"
        text += f" (95% interval {interval(low, high)})" * (low < high)
    if not (row["measured_low"] < row["measured_high"] and row["runs"]):
        return text
    runs = count(row["runs"], "run")
    if by_chance:
        return f"{text}, and {round(row['measured'] * row['runs'])} of {runs} there kept to it"
    return f"{text}, and {runs} there gave {number(row['measured'])}"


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
    if not evidence.confirmed:
        return "By the emulator", "unknown", "The emulator says so, and no run has tested it."
    reason = "The emulator says so. Runs at the plan agree, but are too few to prove it."
    return "By the emulator", "good", reason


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


def has_seeds(result: Record) -> bool:
    """Whether it is a minimisation whose outputs the seed changes."""
    return isinstance(result.history.goal, Objective) and result.history.deterministic is False


def is_struck(result: Record) -> bool:
    """Whether the mean rests on a loss that few seeds met."""
    return result.verdict is not None and 0 < result.verdict.struck < _ENOUGH_STRUCK


def unseen_loss(result: Record) -> str:
    total = len(np.unique(result.history.seeds))
    rate = number(100 * (1 - 0.05 ** (1 / total)), 2)  # a one-sided 95% bound
    return f"A loss that strikes under {rate}% of seeds may have spared all {total:,} that were run"


def seeds(evidence: Evidence) -> Answer:
    result = evidence.result
    if result.verdict is None or not is_struck(result):
        return "Not ruled out", "unknown", f"{unseen_loss(result)}."
    struck, total = result.verdict.struck, len(np.unique(result.history.seeds))
    _, low, high = share_interval(struck, total)
    reason = (
        f"Only {struck} of {total:,} seeds met a large loss, so its rate may be anything from "
        f"{number(100 * low, 2)}% to {high:.0%}. The mean depends on that rate, so neither the "
        "plan nor its objective is established. Raise the budget."
    )
    return "Yes", "caution", reason


def baselines(evidence: Evidence) -> Answer:
    """A baseline is beaten if it breaks a limit, or is higher and better on no other objective."""
    table = evidence.comparison.drop(index=BEST)
    broken, conceded = zip(*_beside_the_objective(evidence), strict=True)
    ruled_out = np.array(list(map(bool, broken)))
    higher, traded = table["difference_low"] > 0, np.array(list(map(bool, conceded)))
    beaten = ruled_out | (higher & ~traded)
    sentences = []
    for at, (name, row) in enumerate(table.head(_MOST_BASELINES).iterrows()):
        sentences.append(_against(name, row, evidence))
        if broken[at]:
            sentences.append(f"{names([name])} breaks the limit on {names(broken[at])}.")
        elif conceded[at]:
            sentences.append(f"{names([name])} is lower in {names(conceded[at])}.")
    reason = " ".join(sentences)
    if beaten.all():
        return "Yes", "good", reason
    if beaten.any():
        return f"{beaten.sum()} of {len(table)}", "caution", reason
    if (higher & traded).all():
        return "A trade-off", "unknown", reason
    is_worse = (table["difference_high"] < 0).any()
    return ("No", "caution", reason) if is_worse else ("Not shown", "unknown", reason)


def _beside_the_objective(evidence: Evidence) -> Iterator[tuple[list[str], list[str]]]:
    """For each baseline: the limits that only it breaks, and the other objectives that it wins."""
    history, verdict, goal = evidence.history, evidence.result.verdict, evidence.history.goal
    assert verdict is not None and isinstance(goal, Objective)
    for runs in baseline_runs(evidence.result).values():
        rows = np.flatnonzero(np.isin(history.ids, [run.id for run in runs]))
        if not len(rows):
            yield [], []
            continue
        judged = zip(goal.limits, compliance(history, rows, None), verdict.limits, strict=True)
        means = history.outcomes[rows].mean(axis=0)
        best = means if verdict.outcome is None else verdict.outcome
        broken = [
            name
            for (name, limit), theirs, own in judged
            if own["met"] and is_refuted(limit, theirs["measured_low"], theirs["measured_high"])
        ]
        yield broken, [name for at, name in enumerate(goal.names) if at and means[at] < best[at]]


def _against(name: str, row: pd.Series, evidence: Evidence) -> str:
    gap, low, high = row[["difference", "difference_low", "difference_high"]]
    it = "It" if evidence.measure == "objective" else f"In {names([evidence.measure])} it"
    if math.isnan(low):
        return f"{names([name])} has too few runs on shared seeds to compare."
    if low == high == 0:
        return f"{it} equals {names([name])}."
    if low <= 0 <= high:
        return f"{it} cannot be told from {names([name])}."
    ends = f" (95% interval {interval(*sorted([abs(low), abs(high)]))})" if low < high else ""
    return f"{it} is {number(abs(gap))} {'below' if gap > 0 else 'above'} {names([name])}{ends}."
