"""The default method for minimising.

The state holds what the `model` and the `walls` have learned, the surrogate's `optimum`, and the
`blocks`: the seeds in use, each with its number, its count of runs and its latest point.
"""

from typing import Any

import numpy as np

from calib.arrays import Array
from calib.goals.goal import Goal
from calib.goals.objective import Objective
from calib.history import History
from calib.methods.base import Method, Proposal, Recommendation, State
from calib.methods.bayesian.model import Model, T
from calib.methods.bayesian.search import Search
from calib.methods.feasibility import Feasibility
from calib.methods.starting import far_point, first_step, tried
from calib.methods.visits import among, without_extremes
from calib.space.space import Space

_FEW_COORDINATES = 20  # beyond these, draws from the whole box say little about the start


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
        block, others = _next_block(history, state.get("blocks", []), starting)
        if starting:
            point = _first_point(history, rng)
        elif history.deterministic is None and not state.get("probed"):
            point, state = history.points[history.best_row()], state | {"probed": True}
            block = _new_block(history)  # only another seed can show whether there is noise
        else:
            chosen, state = self._learned_point(history, state, block, rng)
            if chosen is None:
                return None
            point = chosen
        point = history.space.snap(point[None])[0]
        block |= {"ids": [*block["ids"], history.asked], "point": point}
        replicate = None if history.deterministic else block["ids"][0]
        return Proposal(point, state | {"blocks": [*others, block]}, replicate)

    def recommend(self, history: History, state: State, rng: np.random.Generator) -> Recommendation:
        rows, history = without_extremes(history)
        model, _, best, _ = _solve(history, state, rng)
        means, scales = model.mean_and_scale(history.points)
        row = int(np.lexsort((means, ~history.inside))[0])
        if history.inside[row] and (len(history.failed) or _is_starting(history)):
            best = history.points[row]  # the surrogate's own optimum is too much of a guess
        doubts = model.doubts(history.pending[:0], None)
        doubt = np.sqrt(
            doubts.fit.uncertainty(doubts.pad(history.points[[row]]))[0] + doubts.nugget
        )
        return Recommendation(
            best,
            model.objective(model.mean(best[None])[0]),
            int(rows[row]),
            # The fallback's seeds are not the confirmation's, so it is given their doubt.
            model.objective(means[row] + 2 * doubt * scales[row]),
        )

    def _learned_point(
        self, history: History, state: State, block: dict[str, Any], rng: np.random.Generator
    ) -> tuple[Array | None, State]:
        known = tried(history)
        _, usable = without_extremes(history)
        model, search, best, state = _solve(usable, state, rng)
        seeds = usable.seeds[np.isin(usable.ids, block["ids"])]
        doubts = model.doubts(history.pending, int(seeds[0]) if len(seeds) else None)
        points = search.lessons(best, doubts)
        # A block opens at the optimum, which its other runs are then compared with.
        if (T["exploit"] and not block["ids"]) or history.remaining == 1:
            points = np.vstack([best, points])
        spent = np.vstack([history.pending, history.points[np.isin(history.ids, block["ids"])]])
        points = np.vstack([points, history.space.sample(rng, 256)])
        new = ~among(points, known if history.deterministic else spent)
        if history.deterministic and not new.any() and not len(history.pending):
            return None, state  # every point of a small lattice has been run
        return points[new.argmax()], state


def _solve(
    history: History, state: State, rng: np.random.Generator
) -> tuple[Model, Search, Array, State]:
    focus = state.get("optimum", history.points[history.best_row()])
    model = Model(history, focus, state.get("model"))
    walls = Feasibility(history, state.get("walls", {}))
    search = Search(history, model, walls, rng)
    best = search.lowest(focus)
    return (
        model,
        search,
        best,
        state | {"model": model.known, "walls": walls.state, "optimum": best},
    )


def _is_starting(history: History) -> bool:
    """Whether runs are too few, or too alike, to fit a model to."""
    wanted = min(max(history.space.dimension + T["n0"], 5), 12)
    if history.remaining is not None:
        wanted = min(wanted, max((history.asked + history.remaining) // 2, 3))
    few = len(history) < 3 or len(history) + len(history.pending) < wanted
    return few or (np.ptp(history.losses) == 0 and history.asked != wanted)


def _first_point(history: History, rng: np.random.Generator) -> Array:
    space = history.space
    if not history.asked:
        return space.origin
    if (
        space.dimension > _FEW_COORDINATES
        and len(history)
        and np.ptp(history.losses[:12]) + (len(history) < 3)
    ):
        return first_step(history, space.origin, 0.5, rng)
    return far_point(history, rng)


def _new_block(history: History) -> dict[str, Any]:
    return {"ids": []}


def _next_block(
    history: History, blocks: list[dict[str, Any]], starting: bool
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The block for the next run, and the other open ones. Runs made at once never share one."""
    size = 12 if starting else T["block"]
    unfilled = [block for block in blocks if len(block["ids"]) < size]
    idle = (block for block in unfilled if not among(block["point"][None], history.pending)[0])
    chosen = next(idle, None) or _new_block(history)
    return chosen, [block for block in unfilled if block is not chosen]
