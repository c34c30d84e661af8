"""Means for the model's Gaussian process, which carry what its shared kernel cannot."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from calib.support.arrays import Array
from surrogates.gaussian_process.kernel import Kernel
from surrogates.gaussian_process.posterior import Posterior


class Trend(Protocol):
    def __call__(self, inputs: Array) -> Array:
        """A row of m outputs for each row of inputs."""

    def jacobian(self, at: Array) -> Array:
        """As (m, d)."""


@dataclass(frozen=True)
class Tilt:
    """(dk(centre, x) / d centre) @ weights: how a process follows its gradient at one point."""

    kernel: Kernel
    centre: Array
    weights: Array  # (d, m)

    def __call__(self, inputs: Array) -> Array:
        return self.kernel.with_gradient(self.centre, inputs)[1] @ self.weights

    def jacobian(self, at: Array) -> Array:
        diagonal, lean = self.kernel.gradient_covariance(self.centre, at)
        return self.weights.T * diagonal - np.outer(lean @ self.weights, lean)


@dataclass(frozen=True)
class SideBySide:
    """Consecutive outputs from several processes, each with its own tilt or none."""

    parts: list[tuple[Posterior, Tilt | None]]

    def __call__(self, inputs: Array) -> Array:
        return np.hstack([fit.mean(inputs) + (by(inputs) if by else 0) for fit, by in self.parts])

    def jacobian(self, at: Array) -> Array:
        return np.vstack(
            [fit.jacobian(at) + (by.jacobian(at) if by else 0) for fit, by in self.parts]
        )
