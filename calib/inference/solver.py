"""Least squares by Levenberg-Marquardt within a box."""

from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from calib.support.arrays import Array

MANY_PARAMETERS = 50  # above this, the work of a proposal is cut where it buys little

_STEP_SHARES = np.array([[1.0], [0.5], [0.2]])
_DAMPING_CHANGES = 0.25, 2, 6  # after a step of each share
_SMALL = 150  # columns, up to which a factorisation costs nothing


class Squares(Protocol):
    """A sum of squares."""

    def __call__(self, inputs: Array) -> Array:
        """The value at each row."""

    def linearise(self, at: Array) -> tuple[Array, Array, Array]:
        """Half the gradient, and F and D such that F' F + diag(D) is about half the Hessian."""


class Curvature:
    """Solves with F' F + diag(D) + damping I. A wide F is solved in its rows, with D's mean."""

    def __init__(self, factor: Array, diagonal: Array) -> None:
        self.factor, self._wide = factor, max(len(factor), _SMALL) < factor.shape[1]
        self._gram = factor @ factor.T if self._wide else factor.T @ factor
        self._diagonal = diagonal.mean() if self._wide else diagonal

    def solve(self, damping: float, right: Array) -> Array:
        added, cholesky = self._factorise(damping)
        if not self._wide:
            return lapack.dpotrs(cholesky, right)[0]
        return (right - self.factor.T @ lapack.dpotrs(cholesky, self.factor @ right)[0]) / added

    def rank(self, damping: float) -> float:
        """How many directions F curves by more than the rest does, counted softly."""
        added, cholesky = self._factorise(damping)
        return float(len(cholesky) - (added * (lapack.dtrtri(cholesky)[0] ** 2).sum(1)).sum())

    def _factorise(self, damping: float) -> tuple[Array, Array]:
        added = self._diagonal + max(damping, 1e-13 * self._gram.trace(), 1e-100)
        return added, lapack.dpotrf(self._gram + added * np.eye(len(self._gram)))[0]


def descend(
    squares: Squares, at: Array, low: Array, high: Array, precise: bool = False
) -> tuple[Array, float]:
    """A local minimum within [low, high] from `at`, and its value."""
    value = float(squares(at[None])[0])
    damping, first_gain = 1e-2 * value / len(at), 0.0
    for _ in range(20 if len(at) <= MANY_PARAMETERS else 4 + 6 * precise):
        gradient, factor, diagonal = squares.linearise(at)
        free = ~((at <= low) & (gradient >= 0) | (at >= high) & (gradient <= 0))
        if not gradient[free].any():
            break
        curvature, step = Curvature(factor[:, free], diagonal[free]), np.zeros(len(at))
        for _ in range(6):
            step[free] = -curvature.solve(damping, gradient[free])
            trials = np.clip(at + step * _STEP_SHARES, low, high)
            values = squares(trials)
            choice = int(values.argmin())
            if values[choice] < value:
                damping *= _DAMPING_CHANGES[choice]
                break
            damping *= 30
        else:
            break
        gain, at, value = value - values[choice], trials[choice], float(values[choice])
        first_gain = first_gain or gain
        if gain < min(1e-3 * value, 0.1 * first_gain) * (0.01 if precise else 1):
            break
    return at, value
