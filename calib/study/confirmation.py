"""Checking the recommended point on unused seeds, and the final word on what is best."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtr

from calib.methods.base import Recommendation
from calib.problem.goals.objective import Objective
from calib.problem.space.parameter import Params
from calib.records import paired
from calib.records.compliance import compliance
from calib.records.history import History
from calib.records.replicates import ROUNDING
from calib.records.runs import Run
from calib.records.verdict import Verdict
from calib.support.arrays import Array

Plan = dict[str, Any]

_TOO_QUIET = 0.01  # the chance that confirming runs like the others would agree as closely


def runs_to_confirm(budget: int, deterministic: bool | None, baselines: int = 0) -> int:
    """How many of the last runs go to confirmation: rounds of the winner and each baseline."""
    if budget < 4:
        return 0
    policies = 1 + baselines
    if deterministic or budget < max(8, 4 * policies):
        return policies
    return policies * max(min(budget // 10, budget // 3 // policies, 20), 2)


def check_room(budget: int | None, baselines: int) -> None:
    least = 4 + 4 * baselines
    if baselines and (budget is None or budget < least):
        raise ValueError(
            f"budget is {budget}, but the last runs compare the best with {baselines} baselines. "
            f"Pass a budget of at least {least}."
        )


def make_plan(history: History, advice: Recommendation, params: Params, reason: str) -> Plan:
    """Plain data on the confirmation of `params`, the advised point, and why the search ended."""
    return {
        "params": params,
        "first": history.asked,
        "spent": history.spent,
        "reason": reason,
        "search_over": reason != "budget",
        # A method that chose among its runs has none better to offer; a rival would be luck.
        "chosen_among_runs": advice.fallback in history.rows_at(advice.point),
    }


def decide(history: History, runs: list[Run], advice: Recommendation, plan: Plan | None) -> Verdict:
    """What is best, given the method's present advice and the confirmation, once that is run."""
    space, verdict = history.space, _decide(history, runs, advice, plan)
    verdict = _with_limits(history, advice, verdict)
    if not all(row["met"] for row in verdict.limits) and not history.deterministic:
        revised = _with_limits(history, advice, _advised(history, advice))
        moved = verdict.runs and not len(history.rows_at(advice.point))
        if moved and all(row["met"] for row in revised.limits):
            verdict = replace(revised, fell_back=True)
    front = [(space.decode(point), means.tolist()) for point, means in advice.front]
    verdict = replace(_with_error(history, advice, verdict), struck=advice.struck)
    return replace(verdict, tests=advice.tests, front=front, level=advice.level)


def _decide(
    history: History, runs: list[Run], advice: Recommendation, plan: Plan | None
) -> Verdict:
    if plan is None:
        return _advised(history, advice)
    if history.deterministic and history.inside.any():
        # The method may have its own discrepancy, or a choice among equal fits.
        best = advice.fallback if history.inside[advice.fallback] else history.best_row()
        return _measured(history, runs, np.flatnonzero(history.sites == history.sites[best]))
    rival = np.flatnonzero(history.sites == history.sites[advice.fallback])
    fallback = _measured(history, runs, rival, fell_back=True)
    rows = history.rows_at(history.space.encode(plan["params"]))
    fresh = [row for row in rows if runs[history.ids[row]].kind == "confirmation"]
    if not fresh:
        inside = history.inside[advice.fallback]
        return _unflattered(history, advice, fallback) if inside else _advised(history, advice)
    confirmed = _measured(history, runs, np.array(fresh))
    # The rival must look better both in its own runs and to the method, or luck would choose it.
    bar = max(fallback.loss, advice.fallback_loss) + 2 * (confirmed.error or 0.0)
    contested = history.inside[advice.fallback] and not plan["chosen_among_runs"]
    contested &= not history.goal.limits  # a rival may be cheaper by breaking one
    if advice.front:  # the first objective alone cannot say which plan is better
        return confirmed
    if baseline := _better_baseline(history, runs, confirmed):
        return baseline
    if contested and rival[0] not in rows and confirmed.loss > bar:
        return _unflattered(history, advice, fallback)
    return _unflattered(history, advice, confirmed) if len(fresh) == 1 else confirmed


def _advised(history: History, advice: Recommendation) -> Verdict:
    point = history.space.snap(advice.point[None])[0]
    return Verdict(history.space.decode(point), advice.loss, None, [], advice.outcome)


def _unflattered(history: History, advice: Recommendation, verdict: Verdict) -> Verdict:
    """Estimate a noisy objective whose runs are a lone one, or were chosen for being low."""
    if not isinstance(history.goal, Objective) or history.deterministic is not False:
        return verdict
    if advice.predict is not None:
        loss = float(advice.predict(history.space.encode(verdict.params))[0, 0])
    else:
        loss = advice.fallback_loss if verdict.fell_back else advice.loss
    return replace(verdict, loss=loss, error=None, runs=[], outcome=None)


def _with_error(history: History, advice: Recommendation, verdict: Verdict) -> Verdict:
    """An objective's standard error, or None if no seed changes it.

    A few runs that all escaped a loss agree closely. The spread that the search saw is then taken.
    """
    if not isinstance(history.goal, Objective) or (error := verdict.error) is None:
        return verdict
    count, point = len(verdict.runs), history.space.encode(verdict.params)
    expected = advice.spread(point) / count**0.5 if advice.spread else 0.0
    if expected and chdtr(count - 1, (count - 1) * (error / expected) ** 2) < _TOO_QUIET:
        return replace(verdict, error=expected, too_quiet=True)
    return verdict if error > ROUNDING * abs(verdict.loss) else replace(verdict, error=None)


def _with_limits(history: History, advice: Recommendation, verdict: Verdict) -> Verdict:
    if not history.goal.limits:
        return verdict
    predicted = advice.predict(history.space.encode(verdict.params)) if advice.predict else None
    rows = np.flatnonzero(np.isin(history.ids, verdict.runs))
    return replace(verdict, limits=compliance(history, rows, predicted))


def _better_baseline(history: History, runs: list[Run], confirmed: Verdict) -> Verdict | None:
    """The best allowed baseline among those that clearly keep any limits and beat the point."""
    own, better = paired.by_seed(runs[number] for number in confirmed.runs), []
    compared = np.array([runs[n].kind == "baseline" and runs[n].seed in own for n in history.ids])
    for site in np.unique(history.sites[compared & history.inside]):
        rows = np.flatnonzero(compared & (history.sites == site))
        theirs = paired.by_seed(runs[number] for number in history.ids[rows])
        keeps_limits = all(row["shown"] for row in compliance(history, rows, None))
        if keeps_limits and paired.interval(paired.differences(theirs, own))[2] < 0:
            better.append(_measured(history, runs, rows, fell_back=True))
    return min(better, key=lambda verdict: verdict.loss, default=None)


def _measured(history: History, runs: list[Run], rows: Array, fell_back: bool = False) -> Verdict:
    outcomes, count = history.outcomes[rows], len(rows)
    mean, error = outcomes.mean(axis=0), None
    if count > 1 and not history.deterministic:
        jackknife = history.goal.loss((count * mean - outcomes) / (count - 1))
        error = float(np.sqrt((count - 1) * jackknife.var()))
    ids = history.ids[rows].tolist()
    return Verdict(runs[ids[0]].params, float(history.goal.loss(mean)), error, ids, mean, fell_back)
