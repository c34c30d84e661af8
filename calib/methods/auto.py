"""The default for calibration: find the best fit, then run where the posterior needs it."""

from dataclasses import replace

import numpy as np

from calib.inference.emulator import Emulator
from calib.inference.neighbourhood import MOST_SAMPLED
from calib.inference.placement import place
from calib.methods.base import Method, Proposal, Recommendation, State
from calib.methods.least_squares.method import LeastSquares
from calib.methods.starting import tried
from calib.problem.goals.goal import Goal
from calib.problem.goals.observations import Observations
from calib.problem.space.space import Space
from calib.records.history import History

_SEARCH_EVERY = 5  # at the floor, the search keeps one run in this many
_SEARCH_EVERY_ABOVE_FLOOR = 2
_BATCH = 8, 150  # the fewest and the most runs between two reviews
_SETTLED = 0.02  # of the squared loss, so that the loss itself is within a few percent of its floor
_LONG = 120  # runs, after which a noisy fit counts as settled and the search's share is halved


class Auto(Method):
    """`LeastSquares` until the fit is at the noise floor, and then mostly runs for the posterior.

    The search makes every recommendation, and keeps a share of the runs to the end. A fit that
    cannot be shown to be at the floor gives the posterior some of its last runs. With more than 30
    parameters the search keeps them all.
    """

    def __init__(self) -> None:
        self._search = LeastSquares()

    def check(self, space: Space, goal: Goal) -> None:
        self._search.check(space, goal)

    def propose(self, history: History, state: State, rng: np.random.Generator) -> Proposal:
        state = {"search": {}, "queue": [], "review": 0, "every": 1, **state}
        if not _has_searched(history):
            state["queue"] = []
        elif not len(state["queue"]) and history.asked >= state["review"]:
            state |= self._review(history, state, rng.spawn(1)[0])
        if len(state["queue"]) and history.asked % state["every"]:
            return Proposal(state["queue"][0], state | {"queue": state["queue"][1:]})
        proposal = self._search.propose(history, state["search"], rng)
        return replace(proposal, state=state | {"search": proposal.state})

    def recommend(self, history: History, state: State, rng: np.random.Generator) -> Recommendation:
        return self._search.recommend(history, state.get("search", {}), rng)

    def _review(self, history: History, state: State, rng: np.random.Generator) -> State:
        """Queue the next batch of runs for the posterior, unless it is too soon for them."""
        count = int(np.clip(0.3 * len(history), *_BATCH))
        if history.remaining is not None and history.remaining < 1.7 * count:
            count = history.remaining
        review: State = {"review": history.asked + count, "every": _SEARCH_EVERY}
        review["every"] *= 1 + (len(history) >= _LONG)
        settled = history.deterministic or _has_run_long(history)
        if not settled:
            review |= self._movement(history, state, rng)
            settled = float(np.mean(review["moves"])) <= _SETTLED
        if not settled and not _is_late(history):
            return review
        emulator = Emulator(history)
        floor_is_known = emulator.noisy or emulator.stated.all()
        if not (settled and floor_is_known and not emulator.unmatched.any()):
            if not _is_late(history):
                return review
            review["every"] = _SEARCH_EVERY if history.deterministic else _SEARCH_EVERY_ABOVE_FLOOR
        return review | {"queue": place(emulator, tried(history)[-1000:], count, rng)}

    def _movement(self, history: History, state: State, rng: np.random.Generator) -> State:
        """How far the best fit moved between the last three reviews, beside its own residuals."""
        outcome = self.recommend(history, state, rng).outcome
        assert outcome is not None
        fit = outcome[:: 1 + len(outcome) // 200]  # few enough entries to store with every run
        move = ((fit - state.get("fit", 0)) ** 2).sum() / (fit @ fit + 1e-300)
        return {"fit": fit, "moves": [state.get("moves", [1.0])[-1], float(move)]}


def _has_searched(history: History) -> bool:
    """Whether it is worth asking if the fit is at the floor."""
    size, goal = history.space.dimension + 1, history.goal
    if size > MOST_SAMPLED + 1 or len(history) < 4 * size or not isinstance(goal, Observations):
        return False
    if not history.deterministic:
        return history.deterministic is not None  # the search finds out with a replicate
    converged = history.losses[: -2 * size].min() <= history.losses.min() * (1 + 1e-4) + 1e-9
    return converged and (bool(goal.noise) or _is_late(history))


def _has_run_long(history: History) -> bool:
    dimension = history.space.dimension
    if history.outcomes.shape[1] <= dimension:  # no residual is left to compare movement with
        return len(history) >= 5 * (dimension + 1)
    return len(history) >= max(_LONG, 10 * dimension)


def _is_late(history: History) -> bool:
    """Whether a fit that is not known to be at the floor has had its chance to get there."""
    size = history.space.dimension + 1
    if not history.deterministic:
        return history.spent >= min(20 * size, 1.5 * (history.remaining or np.inf))
    return history.remaining is not None and history.remaining <= min(history.spent / 4, 5 * size)
