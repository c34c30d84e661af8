"""Observation errors, each stated for calib and written out here apart from it.

Half the sum of the squared deviance residuals is minus the log likelihood, up to a constant.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

import calib
from benchmarks.peers import Array

_LEAST_MEAN = 1e-12  # a count's likelihood needs a positive mean


@dataclass(frozen=True)
class Normal:
    sd: float | Array

    def stated(self) -> calib.Normal:
        return calib.Normal(self.sd)

    def residuals(self, mean: Array, seen: Array) -> Array:
        return (mean - seen) / self.sd

    def draw(self, mean: Array, rng: np.random.Generator) -> Array:
        return rng.normal(mean, self.sd)


@dataclass(frozen=True)
class LogNormal:
    sd: float

    def stated(self) -> calib.LogNormal:
        return calib.LogNormal(self.sd)

    def residuals(self, mean: Array, seen: Array) -> Array:
        return np.log(mean / seen) / self.sd

    def draw(self, mean: Array, rng: np.random.Generator) -> Array:
        return mean * rng.lognormal(0, self.sd, len(mean))


@dataclass(frozen=True)
class Poisson:
    def stated(self) -> calib.Poisson:
        return calib.Poisson()

    def residuals(self, mean: Array, seen: Array) -> Array:
        mean = np.maximum(mean, _LEAST_MEAN)
        return _signed_root(xlogy(seen, seen / mean) + mean - seen, mean - seen)

    def draw(self, mean: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(mean).astype(float)


@dataclass(frozen=True)
class NegativeBinomial:
    dispersion: float

    def stated(self) -> calib.NegativeBinomial:
        return calib.NegativeBinomial(self.dispersion)

    def residuals(self, mean: Array, seen: Array) -> Array:
        mean, size = np.maximum(mean, _LEAST_MEAN), self.dispersion
        half = xlogy(seen, seen / mean) - (seen + size) * np.log((seen + size) / (mean + size))
        return _signed_root(half, mean - seen)

    def draw(self, mean: Array, rng: np.random.Generator) -> Array:
        size = self.dispersion
        return rng.negative_binomial(size, size / (size + mean)).astype(float)


Errors = Normal | LogNormal | Poisson | NegativeBinomial


def _signed_root(half_deviance: Array, sign: Array) -> Array:
    return np.copysign(np.sqrt(2 * np.maximum(half_deviance, 0)), sign)
