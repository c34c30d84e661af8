"""The predictive variance, and how much of it a run would remove."""

from dataclasses import dataclass

import numpy as np

from calib.support.arrays import Array
from surrogates.gaussian_process.posterior import Posterior


@dataclass(frozen=True)
class PredictiveVariance:
    """Between a process's inputs, in units of its amplitude."""

    process: Posterior

    def covariance(self, left: Array, right: Array) -> Array:
        kernel, whitener, inputs = self.process.kernel, self.process.whitener, self.process.inputs
        one, other = (kernel(side, inputs) @ whitener.T for side in (left, right))
        return kernel(left, right) - one @ other.T

    def of_differences(self, points: Array, bases: Array) -> Array:
        """(points, bases): the standard deviation of the one less the other."""
        variances = self.process.uncertainty(points)[:, None] + self.process.uncertainty(bases)
        return np.sqrt(np.maximum(variances - 2 * self.covariance(points, bases), 0))

    def revealed(
        self, points: Array, bases: Array, runs: Array, nugget: Array, partner: int | None = None
    ) -> Array:
        """(points, runs): the deviation of the change that each run would make to a prediction.

        That is of each point less its base, where `bases` has one row, one for each, or none. With
        a `partner`, the change is from making that one of the `runs` as well.
        """
        both = self.covariance(np.vstack([points, bases]), runs)
        covariances = both[: len(points)] - (both[len(points) :] if len(bases) else 0)
        noise = nugget + 1e-11 * self.process.covariance.diagonal().max()
        variances = self.process.uncertainty(runs) + noise
        if partner is None:
            return abs(covariances) / np.sqrt(variances)
        first = covariances[:, [partner]] / np.sqrt(variances[partner])
        shared = self.covariance(runs[[partner]], runs)[0] / np.sqrt(variances[partner])
        second = (covariances - first * shared) / np.sqrt(np.maximum(variances - shared**2, noise))
        return np.hypot(first, second)
