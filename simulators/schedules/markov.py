"""Chains of activities that know the day of the week and the state, but not the person."""

import numpy as np
import pandas as pd

from .._checks import check_choice, whole_number
from .diaries import Diaries
from .episode_forests import TREES, DurationForest, EpisodeCoding
from .levels import levels_in, on_weekend, read_levels
from .stepwise import MEMORY, Progress, Stepwise
from .urns import Conditional

PRIOR = 30  # a group's own transitions count for half once it has this many from a context


class RandomActivities(Stepwise):
    """Liu's first baseline: every activity is as likely as any other, and lasts its mean time."""

    def _fit(self, diaries: Diaries, rng: np.random.Generator) -> None:
        super()._fit(diaries, rng)
        days, weights = diaries.days, diaries.episode_weights
        mass = np.bincount(days.activity, weights)
        self._seen = np.flatnonzero(mass)
        self._means = np.bincount(days.activity, weights * days.durations) / np.where(mass, mass, 1)
        self._durations = self._mean_duration

    def _next(self, progress: Progress, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(self._seen, len(progress.who))

    def _mean_duration(
        self, progress: Progress, activity: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return self._means[activity]


class BackOff:
    """Conditional distributions from the most specific context to the most general.

    A context with n observations answers with probability n / (n + prior), and otherwise the
    next one is asked. That is a draw from the posterior mean under a Dirichlet prior centred on
    the more general distribution. The last context must always have observations.
    """

    def __init__(
        self,
        contexts: list[np.ndarray],
        priors: list[int],
        outcome: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        self.tables = [Conditional(context, outcome, weights) for context in contexts]
        self.priors = priors

    def draw(self, contexts: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
        drawn = np.empty(len(contexts[0]), np.int64)
        waiting = np.arange(len(drawn))
        for table, prior, context in zip(self.tables, self.priors, contexts, strict=True):
            support = table.support(context[waiting])
            answers = rng.random(len(waiting)) * (support + prior) < support
            drawn[waiting[answers]] = table.draw(context[waiting[answers]], rng)
            waiting = waiting[~answers]
        return drawn


class Markov(Stepwise):
    """The next activity depends on the last `order`, and on whether it is the weekend.

    `durations` is "histogram" (the activity's own, to the minute), "forest" (Liu's regression on
    the person and their day so far), or None for chains without times that stop by themselves.
    `by_state` leans on each state's own transitions as far as it has diaries to support them.
    """

    def __init__(
        self,
        order: int = 1,
        *,
        durations: str | None = "histogram",
        by_state: bool = False,
        trees: int = TREES,
    ) -> None:
        self.order = whole_number("order", order, 1, MEMORY)
        check_choice("durations", durations, ("histogram", "forest", None))
        self.durations, self.by_state = durations, by_state
        self.trees = whole_number("trees", trees)

    def _fit(self, diaries: Diaries, rng: np.random.Generator) -> None:
        super()._fit(diaries, rng)
        days, self._kinds = diaries.days, len(diaries.days.activities)
        self._states = levels_in("state", states_of(diaries)) if self.by_state else ()
        groups = {k: v[days.person] for k, v in self._groups(diaries.people, rng).items()}
        self._fit_transitions(diaries, groups)
        self._needs_history = self.durations == "forest"
        if self.durations == "histogram":
            contexts = [days.activity * 2 + groups["weekend"], days.activity]
            self._histograms = BackOff(
                contexts, [PRIOR, 0], days.durations, diaries.episode_weights
            )
            self._durations = self._draw_duration
        elif self.durations == "forest":
            self._coding = EpisodeCoding(diaries, remember_last=False, rng=rng)
            self._durations = DurationForest(self._coding, diaries, self.trees, False, rng)

    def _fit_transitions(self, diaries: Diaries, groups: dict[str, np.ndarray]) -> None:
        days, weights = diaries.days, diaries.episode_weights
        recent = np.column_stack([days.previous(lag + 1) for lag in range(MEMORY)])
        outcome = days.activity
        if self.durations is None:
            last = days.is_last
            closing = np.column_stack([outcome[last], recent[last, :-1]])
            recent, weights = np.vstack([recent, closing]), np.append(weights, weights[last])
            outcome = np.append(outcome, np.full(len(days), self._kinds))
            groups = {name: np.append(values, values[last]) for name, values in groups.items()}
        priors = [PRIOR] * self.by_state + [PRIOR, 0] * (self.order + 1)
        self._transitions = BackOff(self._contexts(recent, groups), priors, outcome, weights)

    def _contexts(self, recent: np.ndarray, groups: dict[str, np.ndarray]) -> list[np.ndarray]:
        """The state first; then, for ever shorter runs of activities, the kind of day and all."""
        run = np.zeros(len(recent), np.int64)
        contexts = [groups["weekend"], run]
        for lag in range(self.order):
            run = run * (self._kinds + 1) + recent[:, lag]
            contexts = [run * 2 + groups["weekend"], run, *contexts]
        if self.by_state:
            contexts.insert(0, contexts[0] * (len(self._states) + 2) + groups["state"])
        return contexts

    def _groups(self, people: pd.DataFrame, rng: np.random.Generator) -> dict[str, np.ndarray]:
        state = np.full(len(people), np.nan)
        if self.by_state and "state" in people:
            state = read_levels("state", self._states, people["state"])
        state = np.nan_to_num(state, nan=len(self._states)).astype(np.int64)
        return {"weekend": on_weekend(people, rng), "state": state}

    def _traits(self, people: pd.DataFrame, rng: np.random.Generator) -> dict[str, np.ndarray]:
        traits = self._groups(people, rng)
        # People of no known state do not belong with the diarists of no known state.
        traits["state"] += traits["state"] == len(self._states)
        return traits | (self._coding.traits(people, rng) if self._needs_history else {})

    def _next(self, progress: Progress, rng: np.random.Generator) -> np.ndarray:
        return self._transitions.draw(self._contexts(progress.recent, progress.traits), rng)

    def _draw_duration(
        self, progress: Progress, activity: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return self._histograms.draw([activity * 2 + progress.traits["weekend"], activity], rng)


def states_of(diaries: Diaries) -> pd.Series:
    if "state" not in diaries.people:
        raise ValueError(
            "The diaries have no 'state'. Put the ATUS-CPS file beside the others, or add the "
            "column with `diaries.join`."
        )
    return diaries.people["state"]
