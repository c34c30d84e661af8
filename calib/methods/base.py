"""What a study asks of a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from calib.problem.goals.goal import Goal
from calib.problem.space.space import Space
from calib.records.history import History
from calib.support.arrays import Array

State = dict[str, Any]


@dataclass(frozen=True)
class Proposal:
    """The next point to run, and the state to pass to the next call."""

    point: Array
    state: State = field(default_factory=dict)
    # Runs with one replicate number share a seed. By default it is the run's id, and it must not
    # be above that, so that later ids are sure to give unused seeds. See also `Draws.spare`.
    replicate: int | None = None
    level: int = -1  # the place among any `Levels`; the last is the real model


@dataclass(frozen=True)
class Recommendation:
    """The point that a method believes best, and the run to fall back on if it disappoints."""

    point: Array
    loss: float  # as the method expects it for the mean outcome
    fallback: int  # a row of the history
    fallback_loss: float
    outcome: Array | None = None  # the mean outcome expected at `point`
    tests: list[int] = field(default_factory=list)  # ids of runs that were made at posterior draws
    # For a point, a row for the first objective and for each limit: an estimate and its interval.
    predict: Callable[[Array], Array] | None = None
    front: list[tuple[Array, Array]] = field(default_factory=list)  # points, and their objectives
    level: int | None = None  # the place of the cheap level whose corrected runs it rests on
    spread: Callable[[Array], float] | None = (
        None  # of the first objective's single runs at a point
    )
    struck: int = 0  # how many seeds met a loss far beyond the spread of the others


class Method(ABC):
    """Proposes points from the runs so far. It holds settings only, and does no I/O.

    Whatever it must remember goes in `state`: plain data (numbers, text, arrays, lists, dicts),
    stored with each trial. It is empty at first and after the study's set-up changes, whatever
    runs exist by then. With randomness from `rng` alone, a resumed study repeats an unbroken one.
    """

    serves_levels: ClassVar[bool] = False
    serves_limits: ClassVar[bool] = False
    serves_several_objectives: ClassVar[bool] = False

    def check(self, space: Space, goal: Goal) -> None:  # noqa: B027
        """Raise `ValueError`, before any run, if the method cannot serve this study."""

    @abstractmethod
    def propose(self, history: History, state: State, rng: np.random.Generator) -> Proposal | None:
        """The next run, even while others are pending, or None if the search is over."""

    def recommend(self, history: History, state: State, rng: np.random.Generator) -> Recommendation:
        """The best point so far, given at least one usable run.

        By default it is the point whose replicates have the best mean outcome.
        """
        sites, groups, counts = np.unique(history.sites, return_inverse=True, return_counts=True)
        means = np.zeros((len(sites), history.outcomes.shape[1]))
        np.add.at(means, groups, history.outcomes / counts[groups, None])
        losses = history.goal.loss(means)
        best = int(np.argmin(np.where(history.eligible[sites], losses, np.inf)))
        row, loss = int(sites[best]), float(losses[best])
        return Recommendation(history.points[row], loss, row, loss, means[best])

    def discrepancies(self, history: History) -> tuple[Array, Array]:
        """Points, and the number by which the method judged the run at each."""
        return history.points, history.losses

    def describe(self) -> str:
        """The method and its settings. A stored state is used only while this stays the same."""
        settings = ", ".join(
            f"{name}={getattr(value, '__qualname__', None) or repr(value)}"
            for name, value in vars(self).items()
            if not name.startswith("_")
        )
        return f"{type(self).__name__}({settings})"
