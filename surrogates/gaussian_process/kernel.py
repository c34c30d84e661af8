"""The covariance function.

    k(x, x') = CONSTANT + sum_i a_i x_i x'_i + (1 + r + r^2 / 3) exp(-r),
    r^2 = 5 sum_i b_i (x_i - x'_i)^2

The linear term lets a few runs say something about many inputs, and the Matern 5/2 term bends it.
The overall amplitude is not part of the kernel: it is estimated in closed form.
"""

from dataclasses import dataclass

import numpy as np

CONSTANT = 100.0  # large, so that the level of the outputs is all but free


@dataclass(frozen=True)
class Kernel:
    slopes: np.ndarray  # (d,) a: the variance of each linear coefficient
    bends: np.ndarray  # (d,) b: inverse squared length scales

    def __call__(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return self.with_decay(left, right)[0]

    def with_decay(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The covariances, and the rate w at which each falls: dk/db_i = -w (x_i - x'_i)^2 / 2."""
        stretched = left * self.bends
        squares = (stretched * left).sum(axis=1)[:, None] + right**2 @ self.bends
        distance = np.sqrt(5 * np.maximum(squares - 2 * stretched @ right.T, 0))
        fall = np.exp(-distance)
        first = (1 + distance) * fall
        matern = first + distance**2 * fall / 3
        return CONSTANT + (left * self.slopes) @ right.T + matern, 5 / 3 * first

    def with_gradient(self, point: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """k(point, others), and its gradient in `point` as (n, d)."""
        offsets = others - point
        distance = np.sqrt(5 * (offsets * offsets) @ self.bends)
        fall = np.exp(-distance)
        first = (1 + distance) * fall
        values = CONSTANT + others @ (self.slopes * point) + first + distance**2 * fall / 3
        offsets *= self.bends
        offsets *= 5 / 3 * first[:, None]
        return values, offsets + others * self.slopes

    def gradient_covariance(
        self, left: np.ndarray, right: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Vectors a and b such that the gradients at two points covary as diag(a) - b b'."""
        lean = (right - left) * self.bends
        distance = np.sqrt(5 * lean @ (right - left))
        fall = np.exp(-distance)
        diagonal = self.slopes + 5 / 3 * (1 + distance) * fall * self.bends
        return diagonal, np.sqrt(25 / 3 * fall) * lean

    def diagonal(self, points: np.ndarray) -> np.ndarray:
        return CONSTANT + points**2 @ self.slopes + 1

    def gradient_variance(self) -> np.ndarray:
        """The prior variance of the derivative along each input."""
        return self.slopes + 5 / 3 * self.bends
