"""The one model of where runs fail or miss the condition, learned apart from the outputs."""

from typing import Any

import numpy as np

from calib.emulation.emulator import Emulator
from calib.emulation.frame import Frame
from calib.emulation.regression import Regression
from calib.records.history import History
from calib.support.arrays import Array

_MOST_RUNS = 120
_NUGGET = -3.0, 2.0
_LEAST_CHANCE = 1e-4
_EDGE = 0.01  # of chance; a regression blurs the edge of a failing region, which is sharp
# The share of the best chance that a search asks for. Missing a condition, as an outbreak that
# dies out does, is normal even at the best point.
_ACCEPTABLE = {"failed": 0.85, "missed": 0.15}


class Feasibility:
    """Regressions of "the run was usable" on the point, one for each way of being unusable.

    Each constrains a search only if leave-one-out shows that it predicts, so losses at random, such
    as a node that goes down, constrain nothing. `state` spares the next one its tuning.
    """

    def __init__(self, history: History, state: dict[str, Any]) -> None:
        self._frame = Frame.from_middle(history.space)
        # By way of being unusable: an emulator, and the least chance to accept of it.
        self._constraints: dict[str, tuple[Emulator, float]] = {}
        self._emulators: list[Emulator] = []
        self.state: dict[str, Any] = {}
        for name, lost in (("failed", history.failed), ("missed", history.missed)):
            if len(lost) and len(history):
                self._learn(name, history.points, lost, state.get(name))

    @property
    def active(self) -> bool:
        return bool(self._constraints)

    def lift(self) -> None:
        """Ignore the constraints, to probe them."""
        self._constraints = {}

    def log_chance(self, points: Array) -> Array:
        """Of a usable run at each row, up to a constant."""
        logs = (np.log(one.mean(points)[:, 0].clip(_LEAST_CHANCE, 1)) for one in self._emulators)
        return sum(logs, -((self.shortfall(points, "failed") / _EDGE) ** 2))

    def shortfall(self, points: Array, only: str | None = None) -> Array:
        """For each row, how much less likely a usable run is than is acceptable; 0 where it is."""
        chosen = [pair for name, pair in self._constraints.items() if only in (None, name)]
        gaps = ((least - one.mean(points)[:, 0]).clip(0) for one, least in chosen)
        return sum(gaps, np.zeros(len(points)))

    def shortfall_gradient(self, point: Array) -> Array:
        total = np.zeros(len(point))
        for emulator, least in self._constraints.values():
            chance, jacobian = emulator.linearise(point)
            total -= (chance[0] < least) * jacobian[0]
        return total

    def _learn(self, name: str, usable: Array, lost: Array, known: Any) -> None:
        total, stood = len(usable) + len(lost), known is not None and known["stands"]
        share = min(_MOST_RUNS / total, 1.0)  # thin both classes alike, to keep their rates
        good, bad = (part[-max(int(share * len(part)), 1) :] for part in (usable, lost))
        regression = Regression.with_even_noise(self._frame.inputs(np.vstack([good, bad])), _NUGGET)
        labels = np.repeat([1.0, 0.0], [len(good), len(bad)])[:, None]
        fresh = known is None or total >= min(1.1 * known["runs"], known["runs"] + 20)
        logs = regression.tune(labels) if fresh else known["logs"]
        emulator = Emulator(self._frame, regression.condition(labels, logs))
        self._emulators.append(emulator)
        unexplained = (emulator.process.held_out_errors() ** 2).mean() / labels.var(ddof=1)
        stands = bool(unexplained < (1.0 if stood else 0.9))
        self.state[name] = {"runs": total if fresh else known["runs"], "logs": logs}
        self.state[name]["stands"] = stands
        if stands:
            # Where even the usable runs had a low chance, ask for no more than a part of theirs.
            typical = float(np.quantile(emulator.mean(good), 0.9))
            typical = np.clip(typical, len(usable) / total / 2, 1)
            self._constraints[name] = emulator, _ACCEPTABLE[name] * typical
