"""What the search for the best fit does next, and what it recommends."""

from dataclasses import asdict, replace

import numpy as np

from calib.emulation.outcomes import OutcomeEmulator
from calib.emulation.region import capacity
from calib.inference.solver import MANY_PARAMETERS
from calib.inference.target import Target
from calib.methods.base import Method, Proposal, Recommendation, State
from calib.methods.least_squares.descent import Descent
from calib.methods.least_squares.search import RUNS_A_RUNG, Search
from calib.methods.starting import far_point, first_step, middle, start, tried
from calib.methods.visits import among
from calib.problem.goals.goal import Goal
from calib.problem.goals.observations import Observations
from calib.problem.space.space import Space
from calib.records.history import History
from calib.records.replicates import varying_counts
from calib.support.arrays import Array

_FIRST_STEP = 0.5  # in prior standard deviations, for each coordinate
_NEAR_START = 3  # runs of a first round for each parameter and one more; the rest look far away
_FITS_A_ROUND = 4  # where many workers finish one by one; more would hardly differ
_LARGEST_DESIGN = 8  # runs, where noise or many parameters would mislead a model of fewer
# When a run is repeated: late enough that most smooth fits are done before they pay for it.
_REPEAT_EARLY, _REPEAT_AFTER, _REPEAT_LATEST = 10, 6, 60
_MOST_RECOMMENDED = 1000  # runs behind a recommendation, which is made seldom


class LeastSquares(Method):
    """Emulate every output, and minimise the deviance residuals and the prior on the emulator.

    docs/method.md describes it.
    """

    def check(self, space: Space, goal: Goal) -> None:
        if not isinstance(goal, Observations):
            raise ValueError("LeastSquares fits observations. To minimise, use method='auto'.")

    def propose(self, history: History, state: State, rng: np.random.Generator) -> Proposal:
        state = state | {"busiest": max(state.get("busiest", 1), len(history.pending) + 1)}
        descent = Descent.of(state)
        outdated = len(history) - descent.seen >= descent.workers >= RUNS_A_RUNG
        if len(queue := state.pop("queue", ())) and not outdated:
            return Proposal(queue[0], state | {"queue": queue[1:]})
        if not len(descent.rows(history)):
            return _first_run(history, state, rng)
        target, values = judged(history, state)
        descent = replace(descent, seen=len(history), workers=state["busiest"])
        state, idle = state | {"descent": asdict(descent)}, descent.idle(history, values)
        if (point := _initial_design(history, descent, values, rng)) is not None:
            return Proposal(point, state)
        if _should_repeat(history, state, idle):
            replicate = history.points[_row_to_repeat(history, state)]
            return Proposal(replicate, state | {"repeated": len(history)})
        if history.deterministic and idle >= descent.patience(history):
            return _restart(history, state, rng)
        region = descent.region(
            history, values, capacity(history.space.dimension), state.get("optimum")
        )
        probing, state = _probing(history, state)
        search = Search(history, target, region, state, rng, probing=probing)
        return _next_runs(history, search, descent, state | search.state(), idle, rng)

    def recommend(self, history: History, state: State, rng: np.random.Generator) -> Recommendation:
        target, values = judged(history, state)
        descent = Descent.of(state)
        rows, row = descent.rows(history), _best_run(history, values)
        row_loss = float(history.losses[row])
        if len(rows) < 3 and history.noisy:
            return super().recommend(history, state, rng)
        if len(rows) < 2 or row not in rows:  # an earlier descent did best
            return Recommendation(
                history.points[row], row_loss, row, row_loss, history.outcomes[row]
            )
        most = max(capacity(history.space.dimension), _MOST_RECOMMENDED)
        region = descent.region(history, values, most, state.get("optimum"))
        search = Search(history, target, region, state, rng, final=True)
        if history.noisy:  # judge runs without their noise
            best = np.lexsort([search.squares.at_runs, ~history.inside[region.rows]])[0]
            row, row_loss = (
                int(region.rows[best]),
                float(history.goal.loss(search.emulator.fitted[best])),
            )
        loss = float(history.goal.loss(search.outcome))
        return Recommendation(search.optimum, loss, row, row_loss, search.outcome)


def workers_seen(state: State) -> int:
    """How many runs the search has lately seen under way at once."""
    return int(max(state.get("busiest", 1), Descent.of(state).workers))


def judged(history: History, state: State) -> tuple[Target, Array]:
    """The target as the search now has it, and its value at each run."""
    target = Target.of(history, state.get("scores")).sized_to(history.outcomes)
    return target, target.values(history.points, history.outcomes)


def _restart(history: History, state: State, rng: np.random.Generator) -> Proposal:
    """Begin another descent far away, in case a better basin lies elsewhere."""
    base = far_point(history, rng)
    kept = {name: state[name] for name in ("feasibility", "scores") if name in state}
    descent = Descent(first=history.asked, seen=len(history))
    return Proposal(base, kept | {"descent": asdict(descent), "base": base})


def _best_run(history: History, values: Array) -> int:
    """The run with the lowest value, or among equal fits the one nearest the start."""
    best, space = np.lexsort([values, ~history.inside])[0], history.space
    equal = values <= values[best] * (1 + 1e-7) + 1e-14
    rows = np.flatnonzero(equal & (history.inside == history.inside[best]))
    return int(rows[(((history.points[rows] - start(space)) / space.spread) ** 2).sum(1).argmin()])


