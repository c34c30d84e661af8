"""Families of observation error, on top of whatever the simulator draws itself.

A setting is a number, or one number for each observation of the output. Left out, or given as a
`Real` or a prior, it is learned.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy import special

from calib.problem.goals.outputs import as_output
from calib.problem.space.parameter import Parameter
from calib.problem.space.parsing import parse as parse_parameter
from calib.problem.space.ranges import Real
from calib.support.arrays import Array

SHARED_SETTINGS = ("correlation", "below")

# An output of zero would make any count impossible, and one such run would outweigh all others.
_LEAST_COUNT = 1e-3
_LEAST_RATIO = 1e-12  # likewise, of an output to its observation


@dataclass(frozen=True)
class Noise(ABC):
    """A family of observation error. Subclass it as a frozen dataclass for one of your own.

    Attributes:
        correlation: Between the errors of neighbouring observations of one output.
        below: A detection limit. An observation at or under it says only that it was there.
    """

    kind: ClassVar[str] = "custom"

    correlation: Any = field(default=None, kw_only=True)
    below: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        for name, value in self.settings().items():
            if value is None:
                continue
            prior = None if name == "below" else as_prior(value)
            ends = value if prior is None else [prior.decode(np.array([end])) for end in (0, 1)]
            numbers = as_output(ends)
            values = np.array([]) if numbers is None else numbers.values[~np.isnan(numbers.values)]
            allowed, rule = values > 0, "positive: one number, or one for each observation"
            if name == "correlation":
                allowed, rule = abs(values) < 1, "a number between -1 and 1, or a Real within them"
                allowed &= prior is not None or np.ndim(value) == 0
            elif name == "below":
                allowed, rule = np.isfinite(values), "one number, or one for each observation"
            elif prior is not None:
                allowed, rule = values >= 0, "positive throughout its range"
            if not len(values) or not allowed.all():
                raise ValueError(
                    f"{type(self).__name__} has {name}={value!r:.200}, but it must be {rule}."
                )

    def settings(self) -> dict[str, Any]:
        """By name. None stands for one that is learned under its default prior."""
        given = vars(self).items()
        return {k: v for k, v in given if v is not None or k not in SHARED_SETTINGS}

    def describe(self) -> dict[str, Any]:
        """Plain data, which `noise=` accepts too."""
        described: dict[str, Any] = {"type": self.kind}
        for name, value in self.settings().items():
            if value is not None:
                described[name] = prior.describe() if (prior := as_prior(value)) else value
        return described

    def default_prior(self, setting: str, observed: Array) -> Parameter:
        """For a setting that was left out."""
        raise ValueError(f"{type(self).__name__} needs a value or a range for {setting!r}.")

    def impossible(self, observed: Array) -> Array:
        """Which observations this family cannot give."""
        return np.zeros(observed.shape, bool)

    @abstractmethod
    def scale(self, observed: Array) -> Array:
        """The standard deviation of each observation, judged from the observations alone."""

    @abstractmethod
    def deviates(self, outputs: Array, observed: Array) -> Array:
        """Deviance residuals r, rising with the output: the log likelihood is `peak` - r^2 / 2."""

    @abstractmethod
    def sample(self, outputs: Array, rng: np.random.Generator) -> Array:
        """An observation of each output."""

    def peak(self, observed: Array) -> Array:
        """The log likelihood of an output equal to the observation, as far as settings move it."""
        return -np.log(self.scale(observed))

    def log_cdf(self, outputs: Array, limit: Array) -> Array:
        """The log of the chance of an observation at or under `limit`."""
        return special.log_ndtr(-self.deviates(outputs, limit))


@dataclass(frozen=True)
class Normal(Noise):
    """The output plus a normal error with standard deviation `sd`."""

    kind = "normal"
    sd: Any = None

    def default_prior(self, setting: str, observed: Array) -> Parameter:
        size = float(np.sqrt(np.mean(observed**2))) or 1.0
        return Real(1e-5 * size, 3 * size, log=True)

    def scale(self, observed: Array) -> Array:
        return self.sd + 0 * observed

    def deviates(self, outputs: Array, observed: Array) -> Array:
        return (outputs - observed) / self.sd

    def sample(self, outputs: Array, rng: np.random.Generator) -> Array:
        return rng.normal(outputs, self.sd)


@dataclass(frozen=True)
class StudentT(Normal):
    """The output plus `sd` times a Student-t error with `df` degrees of freedom, for outliers."""

    kind = "student t"
    df: Any = 4

    def default_prior(self, setting: str, observed: Array) -> Parameter:
        return Real(1, 100, log=True) if setting == "df" else super().default_prior("sd", observed)

    def deviates(self, outputs: Array, observed: Array) -> Array:
        scores = super().deviates(outputs, observed)
        return np.sign(scores) * np.sqrt((self.df + 1) * np.log1p(scores**2 / self.df))

    def sample(self, outputs: Array, rng: np.random.Generator) -> Array:
        return outputs + self.sd * rng.standard_t(self.df + 0 * outputs)

    def peak(self, observed: Array) -> Array:
        return super().peak(observed) - np.log(self.df) / 2 - special.betaln(self.df / 2, 0.5)

    def log_cdf(self, outputs: Array, limit: Array) -> Array:
        return _log(special.stdtr(self.df, (limit - outputs) / self.sd))


@dataclass(frozen=True)
class LogNormal(Noise):
    """The output times exp(e), where e is normal with standard deviation `sd`: 0.1 is about 10%."""

    kind = "lognormal"
    sd: Any = None

    def default_prior(self, setting: str, observed: Array) -> Parameter:
        return Real(1e-4, 4, log=True)

    def impossible(self, observed: Array) -> Array:
        return observed <= 0

    def scale(self, observed: Array) -> Array:
        return self.sd * observed

    def deviates(self, outputs: Array, observed: Array) -> Array:
        return np.log(np.maximum(outputs / observed, _LEAST_RATIO)) / self.sd

    def sample(self, outputs: Array, rng: np.random.Generator) -> Array:
        return np.maximum(outputs, 0) * np.exp(self.sd * rng.normal(size=outputs.shape))


@dataclass(frozen=True)
class Count(Noise):
    """A count whose expected value is the output."""

    def impossible(self, observed: Array) -> Array:
        return observed < 0

    def scale(self, observed: Array) -> Array:
        # Weighing a count by itself favours those that fell low, and draws the fit down. The
        # average of its neighbours stands in, wherever chance could explain the difference.
        around = np.convolve(np.pad(observed, 2, mode="edge"), np.full(5, 0.2), mode="valid")
        alike = abs(around - observed) <= 2.5 * self._sd(around)
        return self._sd(np.where(alike, around, observed))

    def deviates(self, outputs: Array, observed: Array) -> Array:
        expected = np.maximum(outputs, _LEAST_COUNT * (observed > 0))
        deviance = 2 * np.maximum(self._half_deviance(expected, observed), 0)
        return np.sign(outputs - observed) * np.sqrt(deviance)

    def peak(self, observed: Array) -> Array:
        return 0.0 * observed

    def _sd(self, expected: Array) -> Array:
        return np.sqrt(np.maximum(self._variance(expected), 1))

    @abstractmethod
    def _variance(self, expected: Array) -> Array: ...

    @abstractmethod
    def _half_deviance(self, expected: Array, observed: Array) -> Array: ...


@dataclass(frozen=True)
class Poisson(Count):
    """A Poisson count whose mean is the output."""

    kind = "poisson"

    def sample(self, outputs: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(outputs.clip(0, 1e18))

    def log_cdf(self, outputs: Array, limit: Array) -> Array:
        return _log(special.pdtr(np.floor(limit), np.maximum(outputs, 0)))

    def _variance(self, expected: Array) -> Array:
        return expected

    def _half_deviance(self, expected: Array, observed: Array) -> Array:
        return _log_ratio(observed, expected) + expected - observed


@dataclass(frozen=True)
class NegativeBinomial(Count):
    """A count whose mean m is the output, with variance m + m^2 / `dispersion`."""

    kind = "negative binomial"
    dispersion: Any = None

    def default_prior(self, setting: str, observed: Array) -> Parameter:
        return Real(0.1, 1e4, log=True)

    def sample(self, outputs: Array, rng: np.random.Generator) -> Array:
        rates = rng.gamma(self.dispersion, np.maximum(outputs, 0) / self.dispersion)
        return Poisson().sample(rates, rng)

    def peak(self, observed: Array) -> Array:
        size, total = self.dispersion, self.dispersion + observed
        ways = special.gammaln(total) - special.gammaln(size)
        return ways + size * np.log(size) - total * np.log(total)

    def log_cdf(self, outputs: Array, limit: Array) -> Array:
        chance = self.dispersion / (self.dispersion + np.maximum(outputs, 0))
        return _log(special.betainc(self.dispersion, np.floor(limit) + 1, chance))

    def _variance(self, expected: Array) -> Array:
        return expected + expected**2 / self.dispersion

    def _half_deviance(self, expected: Array, observed: Array) -> Array:
        shifted = _log_ratio(observed + self.dispersion, expected + self.dispersion)
        return _log_ratio(observed, expected) - shifted


@dataclass(frozen=True)
class Binomial(Count):
    """Successes in `trials`. The output is their expected number: `trials` times the chance."""

    kind = "binomial"
    trials: Any

    def __post_init__(self) -> None:
        if self.trials is None or as_prior(self.trials):
            raise ValueError("Binomial's trials cannot be learned. Give their number.")
        super().__post_init__()

    def impossible(self, observed: Array) -> Array:
        return (observed < 0) | (observed > self.trials)

    def sample(self, outputs: Array, rng: np.random.Generator) -> Array:
        return rng.binomial(np.rint(self.trials).astype(int), (outputs / self.trials).clip(0, 1))

    def log_cdf(self, outputs: Array, limit: Array) -> Array:
        trials, chance = np.rint(self.trials).astype(int), (outputs / self.trials).clip(0, 1)
        return _log(special.bdtr(np.minimum(np.floor(limit), trials), trials, chance))

    def _variance(self, expected: Array) -> Array:
        return expected * (1 - expected / self.trials)

    def _half_deviance(self, expected: Array, observed: Array) -> Array:
        failures = np.maximum(self.trials - expected, _LEAST_COUNT * (observed < self.trials))
        successes = np.minimum(expected, self.trials)
        return _log_ratio(observed, successes) + _log_ratio(self.trials - observed, failures)


def as_prior(setting: Any) -> Parameter | None:
    """The prior of a setting that is learned, or None for numbers."""
    if not isinstance(setting, Parameter | dict) and "scipy.stats" not in type(setting).__module__:
        return None
    prior = parse_parameter(setting)
    if not isinstance(prior, Parameter) or np.ndim(prior.decode(prior.origin())):
        raise ValueError(f"{setting!r:.200} is no prior for one number, which a setting needs.")
    return prior


def _log(chances: Array) -> Array:
    return np.log(np.maximum(chances, 1e-300))


def _log_ratio(count: Array, expected: Array) -> Array:
    """count * log(count / expected), which is zero for a count of zero."""
    return special.xlogy(count, count / np.where(count > 0, expected, 1))
