"""A normal prior that is held within bounds, as PEST++ takes one from a parameter's range."""

import math
from typing import Any

import numpy as np

from calib.problem.space.parameter import NORMAL_SPREAD, Parameter
from calib.problem.space.ranges import Real
from calib.support.arrays import Array

_SDS_IN_RANGE = 4  # PEST++'s default for par_sigma_range
# Clipping would give many scores one value, so the last stretch before a bound, in sds, is bent
# onto it instead. It stops short of the start, unless that is almost on the bound.
_WIDEST_BEND, _NARROWEST_BEND = 0.5, 0.1
_ROUNDING = 1e-3  # in sds: how far past a bound a narrow template field may push a value


class BoundedNormal(Parameter, kind="bounded normal"):
    """Normal about `start`, with what would fall past `low` or `high` gathered just inside them.

    With `log` it is normal in the logarithm to base ten, and `sd` is in those units. By default
    `sd` is a quarter of the range.
    """

    normal, flat = True, False

    def __init__(
        self,
        low: float,
        high: float,
        *,
        start: float | None = None,
        sd: float | None = None,
        log: bool = False,
    ) -> None:
        limits = Real(low, high, log=log, start=start)
        if limits.size:
            raise ValueError("A bounded normal is one number. Give each entry its own name.")
        self.low, self.high, self.log = float(low), float(high), limits.log
        self.start = limits.decode(limits.origin())
        self._mean, span = self._forward(self.start), self._forward(high) - self._forward(low)
        if sd is not None and not (isinstance(sd, int | float) and 0 < sd < math.inf):
            raise ValueError(f"sd is {sd!r}, but must be a positive number.")
        self.sd = span / _SDS_IN_RANGE if sd is None else float(sd)
        rooms = [abs(self._forward(end) - self._mean) / self.sd for end in (low, high)]
        widest = min(_WIDEST_BEND, sum(rooms) / 2)
        widths = [min(max(room, _NARROWEST_BEND), widest) for room in rooms]
        # For each side its sign, and how far out from the mean its bend begins and how wide it is.
        self._bends = [(s, r - w, w) for s, r, w in zip((-1, 1), rooms, widths, strict=True)]

    def decode(self, coordinates: Array) -> float:
        score = (float(coordinates[0]) - 0.5) / NORMAL_SPREAD
        for sign, begin, width in self._bends:
            if sign * score > begin:
                score = sign * (begin + width * math.tanh((sign * score - begin) / width))
        value = self._mean + self.sd * score
        value = self.start if score == 0 else 10**value if self.log else value
        return min(max(value, self.low), self.high)

    def encode(self, value: Any) -> Array:
        if self.log and not value > 0:
            return np.array([np.nan])
        score = (self._forward(value) - self._mean) / self.sd
        for sign, begin, width in self._bends:
            if sign * score > begin + width + _ROUNDING:
                return np.array([np.nan])
            if sign * score > begin:
                bent = min((sign * score - begin) / width, 1 - 1e-15)
                score = sign * (begin + width * math.atanh(bent))
                return np.array([min(max(0.5 + NORMAL_SPREAD * score, 0.0), 1.0)])
        return np.array([0.5 + NORMAL_SPREAD * score])

    def ends(self) -> list[float]:
        """The coordinates at which the normal, if it were not bent, would cross each bound."""
        scores = [sign * (begin + width) for sign, begin, width in self._bends]
        return np.clip(0.5 + NORMAL_SPREAD * np.array(scores), 0, 1).tolist()

    def describe(self) -> dict[str, Any]:
        settings = ("low", "high", "start", "sd", "log")
        return {"type": self.kind, **{name: getattr(self, name) for name in settings}}

    def _forward(self, value: float) -> float:
        return math.log10(value) if self.log else float(value)
