"""The default for calibration: find the best fit, then run where the posterior needs it.

The state holds the `search`'s own, the `queue` of the present batch, how many of those are
`draws`, the run from which the next `review` is due, and the ids of the `tests` made at draws.
"""

from dataclasses import replace

import numpy as np

from calib.inference import frontier, validation
from calib.inference.exact import ExactLikelihood
from calib.inference.synthetic.likelihood import MeanLikelihood
from calib.inference.synthetic.model import SummaryModel
from calib.inference.target import negligible_gain
from calib.methods import placement
from calib.methods.base import Method, Proposal, Recommendation, State
from calib.methods.least_squares.method import LeastSquares, judged, workers_seen
from calib.methods.spanning import Span, is_wide
from calib.methods.starting import tried
from calib.methods.visits import among
from calib.problem.goals.goal import Goal
from calib.problem.goals.observations import Observations
from calib.problem.space.space import Space
from calib.records.history import History

_SEARCH_EVERY = 5  # at the floor, the search keeps one run in this many
_SEARCH_EVERY_ABOVE_FLOOR = 2
_BATCH = 8, 150  # the fewest and the most runs between two reviews
_SETTLED = 0.02  # of the squared loss, so that the loss itself is within a few percent of its floor
_LONG = 120  # runs, after which a noisy fit counts as settled and the search's share is halved
_LEAST_ROUNDS = 4  # before that, however many runs they hold
_LATE = 0.4  # the share of a search's budget that the posterior gets where no floor is known
_GROWTH = 0.3  # a batch's share of the runs so far; fewer would barely change the emulator
_MOVED = 4  # negligible gains, and one unit of the target for each
_AMPLE = 0.1  # of the tolerated error: a posterior this good needs no more runs
_KEPT_TESTS = 50


