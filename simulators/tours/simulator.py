"""`Tours`, the callable that a study runs."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from .._checks import whole_number
from .._parameters import split_policy
from . import pricing
from .city import Array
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

    `policies` price travel: a `cordon_charge` in dollars a vehicle to or from the centre, a
    `distance_charge` in dollars a vehicle-km, and a `fare_cut` as a share of transit fares. A call
    that sets any also returns `vehicle_km`, `revenue` and the `cost` to society, for each person.

    Args:
        people: How many live in the city, up to ten million. They are the same in every run.
    """

    people: int = 35_000
    policies: ClassVar[dict[str, Any]] = {
        "cordon_charge": (0.0, 10.0),
        "distance_charge": (0.0, 0.6),
        "fare_cut": (0.0, 1.0),
    }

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

    def __call__(self, params: Mapping[str, float], seed: int = 0) -> dict[str, Any]:
        """Count tours, stops and trips by person, by purpose and by mode."""
        day, charges = self._day(params, seed)
        counts = summarise(day, self.people)
        if charges is None:
            return counts
        unpriced, _ = self._day({k: v for k, v in params.items() if k not in self.policies}, seed)
        return counts | pricing.appraise(day, unpriced, charges, self.people)

    def diary(self, params: Mapping[str, float], seed: int = 0) -> Diary:
        """The people, tours and stops behind the counts of the same call."""
        return diary(self._day(params, seed)[0], residents(self.people))

    def fingerprint(self) -> dict[str, Any]:
        """The settings that change the outputs; a stored study resumes only with the same."""
        return {"people": self.people, "model": hashlib.sha256(model_text().encode()).hexdigest()}

    def _day(self, params: Mapping[str, float], seed: int) -> tuple[Day, Array | None]:
        values, levers = split_policy(params, specification()[1], pricing.LEVERS)
        for name, value in params.items():
            if not isinstance(value, Real) or not abs(value) <= _LARGEST_COEFFICIENT:
                raise ValueError(
                    f"{name} is {value!r}; expected a logit coefficient between "
                    f"-{_LARGEST_COEFFICIENT:g} and {_LARGEST_COEFFICIENT:g}."
                )
        seed = whole_number("seed", seed, 0)
        charges = None if levers is None else pricing.charges(**levers)
        coefficients = np.fromiter(values.values(), float)
        return simulate_day(residents(self.people), coefficients, seed, charges), charges
