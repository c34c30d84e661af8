"""The default method for minimising.

The state holds what the `model` and the `walls` have learned, the surrogate's `optimum`, the open
`blocks` of runs that share a seed, the counts of `probes` for noise and of `revisits` to unusual
seeds, and the count of runs from which a surprising one may be repeated, `recheck`.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from calib.emulation.feasibility import Feasibility
from calib.methods.base import Method, Proposal, Recommendation, State
from calib.methods.bayesian import repeats
from calib.methods.bayesian.blocks import next_block, unusual_block
from calib.methods.bayesian.lessons import Lessons
from calib.methods.bayesian.model import Model
from calib.methods.bayesian.opening import is_opening, opening_point
from calib.methods.bayesian.search import lowest
from calib.methods.starting import far_point, tried
from calib.methods.visits import among
from calib.problem.goals.goal import Goal
from calib.problem.goals.objective import Objective
from calib.problem.space.space import Space
from calib.records.history import History
from calib.support.arrays import Array

_MARGIN = 1.5
_RECHECK_GROWTH = 1.3
_TRESPASS_EVERY = 9  # a failure by chance beside the optimum would otherwise wall it off for good
_MOST_REVISITS = 8
_AT_RANDOM = 1 / 3


@dataclass(frozen=True)
class _Choice:
    point: Array | None  # None once all of a small lattice are known
    block: list[int]  # the ids of the runs whose seed it shares
    state: State


class Bayesian(Method):
    """Bayesian optimisation of a noisy objective, through its parts where the outputs show them.

    It searches a Gaussian process (with HSAGA for allocations), runs the simulator where that may
    change which point is best, and refits. Runs share a seed for as long as that pays.
    """

    def check(self, space: Space, goal: Goal) -> None:
        if not isinstance(goal, Objective):
            raise ValueError("Bayesian minimises an objective. To calibrate, leave method out.")

    def propose(self, history: History, state: State, rng: np.random.Generator) -> Proposal | None:
        block, others = next_block(history, state.get("blocks", []))
        state = {"probes": 0, "recheck": 0, "revisits": 0} | state | {"blocks": others}
        choice = _without_model(history, state, block, rng)
        choice = choice or _with_model(history, state, block, rng)
        if choice.point is None:
            return None
        ids = [*choice.block, history.asked]
        blocks = [*others, {"ids": ids, "point": history.space.snap(choice.point[None])[0]}]
        replicate = None if history.deterministic else ids[0]
        return Proposal(choice.point, choice.state | {"blocks": blocks}, replicate)

    def recommend(self, history: History, state: State, rng: np.random.Generator) -> Recommendation:
        if len(history) < 3 or np.ptp(history.losses) == 0:
            return super().recommend(history, state, rng)
        rows, history = repeats.modelled(history)
        model, _, best, _ = _solve(history, state, rng, relearn=True)
        row = history.best_row()
        if not history.deterministic:
            row = int(np.lexsort((model.mean(history.points), ~history.inside))[0])
        if history.inside[row] and (len(history.failed) or is_opening(history)):
            best = history.points[row]  # the surrogate's own optimum is too much of a guess
        # Confirmation has other seeds than the fallback had, so it gets the benefit of the doubt.
        bar = model.objective(history.points[row], caution=2)
        return Recommendation(best, model.objective(best), int(rows[row]), bar)


def _without_model(
    history: History, state: State, block: list[int], rng: np.random.Generator
) -> _Choice | None:
    if is_opening(history):
        return _Choice(opening_point(history, rng), block, state)
    if (point := repeats.for_noise(history, state["probes"])) is not None:
        return _Choice(point, [], state | {"probes": state["probes"] + 1})
    if np.ptp(history.losses) == 0:
        return _Choice(far_point(history, rng), block, state)
    if (point := repeats.for_extreme(history)) is not None:
        return _Choice(point, [], state)
    return None


def _with_model(
    history: History, state: State, block: list[int], rng: np.random.Generator
) -> _Choice:
    _, modelled = repeats.modelled(history)
    model, walls, best, state = _solve(modelled, state, rng)
    due = history.asked >= state["recheck"]
    if due and (point := repeats.for_surprise(modelled, model)) is not None:
        return _Choice(point, [], state | {"recheck": _RECHECK_GROWTH * history.asked})
    if len(modelled.failed) and history.asked % _TRESPASS_EVERY == 0:
        no_walls = Feasibility(replace(modelled, failed=modelled.failed[:0]), state["walls"])
        point = lowest(modelled, model, no_walls, best, rng)
        if not among(point[None], tried(history))[0]:
            return _Choice(point, block, state)
    anywhere = history.space.sample(rng, 256)
    may_revisit = history.deterministic is False and state["revisits"] < _MOST_REVISITS
    if may_revisit and (ids := unusual_block(modelled, model.strays(modelled), state["blocks"])):
        state = state | {"revisits": state["revisits"] + 1}
        return _Choice(_first_new(anywhere, history, modelled, ids), ids, state)
    points, block = _ranked(history, Lessons(modelled, model, walls, best, rng), block, rng)
    # Without noise, or beside failures, only a point that was run can be trusted in the end.
    cautious = history.deterministic is not False or len(modelled.failed)
    if history.remaining == 1 or (cautious and history.asked % 3 == 0):
        points = np.vstack([best, points])
    point = _first_new(np.vstack([points, anywhere]), history, modelled, block)
    return _Choice(point, block, state)


def _solve(
    history: History, state: State, rng: np.random.Generator, relearn: bool = False
) -> tuple[Model, Feasibility, Array, State]:
    focus = state.get("optimum", history.points[history.best_row()])
    model = Model(history, focus, state.get("model", {}), relearn)
    walls = Feasibility(history, state.get("walls", {}))
    best = lowest(history, model, walls, focus, rng)
    learned = {"model": model.learned, "walls": walls.state, "optimum": best}
    return model, walls, best, state | learned


def _ranked(
    history: History, lessons: Lessons, block: list[int], rng: np.random.Generator
) -> tuple[Array, list[int]]:
    """Points to run, the most instructive first, and the block to run them in."""
    if not block:
        return lessons.ranked_to_open(), block
    seed = history.seeds[history.ids == block[0]][0]
    # The second seed's block is what shows how far seeds disagree about differences.
    if history.deterministic is False and len(np.unique(history.seeds)) > 2:
        if not lessons.sharing_pays(seed):
            # The model may have the shape of the luck wrong, and then ask only where it is right.
            at_random = rng.random() < _AT_RANDOM
            return (lessons.at_random if at_random else lessons.ranked_to_open()), []
        if len(block) > 1 and lessons.are_settled():  # only an unusual seed can still surprise
            return lessons.ranked_to_open(), []
    return lessons.ranked(seed), block


def _first_new(
    points: Array, history: History, modelled: History, block: list[int]
) -> Array | None:
    points = points[np.argsort(_near_failure(points, modelled), kind="stable")]
    if history.deterministic:
        new = ~among(points, tried(history))
        return points[new.argmax()] if new.any() or len(history.pending) else None
    in_block = history.points[np.isin(history.ids, block)]
    return points[among(points, np.vstack([history.pending, in_block, modelled.failed])).argmin()]


def _near_failure(points: Array, history: History) -> Array:
    """The walls put a boundary midway, where half the runs would be lost. This keeps back."""
    failed, usable = (
        cdist(points, runs[-1000:]).min(axis=1, initial=np.inf)
        for runs in (history.failed, history.points)
    )
    return failed < _MARGIN * usable
