"""Gaussian processes that share a kernel, while each output has its own ratio of noise to signal.

With K the kernel's matrix and N the diagonal of nuggets, one eigendecomposition gives

    (K + r N)^-1 = modes diag(1 / (spectrum + r)) modes'

for every ratio r. Shapes: n runs, d inputs, p outputs, q query points.
"""

import numpy as np
from scipy.linalg import eigh

from surrogates.gaussian_process.kernel import Kernel
from surrogates.gaussian_process.likelihood import Hyperprior, fit_hyperparameters

_LOG_RATIOS = np.log(2) * np.arange(-10, 32)


class Basis:
    """What does not depend on the outputs. Its own predictions use the ratio one."""

    def __init__(self, kernel: Kernel, inputs: np.ndarray, nugget: np.ndarray) -> None:
        self.kernel, self.inputs, self.nugget = kernel, inputs, nugget
        root = nugget**-0.5
        spectrum, vectors = eigh(kernel(inputs, inputs) * root * root[:, None], driver="evd")
        self.spectrum = np.maximum(spectrum, 1e-15 * spectrum[-1])
        self.modes = vectors * root[:, None]
        self.precision = self.modes / (self.spectrum + 1) @ self.modes.T

    def shares(self, points: np.ndarray) -> np.ndarray:
        """(q, n): the mean of any centred outputs at `points` is this matrix times them."""
        return self.kernel(points, self.inputs) @ self.precision

    def doubt(self, points: np.ndarray) -> np.ndarray:
        """(q,): the variance of the error of that mean, for outputs of unit amplitude."""
        explained = (self.kernel(points, self.inputs) @ self.modes) ** 2 @ (1 / (self.spectrum + 1))
        return np.maximum(self.kernel.diagonal(points) - explained, 0)

    def held_out_errors(self, outputs: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each run less its prediction from the others, scaled to the size of a typical one."""
        root = self.precision.diagonal() ** 0.5
        typical = np.average(root, weights=weights)
        return self.precision / (typical * root[:, None]) @ outputs


class ComponentProcess:
    """A process for each column of `outputs`, whose ratio is its mean under the evidence."""

    def __init__(self, basis: Basis, outputs: np.ndarray) -> None:
        self.basis, self.outputs = basis, outputs
        self.level = np.average(outputs, axis=0, weights=1 / basis.nugget)
        turned = basis.modes.T @ (outputs - self.level)
        self.ratios = _ratios(basis.spectrum, turned)
        self._gains = 1 / (basis.spectrum[:, None] + self.ratios)
        self.weights = basis.modes @ (self._gains * turned)
        self.amplitudes = (self._gains * turned**2).sum(axis=0) / max(len(outputs) - 1, 1)
        self._precisions = basis.modes**2 @ self._gains

    def mean(self, points: np.ndarray) -> np.ndarray:
        return self.level + self.basis.kernel(points, self.basis.inputs) @ self.weights

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of its error, both (q, p)."""
        basis = self.basis
        cross = basis.kernel(points, basis.inputs)
        explained = (cross @ basis.modes) ** 2 @ self._gains
        doubt = np.maximum(basis.kernel.diagonal(points)[:, None] - explained, 0)
        return self.level + cross @ self.weights, self.amplitudes * doubt

    def linearise(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean at one point, and its Jacobian (p, d)."""
        values, gradients = self.basis.kernel.with_gradient(point, self.basis.inputs)
        return self.level + values @ self.weights, self.weights.T @ gradients

    def held_out_errors(self) -> np.ndarray:
        """Each run less its prediction from the others."""
        return self.weights / self._precisions

    def noise(self, nugget: float) -> np.ndarray:
        """The held-out errors without the process's own, as they would be under `nugget`."""
        return self.weights * np.sqrt(self.ratios * nugget / self._precisions)


def regress(
    inputs: np.ndarray,
    values: np.ndarray,
    nugget: tuple[float, float],
    tuned: int,
    evaluations: int = 60,
) -> ComponentProcess:
    """A process for `values` (n,) whose noise is alike everywhere, tuned to the first rows.

    `nugget` is the centre and the spread of a prior for its logarithm.
    """
    prior, centred = Hyperprior.of(inputs.shape[1], [nugget]), values[:tuned, None] - values.mean()
    pattern = np.ones((1, len(centred)))
    logs = fit_hyperparameters(prior, inputs[:tuned], centred, pattern, 1.0, None, evaluations)
    kernel, (weight,) = prior.unpack(logs)
    basis = Basis(kernel, inputs, np.full(len(inputs), weight + 1e-9))
    return ComponentProcess(basis, values[:, None])


def _ratios(spectrum: np.ndarray, turned: np.ndarray) -> np.ndarray:
    # The last mode is the level, which says nothing about the noise.
    totals = spectrum[:-1] + np.exp(_LOG_RATIOS)[:, None]
    misfits = np.maximum(1 / totals @ turned[:-1] ** 2, 1e-300)
    costs = (len(spectrum) - 1) * np.log(misfits) + np.log(totals).sum(axis=1)[:, None]
    evidence = np.exp((costs.min(axis=0) - costs) / 2)
    return np.exp(_LOG_RATIOS @ evidence / evidence.sum(axis=0))
