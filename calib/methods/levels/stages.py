"""How long a stage of cheap runs lasts, and when a level is given up."""

import numpy as np

from calib.emulation.levels.fusion import Fusion
from calib.emulation.levels.mapping import LEAST_RUNS
from calib.inference import validation
from calib.inference.target import target_values
from calib.methods.base import State
from calib.methods.starting import tried
from calib.methods.visits import among
from calib.problem.goals.objective import Objective
from calib.records.history import History
from calib.support.arrays import Array

_DEAREST = 0.5  # of a real run: a level that costs more saves nothing
_BROKEN = 4  # runs of a level, if none is usable
_STALLED = 0.02  # the relative gain, within a stage's window
_MATCHED = 0.02  # of the mismatch between a real run and its twin
_POOR = 0.5, 0.7  # the quantile of the first losses, in a calibration and in a minimisation
_MOST_BLIND = 300  # cheap runs made without seeing whether they help; models keep about as many
# In real runs: a stage's cost where gains cannot be seen, what it spends to see one, and its most.
STAGE_COST, _WINDOW_COST, _MOST_COST = 0.5, 0.2, 1.5
# In runs for each parameter and one more, which those costs are held between.
_MATCHING_RUNS, _FIRST_RUNS, _BLIND_RUNS, _MOST_RUNS = 3, 5, 15, 30


def goes_on(history: History, state: State, view: History) -> bool:
    """Whether the stage has room for another cheap run, and they still help."""
    share, size = view.share, history.space.dimension + 1
    made, begun = history.asked - state["first"], bool(state["seen"])
    if room(history) < max(2 * share, made * share):
        return False
    if len(view) < LEAST_RUNS:
        return True
    if view.noisy or isinstance(view.goal, Objective):
        return made < _blind_length(view, begun)
    window = int(np.clip(_WINDOW_COST / share, size // 2 + 2, 2 * size + 2))
    if len(view) - state["seen"] <= window + (0 if begun else size):
        return made < _MOST_RUNS * size
    values = target_values(view)
    stalled = values.min() >= (1 - _STALLED) * values[:-window].min()
    return not stalled and made < np.clip(_MOST_COST / share, _FIRST_RUNS * size, _MOST_RUNS * size)


def _blind_length(view: History, begun: bool) -> float:
    """The runs of a stage whose gains cannot be seen. It is short once the level is well known."""
    size = view.space.dimension + 1
    if not begun:
        return _FIRST_RUNS * size
    if len(view) < max(_BLIND_RUNS * size, 0 if view.deterministic else _MOST_BLIND):
        return min(STAGE_COST / view.share, _BLIND_RUNS * size)
    return min(size, _WINDOW_COST / view.share)


def matches_on(history: History, state: State, view: History) -> bool:
    """Whether to go on seeking the cheap run that is like the real one."""
    assert view.tether is not None
    made, size = history.asked - state["first"], history.space.dimension + 1
    allowed = min(_MATCHING_RUNS * size, _MOST_COST / view.share)
    mismatch = view.losses[view.rows_at(view.tether[0])[0]]
    # One that is small beside the real run's own misfit is no obstacle.
    closest = view.losses[target_values(view).argmin()]
    matters = mismatch > history.losses[-1] / 2 and closest > _MATCHED * mismatch
    return bool(matters and made < allowed and room(history) > (made + 2) * view.share)


def repeat(cheap: History, view: History, state: State) -> Array | None:
    """Early on, a point to run again. It costs little, and shows whether the level is noisy."""
    due = cheap.deterministic is None and len(view) >= 2 and not state.get("repeated")
    return view.points[view.best_row()] if due else None


def room(history: History) -> float:
    """What cheap runs may still cost, with one real run kept for the search."""
    if history.remaining is None:
        return np.inf
    return history.remaining + history.spent - history.cost - 1


def is_timed(history: History) -> bool:
    """Whether the costs are known, or a real run has been asked for to measure them."""
    stated = all(levels.costs for levels in history.space.levels.values())
    return stated or bool(len(tried(history)))


def is_tried(history: History, point: Array) -> bool:
    return bool(among(point[None], tried(history))[0])


def anchor(cheap: History) -> Array:
    """An early point that the level holds to be poor; for a calibration, usually the start.

    Real runs that all lie close may differ by noise alone. One there shows what a level is worth.
    """
    losses = cheap.losses[: 2 * (cheap.space.dimension + 1)]
    poor = losses >= np.quantile(losses, _POOR[isinstance(cheap.goal, Objective)])
    return cheap.space.snap(cheap.points[[poor.argmax()]])[0]


def needs_anchor(history: History, cheap: History, fusion: Fusion) -> bool:
    if fusion.bias is None or history.remaining == 1 or is_tried(history, anchor(cheap)):
        return False
    return isinstance(history.goal, Objective) or fusion.is_in_doubt


def is_useless(history: History, cheap: History, fusion: Fusion) -> bool:
    if not len(cheap):
        failed, missed = len(cheap.failed), len(cheap.missed)
        return failed >= _BROKEN or (failed + missed >= _BROKEN and missed * cheap.share >= 1)
    if len(history.failed) >= max(_BROKEN - 1, len(history) + 1):  # it leads to where they fail
        return True
    if cheap.share > _DEAREST and len(cheap) >= LEAST_RUNS:
        return True
    anchored = len(history.rows_at(anchor(cheap))) and len(history) > 1
    return bool(anchored and fusion.bias and fusion.is_in_doubt)


def stands_alone(history: History) -> bool:
    """Whether the real runs can do without cheap ones, and enough are left to show it."""
    enough = validation.usual_runs(history)
    return len(history) >= enough and (history.remaining is None or history.remaining > enough / 2)