def _first_run(history: History, state: State, rng: np.random.Generator) -> Proposal:
    """While no run of this descent has been usable."""
    space, pending = history.space, len(history.pending)
    if not len(tried(history)):
        return Proposal(start(space), state)
    if not pending or len(history.failed) + len(history.missed):
        return Proposal(far_point(history, rng), state)
    if pending == _REPEAT_EARLY and not len(history):  # a round can spare it, and then knows
        return Proposal(history.pending[0], state | {"repeated": pending})
    if pending > _NEAR_START * (space.dimension + 1):
        return Proposal(far_point(history, rng), state)
    return Proposal(first_step(history, state.get("base", start(space)), _FIRST_STEP, rng), state)


def _initial_design(
    history: History, descent: Descent, values: Array, rng: np.random.Generator
) -> Array | None:
    """The middle of the ranges and a step or a few, or None after that. Never d + 1 runs."""
    space, rows = history.space, descent.rows(history)
    size = (
        min(_LARGEST_DESIGN, space.dimension // 2 + 2)
        if history.noisy or space.dimension > MANY_PARAMETERS
        else 2
    )
    if len(rows) > size:
        return None if np.ptp(values[rows]) else far_point(history, rng)  # a plateau points nowhere
    if not descent.first and not among(middle(space)[None], tried(history))[0]:
        return middle(space)
    base = history.points[rows[values[rows].argmin()]].clip(0, 1)
    return first_step(history, base, _FIRST_STEP, rng)


def _should_repeat(history: History, state: State, idle: int) -> bool:
    """Whether to spend a run on a replicate, to learn if the simulator is deterministic."""
    if history.deterministic is not None or not history.inside.any():
        return False
    if "repeated" in state:  # the last one failed, or its outputs might have agreed by chance
        return len(history) >= state["repeated"] + 3 + len(history.pending)
    size = history.space.dimension + 1
    # With many parameters one run is cheap, and nothing else can tell noise from slopes.
    due = _REPEAT_EARLY if size > MANY_PARAMETERS else min(_REPEAT_AFTER * size, _REPEAT_LATEST)
    due = min(due, (history.spent + history.remaining) // 2) if history.remaining else due
    return len(history) >= due or idle > size + 1 or bool(state.get("suspects_noise"))


def _row_to_repeat(history: History, state: State) -> int:
    """The best run; or if that settled nothing, the one whose counts are least likely to recur."""
    outputs = history.goal.restore(history.outcomes[-200:], history.scale)
    sizes = abs(outputs[:, varying_counts(outputs)]).sum(axis=1) * history.inside[-200:]
    if "repeated" not in state or not sizes.any():
        return history.best_row()
    return len(history) - len(sizes) + int(sizes.argmax())


def _next_runs(
    history: History,
    search: Search,
    descent: Descent,
    state: State,
    idle: int,
    rng: np.random.Generator,
) -> Proposal:
    """A run for each free worker, of which all but the first are queued."""
    emulator, size, workers = search.emulator, history.space.dimension + 1, descent.workers
    count = max(workers - len(history.pending), workers // _FITS_A_ROUND)
    square, points = float(search.outcome @ search.outcome), np.empty((0, size - 1))
    if not emulator.noisy:
        state["suspects_noise"] = bool(len(history) > size + 1 and emulator.noise > 0.1 * square)
        if idle > workers and (inert := search.inert()).any():
            draws = [far_point(history, rng) for _ in range(count // 4 or 1 - idle % 2)]
            points = np.where(inert, np.reshape(draws, (-1, size - 1)), emulator.region.centre)
    has_slopes = not emulator.noisy and len(emulator.fitted) >= size
    if has_slopes and count >= RUNS_A_RUNG:
        points = np.vstack([search.ladder(count - len(points)), points])
    elif len(points) < count:
        count = max(count - len(points), _batch(emulator))
        greedy = has_slopes and history.asked % 2 == 0
        points = np.vstack([search.informative_points(count, greedy=greedy), points])
    if not len(points):
        points = first_step(history, search.optimum, _FIRST_STEP, rng)[None]
    return Proposal(points[0], state | {"queue": points[1:], "busiest": 1})


def _probing(history: History, state: State) -> tuple[bool, State]:
    """Whether to ignore the constraints this once, which is done ever more rarely while they stand.

    A few unlucky crashes look like a failing region, and only a run there can show that it is none.
    """
    if not any(one["stands"] for one in state.get("feasibility", {}).values()):
        return False, state | {"probe": [history.asked + 4, 4]}
    due, gap = state.get("probe", (history.asked, 4))
    if history.asked < due:
        return False, state
    return True, state | {"probe": [history.asked + 2 * gap, 2 * gap]}


def _batch(emulator: OutcomeEmulator) -> int:
    """How many runs one emulator proposes. One run barely changes a large one, which is slow."""
    runs, dimension = emulator.process.inputs.shape
    slopes = dimension * emulator.fitted.shape[1]
    count = 1 + int(runs**2 * dimension / 3e7) + (runs // 80 if runs > 3 * dimension else 0)
    return count + (min(dimension // 70, slopes // 80_000) if emulator.is_sharpened else 0)
