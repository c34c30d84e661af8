"""Shift a pool of days towards another population's time use, keeping each day in one piece."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from .._checks import finite_number, unknown
from .days import DAY, Days

LEAST_LOG_WEIGHT = -600  # so that no weight underflows to zero


@dataclass(frozen=True)
class Shifts:
    """Factors by activity on how often it is done and on how long it lasts."""

    frequency: Mapping[str, float] = field(default_factory=dict)
    duration: Mapping[str, float] = field(default_factory=dict)

    def tilt(self, days: Days) -> np.ndarray:
        """A factor on each day's weight: the product over activities of `f ** (2n / (n + m))`.

        The day has n episodes of the activity, and days with any have m on average. So a usual
        day with the activity gains `f` in odds on one without, and no day more than `f ** 2`.
        """
        counts = days.counts()
        usual = counts.sum(axis=0).clip(1) / (counts > 0).sum(axis=0).clip(1)
        logs = np.log(factors("frequency", self.frequency, days.activities))
        tilt = (2 * counts / (counts + usual)) @ logs
        return np.exp((tilt - tilt.max()).clip(LEAST_LOG_WEIGHT))

    def stretch(self, days: Days) -> Days:
        """Each episode times its factor, then the whole day scaled back to 24 hours."""
        factor = factors("duration", self.duration, days.activities)
        if (factor == 1).all():
            return days
        person, first = days.person, days.offsets[:-1]

        def scaled(lengths: np.ndarray, total: np.ndarray | int) -> np.ndarray:
            return lengths * (total / np.add.reduceat(lengths, first).clip(1e-12))[person]

        # Every episode keeps one minute. Rounding the running total keeps the days whole.
        wanted = scaled(days.durations * factor[days.activity], DAY)
        spare = scaled((wanted - 1).clip(0), DAY - days.lengths)
        minutes = 1 + np.diff(np.rint(np.cumsum(spare)), prepend=0)
        return replace(days, minutes=minutes.astype(np.int16))


def factors(kind: str, given: Mapping[str, float], names: tuple[str, ...]) -> np.ndarray:
    for name, value in given.items():
        if name not in names:
            raise ValueError(unknown("activity", name, names, listed=20))
        if not 1e-6 <= finite_number(f"{name}_{kind}", value) <= 1e6:
            raise ValueError(
                f"{name}_{kind} is {value!r}; expected a factor from 1e-6 to 1e6, where 1 changes "
                "nothing."
            )
    return np.array([given.get(name, 1.0) for name in names], dtype=float)
