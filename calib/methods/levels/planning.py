"""The runs that end a stage: a real one, after its twin and any other cheap runs.

They wait in the state's `queue`, as points and their levels. If `testing`, the real one is a test.
"""

from collections.abc import Callable

import numpy as np

from calib.emulation.levels.fusion import Fusion
from calib.emulation.levels.mapping import LEAST_RUNS
from calib.methods.base import Proposal, Recommendation, State
from calib.methods.levels import real_runs, stages
from calib.methods.starting import far_point, tried
from calib.methods.visits import among
from calib.problem.goals.objective import Objective
from calib.records.history import History
from calib.support.arrays import Array

_REAL = -1
_KEPT_TESTS = 8, 24  # for a deterministic and a noisy model
_TESTS_BEFORE_REPLICATE = 2  # so that the rest are judged knowing whether the real model is noisy


def plan(
    history: History,
    state: State,
    fusion: Fusion,
    advise: Callable[[], Recommendation],
    rng: np.random.Generator,
) -> State:
    level = state["level"]
    cheap = history.cheap[level]
    if (point := _foothold(history, cheap, fusion, rng)) is not None:
        return _paired(point, level)
    if isinstance(history.goal, Objective):
        point = _next_plan(history, fusion, advise(), rng)
    elif (point := _next_fit(history, cheap, fusion, advise)) is None:
        return _test(history, state, fusion, rng)
    return _paired(point, level) | {"tests": []}


def next_queued(history: History, state: State) -> Proposal:
    """A cheap run is passed over if the budget cannot spare it, or it would only repeat another."""
    queue = state["queue"]
    while (level := queue[0][1]) != _REAL:
        cheap, point = history.cheap[level], (queue[0][0] + state["shift"]).clip(0, 1)
        known = not cheap.noisy and stages.is_tried(cheap, point)
        if stages.room(history) >= cheap.share and not known:
            return Proposal(point, state | {"queue": queue[1:], "twin": history.asked}, None, level)
        queue = queue[1:]
    state = state | {"queue": [], "last": history.asked}
    if state["testing"]:
        state["tests"] = [*state["tests"], history.asked][-state["kept"] :]
    # Under its twin's seed it has the same draw of `given`, and whatever else the seed decides.
    follows = state.get("twin") == history.asked - 1
    return Proposal(queue[0][0], state, history.asked - 1 if follows else None)


def _foothold(
    history: History, cheap: History, fusion: Fusion, rng: np.random.Generator
) -> Array | None:
    """Where to run if the level cannot guide yet, or is yet to show that it can."""
    if len(cheap) < LEAST_RUNS:
        return far_point(history, rng) if len(tried(history)) else history.space.origin
    anchor = stages.anchor(cheap)
    if not len(history) and len(history.failed) + len(history.missed):
        return far_point(history, rng) if stages.is_tried(history, anchor) else anchor
    return anchor if stages.needs_anchor(history, cheap, fusion) else None


def _next_plan(
    history: History, fusion: Fusion, advice: Recommendation, rng: np.random.Generator
) -> Array:
    """Of a minimisation: in turn the corrected optimum, and a point that teaches the bias."""
    exploring = real_runs.lacks_slopes(history) or len(tried(history)) % 2
    if exploring or stages.is_tried(history, advice.point):
        return real_runs.hopeful_point(history, fusion, advice, rng)
    return advice.point


def _next_fit(
    history: History, cheap: History, fusion: Fusion, advise: Callable[[], Recommendation]
) -> Array | None:
    """Of a calibration: the corrected optimum, while a run there is worth more than a test."""
    if not fusion.noisy and not cheap.noisy:
        point = real_runs.better_point(history, fusion)
    else:  # once within the noise of the optimum, the runs at draws refine the fit too
        advice = advise() if real_runs.lacks_slopes(history) else None
        point = advice.point if advice and real_runs.falls_short(history, fusion, advice) else None
    return None if point is None or stages.is_tried(history, point) else point


def _test(history: History, state: State, fusion: Fusion, rng: np.random.Generator) -> State:
    """A real run at a posterior draw. An exact level is first run at others, for its emulator."""
    level, size = state["level"], history.space.dimension + 1
    unrepeated = 0 < len(np.unique(history.sites)) == len(history) and not len(history.pending)
    if unrepeated and not fusion.noisy and len(state["tests"]) == _TESTS_BEFORE_REPLICATE:
        return {"queue": [[history.points[history.best_row()], _REAL]], "testing": False}
    cheap = history.cheap[level]
    count = 1 if cheap.noisy else min(2 * size, int(stages.STAGE_COST / cheap.share))
    points = real_runs.draws(fusion, 1 + count, rng)
    if not fusion.noisy:
        points = points[~among(points, tried(history))]
    if not len(points):
        return _paired(far_point(history, rng), level)
    queue = [[point, level] for point in points[1:count]] + _paired(points[0], level)["queue"]
    return {"queue": queue, "testing": True, "kept": _KEPT_TESTS[fusion.noisy]}


def _paired(point: Array, level: int) -> State:
    return {"queue": [[point, level], [point, _REAL]], "testing": False}
