"""What the surrogate does not know yet, and how much of that a run would reveal."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from calib.methods.bayesian.kernel import RunKernel
from calib.support.arrays import Array
from surrogates.gaussian_process.posterior import Posterior


@dataclass(frozen=True)
class Doubts:
    """Standard deviations, in units of the process's amplitude."""

    fit: Posterior
    kernel: RunKernel
    inputs: Callable[..., Array]  # of points, and optionally of a seed

    def of_differences(self, points: Array, base: Array) -> Array:
        """That of each point's mean less the mean at `base`."""
        inputs = self.inputs(np.vstack([base, points]))
        variances = self.fit.uncertainty(inputs)
        shared = self._covariance(inputs[:1], inputs[1:])[0]
        return np.sqrt(np.maximum(variances[0] + variances[1:] - 2 * shared, 0))

    def revealed(
        self, points: Array, base: Array, runs: Array, seed: float, partner: int | None = None
    ) -> Array:
        """(points, runs): that of the change which each run would make to those differences.

        With a `partner`, it is the change from making that one of the `runs` as well.
        """
        inputs = self.inputs(runs, seed)
        covariances = self._covariance(self.inputs(np.vstack([base, points])), inputs)
        covariances = covariances[1:] - covariances[0]
        noise = self.kernel.nugget(inputs) + 1e-11 * self.fit.covariance.diagonal().max()
        variances = self.fit.uncertainty(inputs) + noise
        if partner is None:
            return abs(covariances) / np.sqrt(variances)
        first = covariances[:, [partner]] / np.sqrt(variances[partner])
        shared = self._covariance(inputs[[partner]], inputs)[0] / np.sqrt(variances[partner])
        second = (covariances - first * shared) / np.sqrt(np.maximum(variances - shared**2, noise))
        return np.hypot(first, second)

    def _covariance(self, left: Array, right: Array) -> Array:
        kernel, whitener, inputs = self.kernel, self.fit.whitener, self.fit.inputs
        known = (whitener @ kernel(inputs, left)).T @ whitener @ kernel(inputs, right)
        return kernel(left, right) - known
