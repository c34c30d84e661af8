"""Observation error, on top of whatever the simulator draws itself.

Each family says how an observation scatters around the simulator's output. Its settings are a
number, or one number for each observation of the output.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import xlogy

from calib.problem.goals.outputs import as_output
from calib.support.arrays import Array
from calib.support.errors import listing, suggestion

# An output of zero would make any count impossible, and one such run would outweigh all others.
_LEAST_COUNT = 1e-3


@dataclass(frozen=True)
class Noise(ABC):
    """A family of observation error."""

    kind: ClassVar[str]

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            numbers = as_output(value)
            if numbers is None or not (numbers.values > 0).any() or (numbers.values <= 0).any():
                raise ValueError(
                    f"{type(self).__name__} has {name}={value!r:.200}, but it must be positive: "
                    "one number, or one for each observation."
                )

    def describe(self) -> dict[str, Any]:
        """Plain data, which `noise=` accepts too."""
        return {"type": self.kind, **vars(self)}

    def aligned(self, align: Callable[[str, Any], Array]) -> Self:
        """The same noise, with each setting passed through `align(name, value)`."""
        return replace(self, **{name: align(name, value) for name, value in vars(self).items()})

    def impossible(self, observed: Array) -> Array:
        """Which observations this family cannot give."""
        return np.zeros(observed.shape, bool)

    @abstractmethod
    def scale(self, observed: Array) -> Array:
        """The standard deviation of each observation, judged from the observations alone."""

    @abstractmethod
    def deviates(self, outputs: Array, observed: Array) -> Array:
        """Signed residuals r for which the log likelihood is -r^2 / 2 plus a constant."""

    @abstractmethod
    def sample(self, outputs: Array, rng: np.random.Generator) -> Array:
        """An observation of each output."""


@dataclass(frozen=True)
class Normal(Noise):
    """The output plus a normal error with standard deviation `sd`."""

    kind = "normal"
    sd: Any

    def scale(self, observed: Array) -> Array:
        return np.broadcast_to(self.sd, observed.shape)

    def deviates(self, outputs: Array, observed: Array) -> Array:
        return (outputs - observed) / self.sd

    def sample(self, outputs: Array, rng: np.random.Generator) -> Array:
        return rng.normal(outputs, self.sd)


@dataclass(frozen=True)
class LogNormal(Noise):
    """The output times exp(e), where e is normal with standard deviation `sd`: 0.1 is about 10%."""

    kind = "lognormal"
    sd: Any

    def impossible(self, observed: Array) -> Array:
        return observed <= 0

    def scale(self, observed: Array) -> Array:
        return self.sd * observed

    def deviates(self, outputs: Array, observed: Array) -> Array:
        return np.log(np.maximum(outputs / observed, 1e-12)) / self.sd

    def sample(self, outputs: Array, rng: np.random.Generator) -> Array:
        return np.maximum(outputs, 0) * np.exp(self.sd * rng.normal(size=outputs.shape))


class _Count(Noise):
    """A count whose expected value is the output."""

    def impossible(self, observed: Array) -> Array:
        return observed < 0

    def scale(self, observed: Array) -> Array:
        # Weighing a count by itself favours those that fell low, and draws the fit down. The
        # average of its neighbours stands in, wherever chance could explain the difference.
        around = uniform_filter1d(observed, 5, mode="nearest")
        alike = abs(around - observed) <= 2.5 * self._sd(around)
        return self._sd(np.where(alike, around, observed))

    def deviates(self, outputs: Array, observed: Array) -> Array:
        expected = np.maximum(outputs, _LEAST_COUNT * (observed > 0))
        deviance = 2 * np.maximum(self._half_deviance(expected, observed), 0)
        return np.sign(outputs - observed) * np.sqrt(deviance)

    def _sd(self, expected: Array) -> Array:
        return np.sqrt(np.maximum(self._variance(expected), 1))

    @abstractmethod
    def _variance(self, expected: Array) -> Array: ...

    @abstractmethod
    def _half_deviance(self, expected: Array, observed: Array) -> Array: ...


@dataclass(frozen=True)
class Poisson(_Count):
    """A Poisson count whose mean is the output."""

    kind = "poisson"

    def sample(self, outputs: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(outputs.clip(0, 1e18))

    def _variance(self, expected: Array) -> Array:
        return expected

    def _half_deviance(self, expected: Array, observed: Array) -> Array:
        return _log_ratio(observed, expected) + expected - observed


@dataclass(frozen=True)
class NegativeBinomial(_Count):
    """A count whose mean m is the output, with variance m + m^2 / `dispersion`."""

    kind = "negative binomial"
    dispersion: Any

    def sample(self, outputs: Array, rng: np.random.Generator) -> Array:
        rates = rng.gamma(self.dispersion, np.maximum(outputs, 0) / self.dispersion)
        return Poisson().sample(rates, rng)

    def _variance(self, expected: Array) -> Array:
        return expected + expected**2 / self.dispersion

    def _half_deviance(self, expected: Array, observed: Array) -> Array:
        shifted = _log_ratio(observed + self.dispersion, expected + self.dispersion)
        return _log_ratio(observed, expected) - shifted


@dataclass(frozen=True)
class Binomial(_Count):
    """Successes in `trials`. The output is their expected number: `trials` times the chance."""

    kind = "binomial"
    trials: Any

    def impossible(self, observed: Array) -> Array:
        return (observed < 0) | (observed > self.trials)

    def sample(self, outputs: Array, rng: np.random.Generator) -> Array:
        return rng.binomial(np.rint(self.trials).astype(int), (outputs / self.trials).clip(0, 1))

    def _variance(self, expected: Array) -> Array:
        return expected * (1 - expected / self.trials)

    def _half_deviance(self, expected: Array, observed: Array) -> Array:
        failures = np.maximum(self.trials - expected, _LEAST_COUNT * (observed < self.trials))
        successes = np.minimum(expected, self.trials)
        return _log_ratio(observed, successes) + _log_ratio(self.trials - observed, failures)


_FAMILIES: dict[str, type[Noise]] = {
    "normal": Normal,
    "lognormal": LogNormal,
    "poisson": Poisson,
    "negativebinomial": NegativeBinomial,
    "binomial": Binomial,
}


def is_family(given: Any) -> bool:
    """Whether `given` is one family, and not a mapping of output names to families."""
    return not isinstance(given, Mapping) or isinstance(given.get("type"), str)


def parse(given: Any) -> Noise:
    """A family from itself, from its plain form `{"type": ..., setting: ...}` or from its name."""
    if isinstance(given, Noise):
        return given
    if not isinstance(given, Mapping | str):
        raise ValueError(
            f"noise is {given!r:.200}, but must be calib.Normal(sd), LogNormal(sd), Poisson(), "
            "NegativeBinomial(dispersion) or Binomial(trials), or a mapping of outputs to those."
        )
    options = {"type": given} if isinstance(given, str) else dict(given)
    kind = options.pop("type")
    family = _FAMILIES.get("".join(filter(str.isalpha, kind.lower())))
    if family is None:
        known = [family.kind for family in _FAMILIES.values()]
        raise ValueError(
            f"The type of noise is {kind!r}, not one of {listing(known)}.{suggestion(kind, known)}"
        )
    settings = list(inspect.signature(family).parameters)
    if set(options) != set(settings):
        raise ValueError(
            f"{family.kind} noise takes {listing(settings)} beside its type, but was given "
            f"{listing(options)}."
        )
    return family(**options)


def _log_ratio(count: Array, expected: Array) -> Array:
    """count * log(count / expected), which is zero for a count of zero."""
    return xlogy(count, count / np.where(count > 0, expected, 1))
