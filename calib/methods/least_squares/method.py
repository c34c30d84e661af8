"""What the default method does next, and what it recommends."""

from dataclasses import asdict

import numpy as np

from calib.methods.base import Method, Proposal, Recommendation, State
from calib.methods.least_squares.focus import Attempt, Focus, capacity
from calib.methods.least_squares.model import Model
from calib.methods.least_squares.search import Search
from calib.methods.least_squares.solver import MANY_PARAMETERS
from calib.methods.starting import far_point, first_step
from calib.problem.goals.goal import Goal
from calib.problem.goals.observations import Observations
from calib.problem.space.space import Space
from calib.records.history import History
from calib.records.replicates import varying_counts
from calib.support.arrays import Array

_FIRST_STEP = 0.5  # in prior standard deviations, for each coordinate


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
            return _restart(history, state, rng)
        state = state | {"attempt": asdict(attempt)}
        if (opening := _opening(history, attempt, state, rng)) is not None:
            return Proposal(opening, state)
        if _should_probe(history, state):
            replicate = history.points[_row_to_repeat(history, state)]
            return Proposal(replicate, state | {"probed": len(history)})
        if len(queue := state.get("queue", ())):
            return Proposal(queue[0], state | {"queue": queue[1:]})
        return _from_model(history, attempt, state, rng)

    def recommend(self, history: History, state: State, rng: np.random.Generator) -> Recommendation:
        attempt = Attempt(**state.get("attempt", {})).updated(history)
        rows = attempt.rows(history)
        row = _best_run(history)
        if attempt.first and (len(rows) < 3 or row not in rows):  # an earlier attempt did best
            loss = float(history.losses[row])
            return Recommendation(history.points[row], loss, row, loss, history.outcomes[row])
        if len(rows) < 3:
            return super().recommend(history, state, rng)
        # A recommendation is made seldom, so it can afford more of a long study's runs.
        focus = Focus.of(history, attempt, max(capacity(history.space.dimension), 1000))
        search = Search(history, focus, state, rng, final=True)
        loss = float(history.goal.loss(search.outcome))
        row_loss = float(history.losses[row])
        if search.model.noisy:  # judge runs without their luck
            losses = np.sqrt(search.model.squares / history.outcomes.shape[1])
            best = np.lexsort([losses, ~history.inside[focus.rows]])[0]
            row, row_loss = int(focus.rows[best]), float(losses[best])
        return Recommendation(search.optimum, loss, row, row_loss, search.outcome)


def _restart(history: History, state: State, rng: np.random.Generator) -> Proposal:
    """Begin another attempt far away, in case a better basin lies elsewhere."""
    start = far_point(history, rng)
    fresh = {
        "attempt": asdict(Attempt(first=history.asked, seen=len(history))),
        "base": start,
        "walls": state.get("walls", {}),
    }
    return Proposal(start, fresh)


def _best_run(history: History) -> int:
    """The run with the lowest loss, or among equal fits the one nearest the start."""
    best, space = history.best_row(), history.space
    equal = history.losses <= history.losses[best] * (1 + 1e-7) + 1e-9
    rows = np.flatnonzero(equal & (history.inside == history.inside[best]))
    return int(rows[(((history.points[rows] - space.origin) / space.spread) ** 2).sum(1).argmin()])


def _opening(
    history: History, attempt: Attempt, state: State, rng: np.random.Generator
) -> Array | None:
    """The start and a few steps around it, or None after that. It never waits for d + 1 runs."""
    space, rows = history.space, attempt.rows(history)
    if history.asked == 0:
        return space.origin
    if not len(rows):
        if len(history.pending) and not len(history.failed) + len(history.missed):
            return first_step(history, state.get("base", space.origin), _FIRST_STEP, rng)
        return far_point(history, rng)
    if len(rows) <= min(8, max(2, space.dimension // 2 + 1)):
        return first_step(history, history.points[rows[0]].clip(0, 1), _FIRST_STEP, rng)
    if not np.ptp(history.losses[rows]):
        return far_point(history, rng)  # a plateau points nowhere
    return None


def _should_probe(history: History, state: State) -> bool:
    """Whether to spend a run on a replicate, to learn if the simulator is deterministic."""
    if history.deterministic is not None or not history.inside.any():
        return False
    if "probed" in state:  # the last one failed, or its outputs might have agreed by chance
        return len(history) >= state["probed"] + 3 + len(history.pending)
    dimension = history.space.dimension
    # With many parameters one run is cheap, and nothing else can tell noise from slopes.
    due = 10 if dimension > MANY_PARAMETERS else min(4 * (dimension + 1), 40)
    return len(history) >= due or bool(state.get("suspects_noise"))


def _row_to_repeat(history: History, state: State) -> int:
    """The best run; or if that settled nothing, the one whose counts are least likely to recur."""
    outputs = history.goal.restore(history.outcomes[-200:], history.scale)
    sizes = abs(outputs[:, varying_counts(outputs)]).sum(axis=1) * history.inside[-200:]
    if "probed" not in state or not sizes.any():
        return history.best_row()
    return len(history) - len(sizes) + int(sizes.argmax())


def _from_model(
    history: History, attempt: Attempt, state: State, rng: np.random.Generator
) -> Proposal:
    dimension = history.space.dimension
    focus = Focus.of(history, attempt, capacity(dimension))
    defiant, state = _defiance(history, state)
    search = Search(history, focus, state, rng, defiant=defiant)
    model, square = search.model, float(search.outcome @ search.outcome)
    state = state | search.state()
    state["suspects_noise"] = bool(
        not model.noisy and len(history) > dimension + 2 and model.noise > 0.1 * square
    )
    record, since = state.get("headway", (np.inf, 0))
    if square < 0.9 * record:
        state["headway"] = record, since = square, len(history)
    stuck = len(history) - since > 3 * (dimension + 1) and square > 4 * model.noise
    if model.noisy and stuck and rng.random() < 1 / 3:
        return Proposal(search.hopeful_point(), state)  # this may be the wrong basin
    greedy = not model.noisy and len(focus.rows) > dimension and history.asked % 2 == 0
    points = search.informative_points(_batch(model), greedy=greedy)
    if not len(points):
        return Proposal(first_step(history, search.optimum, _FIRST_STEP, rng), state)
    return Proposal(points[0], state | {"queue": points[1:]})


def _defiance(history: History, state: State) -> tuple[bool, State]:
    """Whether to ignore the walls this once, which is done ever more rarely while they stand.

    A few unlucky crashes look like a wall, and only a run beyond it can show that it is none.
    """
    if not any(wall["stands"] for wall in state.get("walls", {}).values()):
        return False, state | {"defy": [history.asked + 4, 4]}
    due, gap = state.get("defy", (history.asked, 4))
    if history.asked < due:
        return False, state
    return True, state | {"defy": [history.asked + 2 * gap, 2 * gap]}


def _batch(model: Model) -> int:
    """How many runs one model proposes. One run barely changes a large model, which is slow."""
    runs, dimension = model.posterior.inputs.shape
    slopes = dimension * len(model.posterior.level)
    count = 1 + int(runs**2 * dimension / 3e7) + (runs // 80 if runs > 3 * dimension else 0)
    return count + (min(dimension // 70, slopes // 80_000) if model.trend else 0)
