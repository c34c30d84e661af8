"""When a study ends before its budget does, and why.

It ends by telling the method that few runs remain. So the posterior gets its runs, in stretches
until real runs have borne it out, and then the best point is confirmed.
"""

import time
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from calib.methods.base import Method, Recommendation
from calib.problem.goals.observations import Observations
from calib.records.history import History
from calib.records.runs import Run
from calib.records.verdict import Verdict
from calib.study.confirmation import runs_to_confirm
from calib.study.convergence import Advise, Convergence, is_feasible
from calib.study.pace import Pace
from calib.study.until import Until

if TYPE_CHECKING:
    from calib.inference.validation import Reliability

_EXACT = 1e-9  # a loss that is rounding, beside the data and beside the first runs' highest
# The growth in runs between reviews, and the fewest: if one may stop the study, and if it is only
# for show. Each costs about as much as two proposals.
_DECIDING, _INFORMING = (0.1, 2), (0.3, 5)
_STRETCH = 7, 16  # the fewest runs in which a posterior can be tested: deterministic, and noisy
_STRETCH_OF_LEVELS = 3  # where cheap runs teach the emulator, and real ones are dear
_PATIENCE = 3  # times the runs that the fit took, after which the posterior gets no more
_FAR = 3  # times the runs that this leaves: a need that is not worth pursuing
_GROWTH = 0.25  # a later stretch's share of the runs, as is the wait after a false alarm


@dataclass
class _Course:
    """Attributes:
    due: The usable runs at which the next review is.
    quiet: Those before which nothing stops the search, after a false alarm.
    met: What the fit has met, while the posterior has its turn or the point is confirmed.
    end: Where that turn's present stretch ends, in runs spent. The last may end at `latest`.
    doubted: The posterior last seemed to need far more runs than that leaves.
    timely: The runs spent at which the search must end to be confirmed in time.
    stopped: Why the study has ended, once it has.
    """

    due: int = 0
    quiet: int = 0
    met: str | None = None
    end: int | None = None
    latest: int = 0
    doubted: bool = False
    timely: int | None = None
    stopped: str | None = None


