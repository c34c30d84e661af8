"""The predictive variance, and how much of it a run would remove, in units of the amplitude."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from calib.support.arrays import Array
from surrogates.gaussian_process.kernel import Kernel
from surrogates.gaussian_process.posterior import Posterior

_ROUNDING = 1e-11  # of the largest prior variance: the least noise that a run is taken to have


@dataclass(frozen=True)
class Errors:
    """The joint errors of a process's predictions at q inputs."""

    kernel: Kernel
    inputs: Array
    whitened: Array  # (q, n) prior covariances with the runs
    variances: Array  # (q,)

    @classmethod
    def at(cls, process: Posterior, inputs: Array, cross: Array | None = None) -> Self:
        """`cross` is the kernel between `inputs` and the process's, if that is at hand."""
        kernel = process.kernel
        whitened = (kernel(inputs, process.inputs) if cross is None else cross) @ process.whitener.T
        variances = kernel.diagonal(inputs) - (whitened**2).sum(axis=1)
        return cls(kernel, inputs, whitened, np.maximum(variances, 0))

    def __getitem__(self, rows: Array | slice | list[int]) -> "Errors":
        return Errors(self.kernel, self.inputs[rows], self.whitened[rows], self.variances[rows])

    def covariance(self, other: "Errors") -> Array:
        return self.kernel(self.inputs, other.inputs) - self.whitened @ other.whitened.T

    def of_differences(self, bases: "Errors") -> Array:
        """(q, bases): the standard deviation of the one less the other."""
        summed = self.variances[:, None] + bases.variances
        return np.sqrt(np.maximum(summed - 2 * self.covariance(bases), 0))

    def removed_by(self, runs: "Errors", nugget: Array, bases: "Errors | None" = None) -> Array:
        """(q, runs): the variance that a run would remove, of each less its own base if any."""
        covariances = self.covariance(runs) - (bases.covariance(runs) if bases else 0)
        noise = nugget + _ROUNDING * (runs.whitened**2).sum(axis=1).max()
        return covariances**2 / (runs.variances + noise)
