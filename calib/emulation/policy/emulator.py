"""All that a study that minimises knows of its simulator."""

from typing import Any

import numpy as np
from scipy.special import log_ndtr

from calib.emulation.feasibility import Feasibility
from calib.emulation.policy.limits import INTERVAL, model_of
from calib.emulation.policy.output import OutputModel
from calib.emulation.policy.parts import parts_of
from calib.problem.goals.objective import Objective
from calib.records.history import History
from calib.support.arrays import Array

# A plan is safe where all limits hold with this probability. It is above the nine in ten that are
# aimed at, since a search is drawn to where the model errs in its favour.
CONFIDENCE = 0.975


class PolicyEmulator:
    """A model of each objective and limit, and of where runs fail. `tuning` is for the next one."""

    def __init__(
        self, history: History, focus: Array, tuning: dict[str, Any], confidence: float = CONFIDENCE
    ) -> None:
        goal, self.confidence = history.goal, confidence
        assert isinstance(goal, Objective)
        last, count = tuning.get("outputs") or [{}] * goal.width, len(goal.names)
        self.objectives = [
            OutputModel(history, parts_of(history, at), focus, last[at]) for at in range(count)
        ]
        self.limits = [
            model_of(history, limit, history.outcomes[:, at], focus, last[at])
            for at, (_, limit) in enumerate(goal.limits, count)
        ]
        self.feasibility = Feasibility(history, tuning.get("feasibility", {}))
        tunings = [one.tuning for one in self.objectives] + [one.tuning for one in self.limits]
        self.tuning = {"outputs": tunings, "feasibility": self.feasibility.state}

    def means(self, points: Array) -> Array:
        """(q, k), each in its model's unit."""
        return np.column_stack([model.total(points) for model in self.objectives])

    def margins(self, points: Array) -> tuple[Array, Array]:
        """(q, limits) each: the room under every limit, and the same in standard errors."""
        pairs = np.reshape([limit.margin(points) for limit in self.limits], (-1, 2, len(points)))
        return pairs[:, 0].T, (pairs[:, 0] / pairs[:, 1]).T

    def shortfall(self, points: Array) -> Array:
        """Zero where a point is safe and its runs are usable. It is least at the nearest miss."""
        rooms, scores = self.margins(points)
        doubt = self.confidence - np.exp(log_ndtr(scores).sum(axis=1))
        return self.feasibility.shortfall(points) + doubt.clip(0) - rooms.clip(max=0).sum(axis=1)

    def predict(self, point: Array) -> Array:
        """For the first objective and each limit: an estimate, and the ends of its interval."""
        limits = (limit.estimate(point) for limit in self.limits)
        return np.array([self.objectives[0].estimate(point, INTERVAL), *limits])
