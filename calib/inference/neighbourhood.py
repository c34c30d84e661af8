"""The runs that bear on the posterior, and a Gaussian process that trusts the near ones most."""

import numpy as np
from scipy import special
from scipy.linalg import eigh

from calib.problem.space.space import Space
from calib.support.arrays import Array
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
        spare: How many of those are left to measure the noise, once the slopes are known.
        nugget: The nugget there.
        freedom: The share of their noise that the process does not follow.
        trust: How much each says about the mean.
    """

    def __init__(
        self, space: Space, points: Array, excess: Array, reach: float, noisy: bool
    ) -> None:
        self._space, self._noisy = space, noisy
        remoteness = excess / reach
        weights = 1 / (1 + remoteness**2)
        self.centre, self.unit = weights @ points / weights.sum(), space.spread
        few = space.dimension <= MOST_SAMPLED
        self.axes = self._principal_axes(points, remoteness) if few else None
        # Beside a long ridge, runs that fit badly are close by, and only they show its slopes.
        among = ((self.inputs(points) ** 2).mean(axis=1) < 3) & (remoteness > 1)
        among &= remoteness < _FARTHEST * np.median(remoteness[among]) if among.any() else False
        self.rows = np.flatnonzero((remoteness <= _FARTHEST) | among)
        self.points, self.weights = points[self.rows], weights[self.rows]
        self._remoteness = remoteness[self.rows].clip(max=_FARTHEST)
        self.count = float(self.weights.sum() ** 2 / (self.weights @ self.weights))
        self.spare = max(self.count - space.dimension, 3)

    def inputs(self, points: Array) -> Array:
        scores = (points - self.centre) / self.unit
        return scores if self.axes is None else scores @ self.axes

    def average(self, values: Array) -> Array:
        """Over the runs, as near the posterior."""
        return self.weights @ values / self.weights.sum()

    def mean(self, point: Array, outputs: Array) -> Array:
        """The process's mean of `outputs` (n, *) at `point`."""
        level = np.average(outputs, axis=0, weights=1 / self.basis.nugget)
        return level + self.basis.shares(self.inputs(point[None]))[0] @ (outputs - level)

    def held_out_errors(self, outputs: Array) -> Array:
        return self.basis.held_out_errors(outputs - self.average(outputs), self.weights)

    def doubt(self, point: Array) -> float:
        """The variance of the process's error at `point`, beside that of `held_out_errors`."""
        typical = self.average(self.basis.precision.diagonal() ** 0.5)
        return float(self.basis.doubt(self.inputs(point[None]))[0] * typical**2)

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
        # Exact outputs are their own remoteness, and a nugget that followed it would explain them.
        away = self._remoteness if self._noisy else (inputs**2).mean(axis=1)
        patterns = away ** np.arange(3)[:, None]
        most = max(_MOST_TUNED, min(2 * dimension, 400))
        tuned = np.random.default_rng(0).permutation(len(inputs))[:most]
        weight = min(scores.shape[1], 6)
        logs = fit_hyperparameters(
            prior, inputs[tuned], scores[tuned], patterns[:, tuned], weight, None, 30
        )
        kernel, mixture = prior.unpack(logs)
        mixture[0] += 1e-9
        self.basis = Basis(kernel, inputs, mixture @ patterns)
        usual = np.quantile(away, 0.5, weights=self.weights, method="inverted_cdf")
        self.nugget = float(mixture @ min(usual, 1) ** np.arange(3))
        self.freedom = float(self.average(self.basis.nugget * self.basis.precision.diagonal()))
        self.trust = np.minimum(self.nugget / self.basis.nugget, 1)

    def _principal_axes(self, points: Array, remoteness: Array) -> Array:
        offsets = (points - self.centre) / self.unit
        # A search that has converged leaves a heap of runs at one point, which shows no shape.
        weights = (self._noisy | (remoteness > 1e-3)) / (1 + remoteness**1.5) + 1e-30
        variances, axes = eigh((offsets.T * weights) @ offsets / weights.sum())
        # Only half way to round: a thin cloud of runs does not make the outputs rough across it.
        variances = np.maximum(variances, 1e-3 * variances[-1]) + 1e-16
        return axes / (variances * variances[-1]) ** 0.25


def small_sample_factor(freedom: float) -> float:
    """What a variance from few samples is multiplied by for a 90% interval to be Student's."""
    return float(special.stdtrit(freedom, 0.95) / special.ndtri(0.95)) ** 2
