"""The process given its runs.

With K the kernel's matrix, N the diagonal of nuggets and W' W = (K + N)^-1, turning W until
W N W' = diag(h) gives

    (K + r N)^-1 = W' diag(1 / (1 + (r - 1) h)) W

for every ratio r. So one factorisation serves outputs that each have their own level of noise.
"""

import copy
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import eigh

from surrogates.gaussian_process.kernel import Kernel
from surrogates.gaussian_process.likelihood import invert

_LOG_RATIOS = np.log(2) * np.arange(-10, 32)


def principal_axes(rows: np.ndarray, most: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of `rows.T @ rows`, and their eigenvectors as rows."""
    wide = rows.shape[1] > len(rows)
    squares, vectors = eigh(rows @ rows.T if wide else rows.T @ rows, driver="evd")
    kept = np.flatnonzero(squares > 1e-13 * squares[-1])[::-1][:most]
    squares, vectors = squares[kept], vectors[:, kept]
    return squares, (vectors / np.sqrt(squares)).T @ rows if wide else vectors.T


def principal_scores(outputs: np.ndarray, most: int | None = None) -> np.ndarray:
    """Centred `outputs` (n, m) turned onto their principal axes, largest first, as (n, p)."""
    squares, axes = principal_axes(outputs.T, most)
    return axes.T * np.sqrt(squares)


def independent_outputs(scores: np.ndarray) -> float:
    """How many outputs of equal size the components are worth."""
    sizes = np.linalg.norm(scores, axis=0)
    return float(sizes.sum() ** 2 / (sizes @ sizes)) if sizes.any() else 1.0


class Posterior:
    """mean(x) = level + k(x, inputs) @ weights, and variance(x) = amplitudes * uncertainty(x).

    Attributes:
        ratios: What each output's nugget is multiplied by.
    """

    ratios: np.ndarray | float = 1.0
    _gains: np.ndarray | None = None  # (n, p), where outputs have their own noise

    def __init__(
        self, kernel: Kernel, inputs: np.ndarray, outputs: np.ndarray, nugget: np.ndarray
    ) -> None:
        self.kernel, self.inputs, self.nugget = kernel, inputs, nugget
        self.covariance = kernel(inputs, inputs)
        self.whitener = invert(self.covariance, nugget)[0]
        self._condition(outputs)

    def given(self, outputs: np.ndarray, own_noise: bool = False) -> Self:
        """The process for other outputs at the same inputs, reusing the factorisation.

        With `own_noise`, each output's ratio is its mean under the evidence.
        """
        turned = self._turned if own_noise else None
        other = copy.copy(self)
        other.ratios, other._gains = 1.0, None
        if turned is not None:
            shares, other.whitener = turned
            other.ratios = _ratios(shares, other.whitener @ (outputs - self._level(outputs)))
            other._gains = 1 / (1 + np.outer(shares, other.ratios - 1))
        other._condition(outputs)
        return other

    def mean(self, points: np.ndarray) -> np.ndarray:
        return self.level + self.kernel(points, self.inputs) @ self.weights

    def linearise(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean at one point, and its Jacobian (p, d)."""
        values, gradients = self.kernel.with_gradient(point, self.inputs)
        return self.level + values @ self.weights, self.weights.T @ gradients

    def square_gradient(self, points: np.ndarray, metric: np.ndarray | None = None) -> np.ndarray:
        """(q, d) of mean' metric mean / 2."""
        cross, decay = self.kernel.with_decay(points, self.inputs)
        mean = self.level + cross @ self.weights
        by_run = (mean if metric is None else mean @ metric) @ self.weights.T
        return self.kernel.pull_back(points, self.inputs, decay, by_run)

    def uncertainty(self, points: np.ndarray) -> np.ndarray:
        """(q,) the variance of the mean's error, at unit amplitude and ratio."""
        return self.with_uncertainty(points)[1]

    def with_uncertainty(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the uncertainty, from one evaluation of the kernel."""
        cross = self.kernel(points, self.inputs)
        unexplained = self.kernel.diagonal(points) - ((cross @ self.whitener.T) ** 2).sum(axis=1)
        return self.level + cross @ self.weights, np.maximum(unexplained, 0)

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of its error, both (q, p)."""
        cross = self.kernel(points, self.inputs)
        explained = self._summed((cross @ self.whitener.T) ** 2)
        unexplained = np.maximum(self.kernel.diagonal(points)[:, None] - explained, 0)
        return self.level + cross @ self.weights, self.amplitudes * unexplained

    @cached_property
    def precisions(self) -> np.ndarray:
        """(n,) of each run given all the others, at unit amplitude and ratio."""
        return (self.whitener**2).sum(axis=0)

    def held_out_errors(self) -> np.ndarray:
        """The leave-one-out residuals: each run less its prediction from the others."""
        return self.weights / self._summed(self.whitener.T**2)

    def noise(self, nugget: float) -> np.ndarray:
        """Those residuals without the process's own error, as they would be under `nugget`."""
        return self.weights * np.sqrt(self.ratios * nugget / self._summed(self.whitener.T**2))

    def _summed(self, squares: np.ndarray) -> np.ndarray:
        return squares.sum(axis=1, keepdims=True) if self._gains is None else squares @ self._gains

    def _level(self, outputs: np.ndarray) -> np.ndarray:
        ones = self.whitener.sum(axis=1)
        return ones @ self.whitener @ outputs / (ones @ ones)

    def _condition(self, outputs: np.ndarray) -> None:
        self.level = self._level(outputs)
        self.centred = outputs - self.level
        whitened = self.whitener @ self.centred
        gained = whitened if self._gains is None else whitened * self._gains
        self.weights = self.whitener.T @ gained
        self.amplitudes = (whitened * gained).sum(axis=0) / max(len(outputs) - 1, 1)  # (p,)

    @cached_property
    def _turned(self) -> tuple[np.ndarray, np.ndarray]:
        shares, turn = eigh((self.whitener * self.nugget) @ self.whitener.T, driver="evd")
        return shares.clip(0, 1), turn.T @ self.whitener


def _ratios(shares: np.ndarray, whitened: np.ndarray) -> np.ndarray:
    # The first mode is the level, which says nothing about the noise.
    totals = 1 + np.outer(np.exp(_LOG_RATIOS) - 1, shares[1:])
    misfits = np.maximum(1 / totals @ whitened[1:] ** 2, 1e-300)
    costs = (len(shares) - 1) * np.log(misfits) + np.log(totals).sum(axis=1)[:, None]
    evidence = np.exp((costs.min(axis=0) - costs) / 2)
    return np.exp(_LOG_RATIOS @ evidence / evidence.sum(axis=0))
