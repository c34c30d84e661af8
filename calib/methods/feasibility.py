"""Where runs fail or miss the condition, learned apart from the outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from calib.records.history import History
from calib.support.arrays import Array
from surrogates.gaussian_process.likelihood import Hyperprior, fit_hyperparameters
from surrogates.gaussian_process.posterior import Posterior

_MOST_RUNS = 60  # of each of the two classes


@dataclass(frozen=True)
class _Wall:
    """A regression of "the run was usable" on the point, and the least chance to accept."""

    posterior: Posterior
    least: float


class Feasibility:
    """How far a point lies inside a region that gives no usable runs.

    Losses at random, such as a node that goes down, wall nothing off.
    """

    def __init__(self, history: History, state: dict[str, Any]) -> None:
        self._spread = history.space.spread
        self._walls: list[_Wall] = []
        self.state: dict[str, Any] = {}
        # Missing a condition, as an outbreak that dies out does, is normal even at the best point.
        for name, lost, least in (
            ("failed", history.failed, 0.85),
            ("missed", history.missed, 0.15),
        ):
            if len(lost) and len(history):
                self._learn(name, history, lost, least, state.get(name))

    @property
    def active(self) -> bool:
        return bool(self._walls)

    def lift(self) -> None:
        """Ignore the walls, to test them."""
        self._walls = []

    def shortfall(self, points: Array) -> Array:
        """For each row, how much less likely a usable run is than is acceptable; 0 where it is."""
        total = np.zeros(len(points))
        for wall in self._walls:
            chance = wall.posterior.mean((points - 0.5) / self._spread)[:, 0]
            total += np.maximum(wall.least - chance, 0)
        return total

    def shortfall_gradient(self, point: Array) -> Array:
        total, scaled = np.zeros(len(point)), (point - 0.5) / self._spread
        for wall in self._walls:
            fit = wall.posterior
            values, gradients = fit.kernel.with_gradient(scaled, fit.inputs)
            if fit.level[0] + values @ fit.weights[:, 0] < wall.least:
                total -= fit.weights[:, 0] @ gradients / self._spread
        return total

    def _learn(self, name: str, history: History, lost: Array, least: float, known: Any) -> None:
        rate = len(history) / (len(history) + len(lost))
        total, stood = len(history) + len(lost), known is not None and known["stands"]
        share = min(2 * _MOST_RUNS / total, 1.0)  # thin both classes alike, to keep their rates
        good, bad = (part[-max(int(share * len(part)), 1) :] for part in (history.points, lost))
        inputs = (np.vstack([good, bad]) - 0.5) / self._spread
        usable = np.repeat([1.0, 0.0], [len(good), len(bad)])[:, None]
        prior, pattern = Hyperprior.of(inputs.shape[1], [(-3.0, 2.0)]), np.ones((1, len(inputs)))
        if known is None or total >= min(1.1 * known["runs"], known["runs"] + 20):
            start = None if known is None else known["logs"]
            logs = fit_hyperparameters(
                prior, inputs, usable - usable.mean(), pattern, 1.0, start, 20
            )
            known = {"runs": total, "logs": logs}
        self.state[name] = known | {"stands": False}
        kernel, mixture = prior.unpack(known["logs"])
        posterior = Posterior(kernel, inputs, usable, mixture @ pattern)
        # Leave each run out in turn: unless the others then say more than the overall rate does,
        # the losses are taken for chance.
        surprises = posterior.surprises(posterior.centred)
        if (surprises**2).mean() >= (1.0 if stood else 0.9) * usable.var(ddof=1):
            return
        self.state[name]["stands"] = True
        # Where even the usable runs had a low chance, ask for no more than a part of theirs.
        typical = max(float(np.quantile(posterior.mean(inputs[: len(good)]), 0.9)), rate / 2)
        self._walls.append(_Wall(posterior, least * min(typical, 1.0)))
