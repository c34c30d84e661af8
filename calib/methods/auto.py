"""The default for calibration: find the best fit, then run where the posterior needs it."""

from dataclasses import replace

import numpy as np

from calib.arrays import Array
from calib.goals.goal import Goal
from calib.goals.observations import Observations
from calib.history import History
from calib.methods.base import Method, Proposal, Recommendation, State
from calib.methods.least_squares.method import LeastSquares
from calib.methods.starting import tried
from calib.posterior.emulator import Emulator
from calib.posterior.neighbourhood import MOST_SAMPLED
from calib.posterior.placement import place
from calib.space.space import Space

_SEARCH_EVERY = 5  # at the floor, the search keeps one run in this many
_SEARCH_EVERY_ABOVE_FLOOR = 2
_MOST_IN_A_BATCH = 150


class Auto(Method):
    """`LeastSquares` until the fit is at the noise floor, and then mostly runs for the posterior.

    The search makes every recommendation, and keeps a share of the runs to the end.
    """

    def __init__(self) -> None:
        self._search = LeastSquares()

    def check(self, space: Space, goal: Goal) -> None:
        self._search.check(space, goal)

    def propose(self, history: History, state: State, rng: np.random.Generator) -> Proposal | None:
        state = {"search": {}, "queue": [], "review": 0, "every": 1} | state
        if not _has_searched(history):
            state["queue"] = []
        elif not len(state["queue"]) and history.asked >= state["review"]:
            if history.deterministic is None:
                repeat = history.points[history.best_row()]
                return Proposal(
                    repeat, state | {"review": history.asked + 2 + len(history.pending)}
                )
            state |= _review(history, rng)
        if len(state["queue"]) and history.asked % state["every"]:
            return Proposal(state["queue"][0], state | {"queue": state["queue"][1:]})
        proposal = self._search.propose(history, state["search"], rng)
        return proposal and replace(proposal, state=state | {"search": proposal.state})

    def recommend(self, history: History, state: State, rng: np.random.Generator) -> Recommendation:
        return self._search.recommend(history, state.get("search", {}), rng)


def _has_searched(history: History) -> bool:
    """Whether it is worth asking if the fit is at the floor."""
    size, goal = history.space.dimension + 1, history.goal
    if size > MOST_SAMPLED + 1 or len(history) < 5 * size or not isinstance(goal, Observations):
        return False
    if not history.deterministic:
        return True
    converged = history.losses[: -2 * size].min() <= history.losses.min() * (1 + 1e-4) + 1e-9
    return converged and (bool(goal.noise) or _is_late(history))


def _is_late(history: History) -> bool:
    """Whether a fit that is not known to be at the floor has had its chance to get there."""
    size = history.space.dimension + 1
    if not history.deterministic:
        return history.spent >= min(20 * size, history.remaining or np.inf)
    return history.remaining is not None and history.remaining <= min(history.spent / 4, 5 * size)


def _review(history: History, rng: np.random.Generator) -> State:
    """The next batch of runs for the posterior, which is empty if it is too soon for them."""
    emulator = Emulator(history)
    count = int(np.clip(0.3 * len(history), 8, _MOST_IN_A_BATCH))
    if history.remaining is not None and history.remaining < 1.7 * count:
        count = history.remaining
    floor_is_known = emulator.noisy or emulator.stated.all()
    at_floor = floor_is_known and not emulator.unmatched.any()
    queue: Array | list[Array] = []
    if at_floor or _is_late(history):
        queue = place(emulator, tried(history)[-1000:], count, rng)
    every = _SEARCH_EVERY if at_floor or history.deterministic else _SEARCH_EVERY_ABOVE_FLOOR
    return {"queue": queue, "review": history.asked + count, "every": every}
