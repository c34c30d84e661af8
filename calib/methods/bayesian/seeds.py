"""What runs that share a seed have in common.

A seed shifts the whole surface, and may bend it too, as a draw from a posterior does:

    k((x, s), (x', s')) = k(x, x') + [s = s'] (shift + bend * (k(x, x') - CONSTANT))

The last input holds the seed's label. NaN, which equals nothing, asks for the mean over all seeds.
"""

from dataclasses import dataclass

import numpy as np

from calib.arrays import Array
from surrogates.gaussian_process.kernel import CONSTANT, Kernel
from surrogates.gaussian_process.likelihood import Hyperprior


@dataclass(frozen=True)
class SeededKernel(Kernel):
    shift: float
    bend: float

    def __call__(self, left: Array, right: Array) -> Array:
        covariance = self.with_decay(left[:, :-1], right[:, :-1])[0]
        return covariance + (left[:, -1:] == right[:, -1]) * self.within_seed(covariance)

    def diagonal(self, points: Array) -> Array:
        variance = super().diagonal(points[:, :-1])
        return variance + np.isfinite(points[:, -1]) * self.within_seed(variance)

    def within_seed(self, covariance: Array) -> Array:
        return self.shift + self.bend * (covariance - CONSTANT)


def labelled(inputs: Array, seeds: Array | float = np.nan) -> Array:
    return np.column_stack([inputs, np.broadcast_to(seeds, len(inputs))])


def holding_seeds(prior: Hyperprior, kernel: SeededKernel, inputs: Array) -> Hyperprior:
    """A prior under which the seeds' covariance at `inputs` stays put while the rest is learned."""
    shared = kernel(inputs, inputs) - kernel(labelled(inputs[:, :-1]), inputs)
    return _HoldingPrior(**vars(prior), held=shared)


@dataclass(frozen=True)
class _HoldingKernel(Kernel):
    held: Array

    def with_decay(self, left: Array, right: Array) -> tuple[Array, Array]:
        covariance, decay = super().with_decay(left, right)
        return covariance + self.held, decay


@dataclass(frozen=True)
class _HoldingPrior(Hyperprior):
    held: Array

    def unpack(self, logs: Array) -> tuple[Kernel, Array]:
        kernel, nuggets = super().unpack(logs)
        return _HoldingKernel(**vars(kernel), held=self.held), nuggets
