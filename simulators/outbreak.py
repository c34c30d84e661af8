"""Influenza in an English boarding school in 1978, as a stochastic SIR model."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ._checks import whole_number
from ._parameters import resolve

# Boys in bed on each day from 22 January, out of 763 (Anonymous 1978, British Medical Journal
# 1:578, as read from its figure by De Vries et al. 2006).
_IN_BED = (3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4)
_DATES = pd.date_range("1978-01-22", periods=len(_IN_BED), name="date")
_STEPS_A_DAY = 10


class Outbreak:
    """Each ill boy infects others at the rate `beta` S / N a day and recovers at the rate `gamma`.

    `first` boys are ill on the day before the record starts. The output `in_bed` is the number ill
    on each day, and `observed` holds the real counts.
    """

    parameters: ClassVar[dict[str, Any]] = {
        "beta": (0.5, 5.0),
        "gamma": {"low": 0.1, "high": 1.5, "log": True},
        "first": {"type": "integer", "low": 1, "high": 20, "log": True},
    }
    defaults: ClassVar[dict[str, Any]] = {"beta": 1.7, "gamma": 0.45, "first": 2}

    def __init__(self, people: int = 763) -> None:
        self.people = whole_number("people", people)
        self.observed = {"in_bed": pd.Series(_IN_BED, _DATES)}

    def __call__(self, params: Mapping[str, Any], seed: int = 0) -> dict[str, pd.Series]:
        return {"in_bed": pd.Series(self.replicates(params, seed, 1)[0], _DATES)}

    def replicates(self, params: Mapping[str, Any], seed: int, count: int) -> np.ndarray:
        """The number in bed in `count` independent outbreaks, a row each."""
        values = resolve(params, self.defaults)
        beta, gamma, first = values["beta"], values["gamma"], values["first"]
        if not (beta >= 0 and gamma >= 0 and first in range(self.people + 1)):
            raise ValueError(
                f"The rates must be at least zero and first a whole number up to {self.people}, "
                f"but the parameters are {values}."
            )
        rng = np.random.default_rng(seed)
        ill = np.full(count, int(first))
        susceptible = self.people - ill
        recovery = -np.expm1(-gamma / _STEPS_A_DAY)
        in_bed = np.empty((count, len(_DATES)), int)
        for day in range(len(_DATES)):
            for _ in range(_STEPS_A_DAY):
                risk = -np.expm1(-beta * ill / self.people / _STEPS_A_DAY)
                infected = rng.binomial(susceptible, risk)
                susceptible -= infected
                ill += infected - rng.binomial(ill, recovery)
            in_bed[:, day] = ill
        return in_bed

    def fingerprint(self) -> dict[str, Any]:
        return {"people": self.people}
