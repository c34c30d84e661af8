"""What the default method does next, and what it recommends."""

from dataclasses import asdict

import numpy as np

from calib.goals.goal import Goal
from calib.goals.observations import Observations
from calib.history import History
from calib.methods.base import Method, Proposal, Recommendation, State
from calib.methods.least_squares.focus import Attempt, Focus, capacity
from calib.methods.least_squares.search import Search
from calib.methods.least_squares.solver import MANY_PARAMETERS
from calib.methods.least_squares.tune import T
from calib.methods.starting import far_point, first_step
from calib.space.space import Space


class LeastSquares(Method):
    """Model every output with one Gaussian process, and solve least squares on the model.

    docs/method.md describes it.
    """

    def check(self, space: Space, goal: Goal) -> None:
        if not isinstance(goal, Observations):
            raise ValueError("LeastSquares fits observations. To minimise, use method='auto'.")

    def propose(self, history: History, state: State, rng: np.random.Generator) -> Proposal:
        attempt = Attempt(**state.get("attempt", {})).updated(history)
        if attempt.has_converged(history):
            fresh = Attempt(first=history.asked, seen=len(history))
            start = far_point(history, rng)
            return Proposal(
                start, {"attempt": asdict(fresh), "base": start, "walls": state.get("walls", {})}
            )
        state = state | {"attempt": asdict(attempt)}
        if (opening := _opening(history, attempt, state, rng)) is not None:
            return opening
        if _should_probe(history, state):
            replicate = history.points[history.best_row()]
            return Proposal(replicate, state | {"probed": len(history)})
        if len(queue := state.get("queue", ())):
            return Proposal(queue[0], state | {"queue": queue[1:]})
        return _from_model(history, attempt, state, rng)

    def recommend(self, history: History, state: State, rng: np.random.Generator) -> Recommendation:
        attempt = Attempt(**state.get("attempt", {})).updated(history)
        rows = attempt.rows(history)
        if attempt.first and (len(rows) < 3 or history.best_row() not in rows):
            row = history.best_row()  # an earlier attempt has converged on it
            loss = float(history.losses[row])
            return Recommendation(history.points[row], loss, row, loss, history.outcomes[row])
        if len(rows) < 3:
            return super().recommend(history, state, rng)
        # A recommendation is made seldom, so it can afford more of a long study's runs.
        focus = Focus.of(history, attempt, max(capacity(history.space.dimension), 1000))
        search = Search(history, focus, state, T["kr"], rng)
        losses = np.sqrt(search.model.squares / history.outcomes.shape[1])
        best = np.lexsort([losses, ~history.inside[focus.rows]])[0]
        loss = float(history.goal.loss(search.outcome))
        fallback = int(focus.rows[best]), float(losses[best])
        return Recommendation(search.optimum, loss, *fallback, search.outcome)


def _opening(
    history: History, attempt: Attempt, state: State, rng: np.random.Generator
) -> Proposal | None:
    """The start and a few steps around it. The model never waits for d + 1 runs."""
    space, rows = history.space, attempt.rows(history)
    if history.asked == 0:
        return Proposal(space.origin, state)
    lost = len(history.failed) + len(history.missed)
    if not len(rows) and (lost or attempt.first) and not len(history.pending):
        return Proposal(far_point(history, rng), state)
    if len(rows) <= min(T["maxinit"], max(2, int(T["ninit"] * space.dimension) + 1)):
        base = history.points[rows[0]] if len(rows) else state.get("base", space.origin)
        if not len(rows) and lost:
            return Proposal(far_point(history, rng), state)
        return Proposal(first_step(history, base.clip(0, 1), T["first"], rng), state)
    if (history.outcomes[rows[-20:]] == history.outcomes[rows[0]]).all() and history.losses[
        rows[0]
    ] == history.losses[rows].min():
        return Proposal(far_point(history, rng), state)  # a plateau points nowhere
    return None


def _should_probe(history: History, state: State) -> bool:
    """Whether to spend a run on a replicate, to learn if the simulator is deterministic."""
    if history.deterministic is not None or not history.inside.any():
        return False
    if "probed" in state:  # the last one failed, or its outputs might have agreed by chance
        return len(history) >= state["probed"] + 6 + len(history.pending)
    dimension = history.space.dimension
    # With many parameters one run is cheap, and nothing else can tell noise from slopes.
    due = 10 if dimension > MANY_PARAMETERS else min(4 * (dimension + 1), 40)
    return len(history) >= due or bool(state.get("suspects_noise"))


def _from_model(
    history: History, attempt: Attempt, state: State, rng: np.random.Generator
) -> Proposal:
    dimension = history.space.dimension
    focus = Focus.of(history, attempt, capacity(dimension))
    search = Search(history, focus, state, T["kp"], rng)
    model, square = search.model, float(search.outcome @ search.outcome)
    state = state | search.state()
    state["suspects_noise"] = bool(
        not model.noisy and len(history) > dimension + 2 and model.noise > T["sus"] * square
    )
    record, since = state.get("headway", (np.inf, 0))
    if square < 0.9 * record:
        state["headway"] = [square, len(history)]
    elif (
        model.noisy
        and len(history) - since > 3 * (dimension + 1)
        and square > 4 * model.noise
        and history.asked % 3 == 0
    ):
        # Stuck well above the noise: this may be the wrong basin.
        return Proposal(search.hopeful_point(), state)
    # A large model is built once for several runs, which keeps the time for each one bounded.
    count = 1 + int(len(focus.rows) ** 2 * dimension / 3e7)
    count += len(focus.rows) // 80 if len(focus.rows) > 3 * dimension else 0
    greedy = (
        not model.noisy
        and (focus.zoomed or len(focus.rows) > T["gd"] * dimension)
        and history.asked % 2 == 0
    )
    points = search.informative_points(count, greedy=greedy)
    if not len(points):
        return Proposal(first_step(history, search.optimum, T["first"], rng), state)
    return Proposal(points[0], state | {"queue": points[1:]})