class Stopping:
    """Follows a study's progress. All that it remembers is in `describe`."""

    def __init__(self, until: Until, budget: int | None, method: Method, baselines: int) -> None:
        self.until, self._budget, self._baselines = until, budget, baselines
        self._tests_posterior = method.describe() == "Auto()"  # with `Levels` too
        self._ends_if_exact = self._tests_posterior and budget is not None and not until.budget
        self._now = time.time()
        self._course, self._pace = _Course(), Pace(self._now)
        self.convergence = Convergence()

    def describe(self) -> dict[str, Any]:
        pace = {"pace": asdict(self._pace)} if self.until.is_timed else {}
        parts = {"course": asdict(self._course), "convergence": asdict(self.convergence)}
        return {"until": self.until.describe(), **parts, **pace}

    def is_as_in(self, facts: dict[str, Any]) -> bool:
        stated = facts.get("stopping", {}).get("until", {}), facts.get("budget")
        return stated == (self.until.describe(), self._budget)

    def take_up(self, facts: dict[str, Any], real: list[Run], attended: bool) -> bool:
        """Whether the stored end of the search still holds.

        A call that is `attended`, since it waits for its runs, has the time limit to itself.
        The `real` model's stored runs then set the pace at first.
        """
        stored, same = facts.get("stopping", {}), self.is_as_in(facts)
        if not facts and self._now >= self.until.ends_at(self._now):
            raise ValueError(f"until is {time.ctime(self.until.deadline)}, which is past.")
        self.convergence = Convergence(**stored.get("convergence", {}))
        course = _Course(**stored.get("course", {}))
        if same and "pace" in stored and not attended:
            self._pace = Pace(**stored["pace"])
        else:
            self._pace.durations = [run.seconds for run in real if run.seconds is not None]
            course.timely = None
            same &= "time" not in (course.met, course.stopped) or self.until.seconds is None
        self._course = course if same else _Course(due=course.due)
        return same

    def start_over(self, history: History) -> None:
        """The runs so far were made for another set-up, so they do not show that it has settled."""
        self._course, self.convergence = _Course(), Convergence(since=len(history))

    def shortened(self, history: History) -> History:
        """With no more runs remaining than the study means to make."""
        ends = [end for end in (self._course.end, self._course.timely) if end is not None]
        left = [max(end - history.spent, 0) for end in ends]
        left += [] if history.remaining is None else [history.remaining]
        return replace(history, remaining=min(left, default=None))

    def is_overdue(self, pending: Collection[int]) -> bool:
        """Reads the clock, once for each `ask`."""
        self._now = time.time()
        self._pace.collect(pending, self._now)
        return self._is_past_limit

    def started(self, number: int, *, timed: bool) -> None:
        self._course.stopped = None
        if timed and self.until.is_timed:
            self._pace.start(number, self._now)

    def look(self, history: History, advise: Advise, seed: int) -> str | None:
        """Why the search is over, if it is. `history.remaining` is by the budget alone."""
        course, advise = self._course, cache(advise)
        if not len(history):
            if self._is_past_limit:  # the one usable run that is owed: no cheap one comes first
                course.timely = history.spent
            return None
        if history.remaining == 0:
            return "budget"
        if self._is_out_of_time(history):
            course.met = "time"
            return course.met
        if course.end is not None and history.spent < course.end:
            return None
        met = self._met(history, advise)
        if met is None or course.met is None:
            course.latest = _PATIENCE * history.spent + _STRETCH[history.noisy]
        course.met, course.end = met, None
        if met is None:
            return None
        stretch = self._stretch(history, advise, seed)
        if stretch is None:
            self._go_on(history)
            return None
        course.end = history.spent + stretch
        return None if stretch else met

    def runs_to_confirm(self, spent: int, deterministic: bool | None) -> int:
        """For a search that is over after so many runs: two rounds at least, if there is noise."""
        size = max(spent, 8, 4 * (1 + self._baselines))
        return runs_to_confirm(min(size, self._budget or size), deterministic, self._baselines)

    def is_borne_out(self, decide: Callable[[], Verdict], history: History) -> bool:
        """Whether the confirmed point has the loss and keeps the limits. If not, it goes on."""
        loss = self.until.loss if self._course.met == "loss" else None
        if loss is None and not history.goal.limits:
            return True
        verdict = decide()
        if all(row["met"] for row in verdict.limits) and (loss is None or verdict.loss <= loss):
            return True
        self._go_on(history)
        return False

    def _go_on(self, history: History) -> None:
        """After a false alarm."""
        self._course = _Course(quiet=len(history) + 2 + int(_GROWTH * len(history)))

    def stop(self, reason: str) -> None:
        self._course.stopped = reason

    def insist(self) -> bool:
        """Whether a study that ended unasked will go on, for a caller who wants another trial."""
        if self._course.stopped != "exact" or self.until.describe():
            return False
        self._ends_if_exact, self._course = False, _Course()
        return True

    @property
    def stopped(self) -> str | None:
        return self._course.stopped

    @property
    def is_testing_posterior(self) -> bool:
        return self._course.end is not None

    @property
    def _is_past_limit(self) -> bool:
        return self._now >= self.until.ends_at(self._pace.began)

    def _is_out_of_time(self, history: History) -> bool:
        if not self.until.is_timed:
            return False
        moments = self._now, self.until.ends_at(self._pace.began)
        if (room := self._pace.room(*moments)) is None:
            return False
        reserved = self.runs_to_confirm(history.spent + room, history.deterministic)
        self._course.timely = history.spent + (self._pace.room(*moments, reserved) or 0)
        return self._course.timely == history.spent

    def _met(self, history: History, advise: Advise) -> str | None:
        course, until = self._course, self.until
        due = len(history) >= course.due or course.met is not None
        if due:
            deciding = until.converged or until.loss is not None
            growth, fewest = _DECIDING if deciding else _INFORMING
            course.due = len(history) + max(int(growth * len(history)), fewest)
            self.convergence.review(history, advise)
        if len(history) < course.quiet:
            return None
        if until.loss is not None and _has_reached(history, until.loss, advise, due):
            return "loss"
        if until.converged and due and self.convergence.settled:
            return "converged"
        return "exact" if self._ends_if_exact and _is_exact(history) else None

    def _stretch(self, history: History, advise: Advise, seed: int) -> int | None:
        """The runs that the posterior gets next, or None if the search should have them."""
        course, goal = self._course, history.goal
        if not isinstance(goal, Observations) or not self._tests_posterior:
            return 0
        if course.met == "loss" and not (history.noisy or goal.noise_given.any()):
            return 0  # the loss is all that was asked about
        reliability = _reliability(history, advise(), seed)
        if reliability.reliable:
            return 0
        if reliability.missed:  # a better basin may lie elsewhere
            searched = course.met == "loss" or self.convergence.restarted or history.noisy
            return 0 if searched else None
        left, tested = course.latest - history.spent, not np.isnan(reliability.error)
        doubted, course.doubted = course.doubted, tested and reliability.more_runs > _FAR * left
        if left <= 0 or (doubted and course.doubted):  # one estimate rests on too few tests
            return 0
        more = int(_GROWTH * history.spent) if tested else 0
        least = _STRETCH[history.noisy] if advise().level is None else _STRETCH_OF_LEVELS
        return max(least, more, len(history.pending) + 1)


def _has_reached(history: History, loss: float, advise: Advise, due: bool) -> bool:
    """Never by a lucky run: with noise it takes the emulator's word, which is then confirmed."""
    if history.noisy:
        if not due or len(history) < 2 * (history.space.dimension + 1):
            return False
        advice = advise()
        # An emulator's optimum is where it errs most in its own favour.
        doubtful = advice.predict(advice.point)[0, 2] if advice.predict else advice.fallback_loss
        return max(advice.loss, doubtful) <= loss and is_feasible(history, advice)
    reached = history.within_limits & (history.losses <= loss)
    return bool(reached.any() and reached[advise().fallback])


def _is_exact(history: History) -> bool:
    """With stated noise, or fewer data than parameters, an exact match leaves much to learn."""
    goal, dimension = history.goal, history.space.dimension
    if not isinstance(goal, Observations) or goal.noise_given.any() or history.noisy:
        return False
    if len(goal.offset) < dimension or len(history) <= dimension or not history.inside.any():
        return False
    unit = min(history.losses[: dimension + 1].max(), 1)
    return bool(unit > 0 and history.losses[history.best_row()] <= _EXACT * unit)


def _reliability(history: History, advice: Recommendation, seed: int) -> "Reliability":
    from calib.emulation.levels.fusion import Fusion
    from calib.inference.inference import Inference
    from calib.inference.validation import untested

    try:
        fusion = None if advice.level is None else Fusion(history, advice.level)
        return Inference(history, seed, advice.tests, fusion=fusion).reliability
    except ValueError:  # too few runs
        return untested(history)
