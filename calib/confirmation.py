"""Checking the recommended point on unused seeds, and the final word on what is best."""

from dataclasses import dataclass

import numpy as np

from calib.arrays import Array
from calib.history import History
from calib.methods.base import Recommendation
from calib.runs import Params, Run


@dataclass(frozen=True)
class Verdict:
    """The best point, and the evidence for it."""

    params: Params
    loss: float  # of the mean outcome
    error: float | None  # the standard error of `loss`, where replicates give one
    runs: list[int]  # the ids of the runs behind `loss`; none if the surrogate predicted it
    outcome: Array | None
    fell_back: bool = False


def runs_to_confirm(budget: int, deterministic: bool | None) -> int:
    """How many of the last runs go to confirmation."""
    if budget < 4:
        return 0
    return 1 if deterministic or budget < 8 else min(max(budget // 10, 2), 20)


def decide(
    history: History, runs: list[Run], advice: Recommendation, candidate: Params | None
) -> Verdict:
    """What is best, given the method's present advice and the point being confirmed, if any."""
    space = history.space
    if candidate is None:
        point = space.snap(advice.point[None])[0]
        return Verdict(space.decode(point), advice.loss, None, [], advice.outcome)
    if history.deterministic and history.inside.any():
        best = history.best_row()
        return _measured(history, runs, np.flatnonzero(history.sites == history.sites[best]))
    rival = np.flatnonzero(history.sites == history.sites[advice.fallback])
    fallback = _measured(history, runs, rival, fell_back=True)
    rows = history.rows_at(space.encode(candidate))
    fresh = [row for row in rows if runs[history.ids[row]].kind == "confirmation"]
    if not history.inside[advice.fallback] and not fresh:
        return decide(history, runs, advice, None)
    if not fresh:
        return fallback
    confirmed = _measured(history, runs, np.array(fresh))
    # The rival must look better both in its own runs and to the method, or luck would choose it.
    bar = max(fallback.loss, advice.fallback_loss) + 2 * (confirmed.error or 0.0)
    disappoints = history.inside[advice.fallback] and rival[0] not in rows and confirmed.loss > bar
    return fallback if disappoints else confirmed


def _measured(history: History, runs: list[Run], rows: Array, fell_back: bool = False) -> Verdict:
    outcomes, count = history.outcomes[rows], len(rows)
    mean, error = outcomes.mean(axis=0), None
    if count > 1 and not history.deterministic:
        jackknife = history.goal.loss((count * mean - outcomes) / (count - 1))
        error = float(np.sqrt((count - 1) * jackknife.var()))
    ids = history.ids[rows].tolist()
    return Verdict(runs[ids[0]].params, float(history.goal.loss(mean)), error, ids, mean, fell_back)
