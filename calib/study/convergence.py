"""Whether more runs of the search still help. docs/stopping.md gives the rules.

It rests on the method's recommendations, and on single runs only where those have no noise.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from calib.inference.target import Target, negligible_gain
from calib.methods.base import Recommendation
from calib.problem.goals.objective import Objective
from calib.records.history import History
from calib.support.arrays import Array

Advise = Callable[[], Recommendation]

_SHARE = 0.02  # of an exact fit's target, so 1% of its loss: a greater gain is never negligible
_NOTHING_LEFT = 0.01, 1e-8  # of the target: absolute, and beside the first runs' highest
_SHARE_OF_NOISE = 0.1  # of a good single run's squared loss, by which a noisy fit's may move
_SHARE_OF_SPREAD = 0.01  # of the objective, from its best to where nine runs in ten are lower
_SHARE_NEAR_ZERO = 1e-3  # likewise, for an exact objective, whose own size is otherwise the measure
_SHARE_OF_FRONT = 0.03  # likewise, for a front, whose search is itself no finer
_PREDICTED_RUNS = 30  # which show that spread


@dataclass
class Convergence:
    """Attributes:
    since: Rows of the history before this were run for another set-up, or elsewhere.
    settled: None while it is too soon to say.
    restarted: A deterministic fit has stood for half the runs, long enough to search elsewhere.
    promise: The gain in its target that the emulator last expected.
    reviews: The latest recommendations for a noisy fit or an objective, each with its `runs`.
    """

    since: int = 0
    settled: bool | None = None
    restarted: bool = False
    promise: float = np.inf
    reviews: list[dict[str, Any]] = field(default_factory=list)

    def review(self, history: History, advise: Advise) -> None:
        if not history.inside.any():
            return
        if isinstance(history.goal, Objective):
            self.settled = self._of_objective(history, advise)
        elif history.cheap and (advice := advise()).level is not None:
            self.settled = bool(advice.tests)  # real runs turn to testing once none can do better
        elif history.noisy:
            self.settled = self._of_noisy_fit(history, advise)
        else:
            self.settled = self._of_exact_fit(history, advise)

    def leader(self, history: History) -> tuple[Array, float] | None:
        """The point and the loss to show as the best so far. It never breaks a limit."""
        rows, latest = np.flatnonzero(history.within_limits), [{}, *self.reviews][-1]
        # A single noisy run may be the lowest, or keep to a limit, by luck.
        if history.deterministic is False and (history.goal.limits or "point" in latest):
            feasible = latest.get("feasible", not history.goal.limits)
            return (latest["point"], latest["loss"]) if feasible else None
        if not history.goal.limits and len(history):
            rows = np.array([history.best_row()])
        if not len(rows):
            return None
        row = rows[history.losses[rows].argmin()]
        return history.points[row], float(history.losses[row])

    def _of_exact_fit(self, history: History, advise: Advise) -> bool | None:
        """Recent runs gained nothing, and the emulator expects no gain or has long been wrong."""
        size, runs = history.space.dimension + 1, len(history) - self.since
        window = max(size // 2 + 4, runs // 5)
        if runs <= window or len(history) <= size:
            return None
        target = Target.of(history).sized_to(history.outcomes)
        values = target.values(history.points, history.outcomes)
        least = min(_NOTHING_LEFT[0], _NOTHING_LEFT[1] * values[:size].max())
        lowest = np.minimum.accumulate(np.where(history.inside, values, np.inf))
        best = lowest[-1]
        if best <= least:
            return True
        negligible = max(min(_SHARE * best, negligible_gain(history, best)), least)
        self.restarted = bool(runs >= 16 * size and lowest[-runs // 2] - best <= negligible)
        if lowest[-window - 1] - best > negligible:
            return False
        advice = advise()
        # A method that has given up a descent, or has no emulator, only quotes a run.
        if advice.outcome is not None and advice.loss != history.losses[advice.fallback]:
            self.promise = float(best - target.values(advice.point[None], advice.outcome[None])[0])
        return bool(self.restarted or (runs >= 2 * size and self.promise <= negligible))

    def _of_noisy_fit(self, history: History, advise: Advise) -> bool | None:
        """The expected loss at the recommended point has stood still, beside the noise."""
        size, runs = history.space.dimension + 1, len(history) - self.since
        if len(history) < 2 * size:
            return None
        review = {"runs": runs, "loss": advise().loss, "point": advise().point}
        reviews = self._window(review, max(runs // 4, 5))
        if not reviews or len(history) < 4 * size:
            return None
        movement = np.ptp(np.square([one["loss"] for one in reviews]))
        return bool(movement <= _SHARE_OF_NOISE * np.quantile(history.losses, 0.1) ** 2)

    def _of_objective(self, history: History, advise: Advise) -> bool | None:
        """The plans recommended of late are as good as today's, by today's emulator."""
        size, runs = history.space.dimension + 1, len(history) - self.since
        if len(history) < 2 * size:
            return None
        advice = advise()
        review = {"runs": runs, "loss": advice.loss, "point": advice.point}
        review |= {"feasible": is_feasible(history, advice)}
        review |= {"front": np.array([means for _, means in advice.front])}
        reviews = self._window(review, max(runs // 3, 2 * size + 4))
        if not reviews or len(history) < 6 * size:
            return None
        if not all(one["feasible"] for one in reviews):
            return False
        if advice.front:
            return _front_stands(history, [one["front"] for one in reviews])
        losses, then = history.losses, np.array([one["loss"] for one in reviews])
        if history.deterministic is False and (predict := advice.predict) is not None:
            some = history.points[:: 1 + len(history) // _PREDICTED_RUNS]
            losses = np.array([predict(point)[0, 0] for point in some])
            then = np.array([predict(one["point"])[0, 0] for one in reviews])
        spread = max(np.quantile(losses, 0.9) - advice.loss, 0)
        negligible = _SHARE_OF_SPREAD * spread
        if history.deterministic:
            negligible = min(negligible, _SHARE_OF_SPREAD * abs(advice.loss))
            negligible = max(negligible, _SHARE_NEAR_ZERO * spread)
            then = np.append(then, history.losses[advice.fallback])
        return bool(np.ptp(then) <= negligible)

    def _window(self, review: dict[str, Any], runs: int) -> list[dict[str, Any]]:
        """With this one, the reviews that span so many runs; none if they do not yet."""
        self.reviews.append(review)
        old = [at for at, one in enumerate(self.reviews) if one["runs"] <= review["runs"] - runs]
        del self.reviews[: max(old, default=0)]
        return self.reviews if old else []


def is_feasible(history: History, advice: Recommendation) -> bool:
    """Whether the recommended plan keeps to the limits, by the emulator if there is noise."""
    limits = history.goal.limits
    if not limits:
        return True
    if advice.predict is None or history.deterministic:
        return bool(history.within_limits[advice.fallback])
    estimates = advice.predict(advice.point)[1:, 0]
    return all(limit.allows(one) for (_, limit), one in zip(limits, estimates, strict=True))


def _front_stands(history: History, fronts: list[Array]) -> bool:
    """By the additive epsilon indicator of each earlier front against the latest."""
    now = fronts[-1]
    spread = np.quantile(history.outcomes[:, : now.shape[1]], 0.9, axis=0) - now.min(axis=0)
    slack = _SHARE_OF_FRONT * np.maximum(spread, np.ptp(now, axis=0))
    return all(
        len(then) and (then[:, None] <= now + slack).all(axis=2).any(axis=0).all()
        for then in fronts
    )
