"""`Tours`, the callable that a study runs."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .._checks import whole_number
from .._parameters import resolve
from .day import Day, simulate_day
from .logit import model_text, specification
from .outputs import Diary, diary, summarise
from .population import residents

_HALF_RANGE = 0.5
_LARGEST_COEFFICIENT = 50.0
_MOST_PEOPLE = 10_000_000


@dataclass(frozen=True)
class Tours:
    """A day of travel in an invented city, from 22 linked logit models with 817 coefficients.

    It stands in for SimMobility's Preday in the study by Kuzmanovski and Hollmen (2021). It has
    Preday's kind of structure and size, but none of its code, coefficients or data. A call returns
    nine Series, such as `tours_by_mode`: counts of tours, stops and trips in three breakdowns.

    Args:
        people: How many live in the city, up to ten million. They are the same in every run.
    """

    people: int = 35_000

    def __post_init__(self) -> None:
        object.__setattr__(self, "people", whole_number("people", self.people, 1, _MOST_PEOPLE))

    @property
    def defaults(self) -> dict[str, float]:
        """The coefficients, named `sub_model.variable.attribute`."""
        return dict(specification()[1])

    @property
    def parameters(self) -> dict[str, tuple[float, float]]:
        """A range for each coefficient: half a unit either side of its default."""
        return {
            name: (round(value - _HALF_RANGE, 6), round(value + _HALF_RANGE, 6))
            for name, value in self.defaults.items()
        }

    def __call__(self, params: Mapping[str, float], seed: int = 0) -> dict[str, pd.Series]:
        """Count tours, stops and trips by person, by purpose and by mode."""
        return summarise(self._day(params, seed), self.people)

    def diary(self, params: Mapping[str, float], seed: int = 0) -> Diary:
        """The people, tours and stops behind the counts of the same call."""
        return diary(self._day(params, seed), residents(self.people))

    def fingerprint(self) -> dict[str, Any]:
        """The settings that change the outputs; a stored study resumes only with the same."""
        return {"people": self.people, "model": hashlib.sha256(model_text().encode()).hexdigest()}

    def _day(self, params: Mapping[str, float], seed: int) -> Day:
        values = resolve(params, specification()[1])
        for name, value in params.items():
            if not isinstance(value, Real) or not abs(value) <= _LARGEST_COEFFICIENT:
                raise ValueError(
                    f"{name} is {value!r}; expected a logit coefficient between "
                    f"-{_LARGEST_COEFFICIENT:g} and {_LARGEST_COEFFICIENT:g}."
                )
        seed = whole_number("seed", seed, 0)
        return simulate_day(residents(self.people), np.fromiter(values.values(), float), seed)