class Auto(Method):
    """`LeastSquares` until the fit is at the noise floor, and then mostly runs at posterior draws.

    Those runs sharpen the emulator where it matters, and test it. The search keeps a share of the
    runs to the end. A fit that cannot be shown to be at the floor gives them some of its last runs.
    """

    serves_levels = True

    def __init__(self) -> None:
        self._search = LeastSquares()

    def check(self, space: Space, goal: Goal) -> None:
        self._search.check(space, goal)

    def propose(self, history: History, state: State, rng: np.random.Generator) -> Proposal:
        history = Span(history).history if is_wide(history) else history
        state = {"search": {}, "queue": [], "review": 0, "every": 1, "tests": [], **state}
        if not len(state["queue"]) and history.asked >= state["review"] and _has_searched(history):
            review = self._review_noisy if history.noisy else self._review_exact
            state |= review(history, state, rng.spawn(1)[0])
        queue = state["queue"]
        if len(queue) and history.asked % state["every"]:
            if len(queue) <= state["draws"]:
                state["tests"] = [*state["tests"], history.asked][-_KEPT_TESTS:]
            return Proposal(queue[0], state | {"queue": queue[1:]})
        proposal = self._search.propose(history, state["search"], rng)
        return replace(proposal, state=state | {"search": proposal.state})

    def recommend(self, history: History, state: State, rng: np.random.Generator) -> Recommendation:
        if is_wide(history):
            span = Span(history)
            return span.restored(self.recommend(span.history, state, rng))
        advice = self._search.recommend(history, state.get("search", {}), rng)
        tests = state.get("tests", [])
        if not history.noisy:
            return replace(advice, tests=tests if tests and not _has_moved(history, state) else [])
        assert isinstance(history.goal, Observations)
        if len(tests) < validation.LEAST_TESTS or history.goal.scale_given.any():
            return replace(advice, tests=tests)
        # The runs now show the simulator's noise, so the fit can be weighed by it.
        model = SummaryModel(history)
        outcome = model.outcomes()[0].mean(model.mode[None])[0]
        squares = model.summaries.expected_chi_square(model.points)
        row = int(model.rows[np.lexsort([squares, ~history.inside[model.rows]])[0]])
        loss = float(history.goal.loss(outcome))
        # Runs of another kind, which the likelihood sets apart, will count in the confirmation.
        bar = np.inf if model.set_apart else max(loss, advice.fallback_loss)
        return Recommendation(model.mode, loss, row, bar, outcome, tests)

    def _review_exact(self, history: History, state: State, rng: np.random.Generator) -> State:
        """Queue a batch of draws, unless the search still gains or the posterior has enough."""
        size, late = history.space.dimension + 1, _is_late(history, state)
        target, values = judged(history, state["search"])
        window = max(size // 4, 3) if late else max(size, workers_seen(state["search"]), 3)
        values = np.where(history.inside, values, np.inf)  # runs under other bounds cannot be best
        gain = values[:-window].min(initial=np.inf) - values.min()
        if gain > negligible_gain(history, values.min()) or not (
            late or target.errors.goal.noise_given.all()
        ):
            return {"review": history.asked + 1 + size // 10}
        tests = [] if _has_moved(history, state) else state["tests"]
        rows, count = validation.latest_tests(history, tests), _batch_size(history, state)
        likelihood = ExactLikelihood(history, rows)
        review: State = {
            "review": history.asked + count,
            "tests": tests,
            "best": int(values.argmin()),
        }
        if likelihood.misfit.is_gross and not late:
            return review  # a better basin may lie elsewhere
        reliability, known = validation.judge(history, likelihood, rows), tried(history)[-1000:]
        others = known[:0]
        # Far runs may blur the emulator, so a later batch must be left to sharpen it again.
        has_time = history.remaining is None or history.remaining > 2 * count
        can_patrol = has_time and history.space.dimension <= frontier.MOST_PATROLLED
        if reliability.cut_short or (reliability.reliable and can_patrol):
            others = placement.at_frontier(likelihood, known, count // 2, rng)
            others = others[~among(others, known)]
        if reliability.error < _AMPLE and not len(others):
            return review
        draws = placement.at_draws(history.space, likelihood.trusting(), count - len(others), rng)
        draws = draws[~among(draws, known)]
        queue = np.vstack([others, draws])
        return review | {"queue": queue, "draws": len(draws), "every": _SEARCH_EVERY}

    def _review_noisy(self, history: History, state: State, rng: np.random.Generator) -> State:
        """Queue a batch of runs for the posterior, unless it is too soon for them."""
        count, late = _batch_size(history, state), _is_late(history, state)
        review: State = {"review": history.asked + count}
        review["every"] = _SEARCH_EVERY * (1 + (len(history) >= _LONG))
        settled = _has_run_long(history) and _has_had_rounds(history, state)
        if not settled:
            review |= self._movement(history, state, rng)
            settled = float(np.mean(review["moves"])) <= _SETTLED
        if not settled and not late:
            return review
        model = SummaryModel(history)
        if not settled or model.misfit.is_gross:
            if not late:
                return review
            review["every"] = _SEARCH_EVERY_ABOVE_FLOOR
        others = placement.elsewhere(model, tried(history)[-1000:], count, rng)[: count // 3]
        draws = placement.at_draws(history.space, MeanLikelihood(model), count - len(others), rng)
        return review | {"queue": np.vstack([others, draws]), "draws": len(draws)}

    def _movement(self, history: History, state: State, rng: np.random.Generator) -> State:
        """How far the best fit moved between the last three reviews, beside its own residuals."""
        outcome = self._search.recommend(history, state["search"], rng).outcome
        assert outcome is not None
        fit = outcome[:: 1 + len(outcome) // 200]  # few enough entries to store with every run
        move = ((fit - state.get("fit", 0)) ** 2).sum() / (fit @ fit + 1e-300)
        return {"fit": fit, "moves": [state.get("moves", [1.0])[-1], float(move)]}


def _has_searched(history: History) -> bool:
    """Whether it is worth asking if the fit is at the floor."""
    size = history.space.dimension + 1
    runs = 4 * size if history.noisy else size + 3
    # The search finds out with a replicate whether the simulator is noisy.
    return history.deterministic is not None and history.inside.sum() > runs


def _has_moved(history: History, state: State) -> bool:
    """Whether the fit is now so much better that the runs at draws tested another posterior."""
    if "best" not in state:
        return False
    values = np.where(history.inside, judged(history, state["search"])[1], np.inf)
    gain = values[state["best"]] - values.min()
    return bool(gain > _MOVED * (1 + negligible_gain(history, values.min())))


def _batch_size(history: History, state: State) -> int:
    """At least a round, or the next review would have nothing new to see."""
    count = max(int(np.clip(_GROWTH * len(history), *_BATCH)), workers_seen(state["search"]))
    left = history.remaining
    return left if left is not None and left < 1.7 * count else count


def _has_run_long(history: History) -> bool:
    dimension = history.space.dimension
    if history.outcomes.shape[1] <= dimension:  # no residual is left to compare movement with
        return len(history) >= 5 * (dimension + 1)
    return len(history) >= max(_LONG, 10 * dimension)


def _has_had_rounds(history: History, state: State) -> bool:
    return len(history) >= _LEAST_ROUNDS * workers_seen(state["search"])


def _is_late(history: History, state: State) -> bool:
    """Whether a fit that is not known to be at the floor has had its chance to get there."""
    size, left = (
        history.space.dimension + 1,
        np.inf if history.remaining is None else history.remaining,
    )
    if history.noisy and history.spent >= 20 * size and _has_had_rounds(history, state):
        return True
    return (
        left <= min(_LATE * (history.spent + left), np.inf if history.noisy else 10 * size) < np.inf
    )
