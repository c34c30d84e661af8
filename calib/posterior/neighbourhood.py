"""The runs that bear on the posterior, and a Gaussian process that trusts the near ones most."""

import numpy as np
from scipy.linalg import eigh

from calib.arrays import Array
from calib.space.space import Space
from surrogates.component_process import Basis, ComponentProcess
from surrogates.gaussian_process.likelihood import Hyperprior, fit_hyperparameters

MOST_SAMPLED = 30  # parameters; above this the posterior is linearised

_FARTHEST = 200.0  # in remoteness
_MOST_TUNED = 160  # runs from which hyperparameters are learned


class Neighbourhood:
    """A run's remoteness is its excess chi-square, as a multiple of `reach`.

    Attributes:
        rows: Which of the given runs are used.
        weights: How much each says about the noise where the posterior lies.
        count: How many runs of equal weight they are worth.
        nugget: The nugget there.
        trust: How much each says about the mean.
    """

    def __init__(
        self, space: Space, points: Array, excess: Array, reach: float, noisy: bool
    ) -> None:
        self._space, self._noisy, self.reach = space, noisy, reach
        self.rows = np.flatnonzero(excess <= _FARTHEST * reach)
        self._remoteness = excess[self.rows] / reach
        self.weights = 1 / (1 + self._remoteness**2)
        self.points = points[self.rows]
        self.count = float(self.weights.sum() ** 2 / (self.weights @ self.weights))
        self.centre = self.average(self.points)
        self.axes = self._principal_axes() if space.dimension <= MOST_SAMPLED else None
        self.unit = space.spread

    def inputs(self, points: Array) -> Array:
        scores = (points - self.centre) / self.unit
        return scores if self.axes is None else scores @ self.axes

    def average(self, values: Array) -> Array:
        """Over the runs, as near the posterior."""
        return self.weights @ values / self.weights.sum()

    def held_out_errors(self, outputs: Array) -> Array:
        return self.basis.held_out_errors(outputs - self.average(outputs), self.weights)

    def signal(self, process: ComponentProcess) -> Array:
        """The variance of each of the process's means, over the runs."""
        fitted = process.mean(self.basis.inputs)
        return self.average((fitted - self.average(fitted)) ** 2)

    def by_coordinate(self, jacobian: Array) -> Array:
        """A Jacobian in the inputs, as one in the cube's coordinates."""
        return (jacobian if self.axes is None else jacobian @ self.axes.T) / self.unit

    def fit(self, scores: Array) -> None:
        """Tune the process to the leading components of the outputs, `scores` (n, *)."""
        inputs, dimension = self.inputs(self.points), self._space.dimension
        nuggets = [(-3.0, 3.0) if self._noisy else (-10.0, 4.0), (-7.0, 3.0), (-7.0, 3.0)]
        prior = Hyperprior.of(dimension, nuggets)
        patterns = self._remoteness ** np.arange(3)[:, None]
        most = max(_MOST_TUNED, min(2 * dimension, 400))
        tuned = np.random.default_rng(0).permutation(len(inputs))[:most]
        weight = min(scores.shape[1], 6)
        logs = fit_hyperparameters(
            prior, inputs[tuned], scores[tuned], patterns[:, tuned], weight, None, 30
        )
        kernel, mixture = prior.unpack(logs)
        mixture[0] += 1e-9
        self.basis = Basis(kernel, inputs, mixture @ patterns)
        usual = self._remoteness if self._noisy else np.full(len(inputs), dimension / self.reach)
        self.nugget = float(mixture @ np.median(usual.clip(max=1)) ** np.arange(3))
        self.trust = np.minimum(self.nugget / self.basis.nugget, 1)

    def _principal_axes(self) -> Array:
        offsets = (self.points - self.centre) / self._space.spread
        # A search that has converged leaves a heap of runs at one point, which shows no shape.
        weights = np.sqrt(self.weights) * (self._noisy | (self._remoteness > 1e-3)) + 1e-9
        variances, axes = eigh((offsets.T * weights) @ offsets / weights.sum())
        return axes / np.sqrt(np.maximum(variances, 1e-4 * variances[-1]) + 1e-16)
