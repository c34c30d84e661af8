"""A kernel along other axes than the inputs' own."""

from dataclasses import dataclass
from typing import Self

from calib.support.arrays import Array
from surrogates.gaussian_process.kernel import Kernel


@dataclass(frozen=True)
class TurnedKernel(Kernel):
    """k(x A, x' A).

    Across a posterior the outputs curve along few of its principal axes, and those are mixtures of
    the parameters. Turned onto them, each one's relevance can be learned.
    """

    axes: Array  # (d, d) A

    @classmethod
    def of(cls, kernel: Kernel, axes: Array) -> Self:
        return cls(kernel.slopes, kernel.metric, axes, curvatures=kernel.curvatures)

    def with_decay(self, left: Array, right: Array) -> tuple[Array, Array]:
        return super().with_decay(left @ self.axes, right @ self.axes)

    def with_gradient(self, point: Array, others: Array) -> tuple[Array, Array]:
        values, gradients = super().with_gradient(point @ self.axes, others @ self.axes)
        return values, gradients @ self.axes.T

    def pull_back(self, points: Array, others: Array, decay: Array, weights: Array) -> Array:
        turned = points @ self.axes, others @ self.axes
        return super().pull_back(*turned, decay, weights) @ self.axes.T

    def diagonal(self, points: Array) -> Array:
        return super().diagonal(points @ self.axes)

    def diagonal_gradient(self, point: Array) -> Array:
        return self.axes @ super().diagonal_gradient(point @ self.axes)
