"""The default method for minimising.

The state holds what the `model` and the `walls` have learned, the surrogate's `optimum`, and the
open `blocks` of runs that share a seed, each with the `ids` of its runs and its latest `point`.
"""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from calib.arrays import Array
from calib.goals.goal import Goal
from calib.goals.objective import Objective
from calib.history import History
from calib.methods.base import Method, Proposal, Recommendation, State
from calib.methods.bayesian.model import Model
from calib.methods.bayesian.search import Search
from calib.methods.feasibility import Feasibility
from calib.methods.starting import far_point, first_step, tried
from calib.methods.visits import among, without_extremes
from calib.space.space import Space

_BLOCK = 6  # longer blocks waste fewer runs on each seed's level, shorter ones see more seeds
_MOST_FIRST_RUNS = 12
_MARGIN = 1.5
_FEW_COORDINATES = 20  # beyond these, draws from the whole box say little about the start

Block = dict[str, Any]


class Bayesian(Method):
    """Bayesian optimisation of a noisy objective, through its parts where the outputs show them.

    It searches a Gaussian process (with HSAGA for allocations), runs the simulator where that may
    change which point is best, and refits. Runs share seeds in small blocks.
    """

    def check(self, space: Space, goal: Goal) -> None:
        if not isinstance(goal, Objective):
            raise ValueError("Bayesian minimises an objective. To calibrate, leave method out.")

    def propose(self, history: History, state: State, rng: np.random.Generator) -> Proposal | None:
        starting = _is_starting(history)
        ids, others = _next_block(history, state.get("blocks", []), starting)
        point: Array | None
        if starting:
            point = _first_point(history, rng)
        elif _should_probe(history, state):
            # Only the same point under another seed can show whether there is noise.
            point, ids = history.points[history.best_row()], []
            state = state | {"probes": state.get("probes", 0) + 1}
        elif np.ptp(history.losses) == 0:
            point = far_point(history, rng)
        else:
            point, state = _learned_point(history, state, ids, rng)
        if point is None:
            return None
        block = {"ids": [*ids, history.asked], "point": history.space.snap(point[None])[0]}
        replicate = None if history.deterministic else block["ids"][0]
        return Proposal(point, state | {"blocks": [*others, block]}, replicate)

    def recommend(self, history: History, state: State, rng: np.random.Generator) -> Recommendation:
        if len(history) < 3 or np.ptp(history.losses) == 0:
            return super().recommend(history, state, rng)
        rows, history = without_extremes(history)
        model, _, best, _ = _solve(history, state, rng)
        row = int(np.lexsort((model.mean(history.points), ~history.inside))[0])
        if history.inside[row] and (len(history.failed) or _is_starting(history)):
            best = history.points[row]  # the surrogate's own optimum is too much of a guess
        # Confirmation has other seeds than the fallback had, so it gets the benefit of the doubt.
        bar = model.objective(history.points[row], caution=2)
        return Recommendation(best, model.objective(best), int(rows[row]), bar)


def _learned_point(
    history: History, state: State, block: list[int], rng: np.random.Generator
) -> tuple[Array | None, State]:
    """The most instructive point to run, or None once all of a small lattice are known."""
    _, usable = without_extremes(history)
    model, search, best, state = _solve(usable, state, rng)
    in_block = np.isin(history.ids, block)
    seed = history.seeds[in_block][0] if in_block.any() else np.nan
    points = search.lessons(best, model.doubts(history.pending, seed))
    # Without noise, or beside failures, only a point that was run can be trusted in the end.
    cautious = history.deterministic is not False or len(usable.failed)
    if history.remaining == 1 or (cautious and len(block) % 3 == 0):
        points = np.vstack([best, points])
    points = np.vstack([points, history.space.sample(rng, 256)])
    points = points[np.argsort(_near_failure(points, usable), kind="stable")]
    if history.deterministic:
        new = ~among(points, tried(history))
        return (points[new.argmax()] if new.any() or len(history.pending) else None), state
    new = ~among(points, np.vstack([history.pending, history.points[in_block], usable.failed]))
    return points[new.argmax()], state


def _near_failure(points: Array, history: History) -> Array:
    """The walls put a boundary midway, where half the runs would be lost. This keeps back."""
    failed, usable = (
        cdist(points, runs[-1000:]).min(axis=1, initial=np.inf)
        for runs in (history.failed, history.points)
    )
    return failed < _MARGIN * usable


def _solve(
    history: History, state: State, rng: np.random.Generator
) -> tuple[Model, Search, Array, State]:
    focus = state.get("optimum", history.points[history.best_row()])
    model = Model(history, focus, state.get("model"))
    walls = Feasibility(history, state.get("walls", {}))
    search = Search(history, model, walls, rng)
    best = search.lowest(focus)
    learned = {"model": model.learned, "walls": walls.state, "optimum": best}
    return model, search, best, state | learned


def _should_probe(history: History, state: State) -> bool:
    """One number may agree by chance, so it takes two repeats, one after the other."""
    running = among(history.points[history.best_row()][None], history.pending)[0]
    return history.deterministic is None and state.get("probes", 0) < 2 and not running


def _is_starting(history: History) -> bool:
    """Whether runs are too few to fit a model to."""
    wanted = min(max(history.space.dimension + 1, 5), _MOST_FIRST_RUNS)
    if history.remaining is not None:
        wanted = min(wanted, (history.asked + history.remaining) // 2)
    return len(history) < 3 or len(history) + len(history.pending) < wanted


def _first_point(history: History, rng: np.random.Generator) -> Array:
    space = history.space
    if not history.asked:
        return space.origin
    if space.dimension > _FEW_COORDINATES and len(history) >= len(history.failed):
        return first_step(history, space.origin, 0.5, rng)
    return far_point(history, rng)


def _next_block(
    history: History, blocks: list[Block], starting: bool
) -> tuple[list[int], list[Block]]:
    """The runs that the next shares its seed with, and the other open blocks.

    Runs made at once have different seeds, so each worker fills a block of its own.
    """
    size = _MOST_FIRST_RUNS if starting else _BLOCK
    unfilled = [block for block in blocks if len(block["ids"]) < size]
    busy = [block for block in unfilled if among(block["point"][None], history.pending)[0]]
    running = {block["ids"][0] for block in busy}
    idle = [block for block in unfilled if block["ids"][0] not in running]
    idle = [block for block in idle if _is_telling(history, block["ids"])]
    return (idle[0]["ids"] if idle else []), [*idle[1:], *busy]


def _is_telling(history: History, ids: list[int]) -> bool:
    """A seed may doom every run, or give all the same result, as when an outbreak dies out."""
    losses = history.losses[np.isin(history.ids, ids)]
    return len(losses) == len(ids) and (len(ids) == 1 or np.ptp(losses) > 0)
