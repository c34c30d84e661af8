"""The process given its runs."""

import numpy as np
from scipy.linalg import eigh

from surrogates.gaussian_process.kernel import Kernel
from surrogates.gaussian_process.likelihood import invert


def principal_scores(outputs: np.ndarray) -> np.ndarray:
    """Centred `outputs` (n, m) turned onto their principal axes, largest first, as (n, p)."""
    wide = outputs.shape[1] >= len(outputs)
    squares, vectors = eigh(outputs @ outputs.T if wide else outputs.T @ outputs, driver="evd")
    kept = np.flatnonzero(squares > 1e-14 * squares[-1])[::-1]
    return vectors[:, kept] * np.sqrt(squares[kept]) if wide else outputs @ vectors[:, kept]


def independent_outputs(scores: np.ndarray) -> float:
    """How many outputs of equal size the components are worth."""
    sizes = np.linalg.norm(scores, axis=0)
    return float(sizes.sum() ** 2 / (sizes @ sizes)) if sizes.any() else 1.0


class Posterior:
    """mean(x) = level + k(x, inputs) @ weights, and variance(x) = amplitude * uncertainty(x)."""

    def __init__(
        self, kernel: Kernel, inputs: np.ndarray, outputs: np.ndarray, nugget: np.ndarray
    ) -> None:
        self.kernel, self.inputs, self.nugget = kernel, inputs, nugget
        self.covariance = kernel(inputs, inputs)
        self.whitener = invert(self.covariance, nugget)[0]
        self.condition_on(outputs)

    def condition_on(self, outputs: np.ndarray) -> None:
        """Take other outputs at the same inputs, reusing the factorisation."""
        ones = self.whitener.sum(axis=1)
        self.level = ones @ self.whitener @ outputs / (ones @ ones)
        self.centred = outputs - self.level
        whitened = self.whitener @ self.centred
        self.weights = self.whitener.T @ whitened
        self.amplitudes = (whitened**2).sum(axis=0) / max(len(outputs) - 1, 1)  # (m,)

    def surprises(self, outputs: np.ndarray) -> np.ndarray:
        """Each row of centred `outputs` less its prediction from all the other runs."""
        solved = self.whitener.T @ (self.whitener @ outputs)
        return solved / (self.whitener**2).sum(axis=0)[:, None]

    def mean(self, points: np.ndarray) -> np.ndarray:
        return self.level + self.kernel(points, self.inputs) @ self.weights

    def jacobian(self, point: np.ndarray) -> np.ndarray:
        """Of the mean, as (m, d)."""
        return self.weights.T @ self.kernel.with_gradient(point, self.inputs)[1]

    def uncertainty(self, points: np.ndarray) -> np.ndarray:
        return self._unexplained(points, self.kernel(points, self.inputs))

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the uncertainty, from one evaluation of the kernel."""
        cross = self.kernel(points, self.inputs)
        return self.level + cross @ self.weights, self._unexplained(points, cross)

    def _unexplained(self, points: np.ndarray, cross: np.ndarray) -> np.ndarray:
        explained = ((cross @ self.whitener.T) ** 2).sum(axis=1)
        return np.maximum(self.kernel.diagonal(points) - explained, 0)
