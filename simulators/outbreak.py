"""Influenza in an English boarding school in 1978, as a stochastic SIR model."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ._checks import whole_number
from ._parameters import split_policy

# Boys in bed on each day from 22 January, out of 763 (Anonymous 1978, British Medical Journal
# 1:578, as read from its figure by De Vries et al. 2006).
_IN_BED = (3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4)
_DATES = pd.date_range("1978-01-22", periods=len(_IN_BED), name="date")
_STEPS_A_DAY = 10

# The policy question. Its prices are invented.
_TERM = 60  # days: long enough to see the wave that follows distancing
_LEVERS = {"distancing": 1.0, "distancing_start": _TERM, "distancing_days": _TERM}
_BEDS = 0.1  # in the sick bay, for each boy
_DISRUPTION = 0.1  # of a boy's day with no contacts, in days of illness with no bed


class Outbreak:
    """Each ill boy infects others at the rate `beta` S / N a day and recovers at the rate `gamma`.

    `first` boys are ill on the day before the record starts. The output `in_bed` is the number ill
    on each day, and `observed` holds the real counts.

    `policies` cut contacts by the share `distancing`, for `distancing_days` from the day
    `distancing_start`. A call that sets any of them runs for a term, and also returns its `peak`,
    the `overflow` of the sick bay in bed-days, and the `cost` of that and of the disruption.
    """

    parameters: ClassVar[dict[str, Any]] = {
        "beta": (0.5, 5.0),
        "gamma": {"low": 0.1, "high": 1.5, "log": True},
        "first": {"type": "integer", "low": 1, "high": 20, "log": True},
    }
    defaults: ClassVar[dict[str, Any]] = {"beta": 1.7, "gamma": 0.45, "first": 2}
    policies: ClassVar[dict[str, Any]] = {
        "distancing": (0.0, 0.9),
        "distancing_start": (0.0, 10.0),
        "distancing_days": (0.0, 21.0),
    }

    def __init__(self, people: int = 763) -> None:
        self.people = whole_number("people", people)
        self.observed = {"in_bed": pd.Series(_IN_BED, _DATES)}

    def __call__(self, params: Mapping[str, Any], seed: int = 0) -> dict[str, Any]:
        values, levers = split_policy(params, self.defaults, _LEVERS)
        (ill,) = self._simulate(values, levers, seed, 1, len(_DATES) if levers is None else _TERM)
        outputs: dict[str, Any] = {"in_bed": pd.Series(ill[: len(_DATES)], _DATES)}
        if levers is None:
            return outputs
        overflow = float((ill - _BEDS * self.people).clip(min=0).sum())
        lost = self.people * levers["distancing"] * levers["distancing_days"]
        cost = overflow + _DISRUPTION * lost
        return outputs | {"peak": int(ill.max()), "overflow": overflow, "cost": cost}

    def replicates(self, params: Mapping[str, Any], seed: int, count: int) -> np.ndarray:
        """The number in bed in `count` independent outbreaks, a row each."""
        values, levers = split_policy(params, self.defaults, _LEVERS)
        return self._simulate(values, levers, seed, count, len(_DATES))

    def fingerprint(self) -> dict[str, Any]:
        return {"people": self.people}

    def _simulate(
        self,
        values: dict[str, Any],
        levers: dict[str, float] | None,
        seed: int,
        count: int,
        days: int,
    ) -> np.ndarray:
        beta, gamma, first = values["beta"], values["gamma"], values["first"]
        if not (beta >= 0 and gamma >= 0 and first in range(self.people + 1)):
            raise ValueError(
                f"The rates must be at least zero and first a whole number up to {self.people}, "
                f"but the parameters are {values}."
            )
        rng = np.random.default_rng(seed)
        # NumPy draws the same numbers for a scalar as for an array of one, ten times as fast.
        ill: Any = int(first) if count == 1 else np.full(count, int(first))
        susceptible = self.people - ill
        recovery = -np.expm1(-gamma / _STEPS_A_DAY)
        in_bed = np.zeros((count, days), int)
        for day, rates in enumerate(beta * _contacts(levers, days)):
            for rate in rates:
                risk = -np.expm1(-rate * ill / self.people / _STEPS_A_DAY)
                infected = rng.binomial(susceptible, risk)
                susceptible -= infected
                ill += infected - rng.binomial(ill, recovery)
            in_bed[:, day] = ill
            if not np.any(ill):
                break
        return in_bed


def _contacts(levers: dict[str, float] | None, days: int) -> np.ndarray:
    """By day and step, the share of the usual contacts. Distancing may cover part of a step."""
    if levers is None:
        return np.ones((days, _STEPS_A_DAY))
    since = np.arange(days * _STEPS_A_DAY + 1) / _STEPS_A_DAY - levers["distancing_start"]
    covered = _STEPS_A_DAY * np.diff(since.clip(0, levers["distancing_days"]))
    return (1 - levers["distancing"] * covered.clip(max=1)).reshape(days, _STEPS_A_DAY)
