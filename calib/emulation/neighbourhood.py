"""The runs of a noisy simulator that bear on the posterior, and how far each is trusted."""

import numpy as np
from scipy import special
from scipy.linalg import eigh

from calib.emulation.emulator import Emulator
from calib.emulation.frame import Frame, wide_ranges
from calib.emulation.regression import Regression
from calib.problem.space.space import Space
from calib.support.arrays import Array
from surrogates.gaussian_process.likelihood import Hyperprior

CLOSE_WEIGHT = 0.2  # that of a run at a remoteness of two

_FARTHEST = 200.0  # in remoteness
# The nugget has two parts, which go with remoteness to these powers. Their logarithms have normal
# priors, of these centres and spreads.
_POWERS = np.array([0, 1.5])
_NUGGETS = [(-3.0, 3.0), (-7.0, 3.0)]
_RUNS_TO_TURN = 2  # for each parameter: fewer show no shape
# The least variance of the runs along an axis, beside the largest. Precise outputs leave a cloud
# 10,000 times thinner than it is long, and the slopes across it must still be seen.
_THINNEST = 1e-8


class Neighbourhood:
    """Weighs runs by their `remoteness`: an excess chi-square, where one is the posterior's edge.

    Attributes:
        rows: Which of the given runs are used.
        weights: How much each says about the noise where the posterior lies.
        close: Which are close enough to stand for that noise alone; at least half.
        count: The effective sample size.
        spare: The degrees of freedom left to measure the noise, once the slopes are known.
    """

    def __init__(self, points: Array, remoteness: Array) -> None:
        self.rows = np.flatnonzero(remoteness <= _FARTHEST)
        self.points, self.remoteness = points[self.rows], remoteness[self.rows]
        self.weights = 1 / (1 + self.remoteness**2)
        self.close = self.weights >= min(CLOSE_WEIGHT, np.median(self.weights))
        self.count = float(self.weights.sum() ** 2 / (self.weights @ self.weights))
        self.spare = max(self.count - points.shape[1], 3)

    def average(self, values: Array) -> Array:
        return self.weights @ values / self.weights.sum()

    def variance(self, values: Array) -> Array:
        return self.average((values - self.average(values)) ** 2)


class LocalEmulator(Emulator):
    """Tuned to `responses` (n, *) of the runs `near`, with a nugget that grows with remoteness.

    Attributes:
        nugget: That of a typical run near the posterior.
        trust: (n,) how much each run says about the mean, beside that one.
        unfitted: The share of the noise that the process does not follow.
        held_out: The variance of a typical leave-one-out residual, in the units of the nugget.
    """

    def __init__(self, space: Space, near: Neighbourhood, responses: Array) -> None:
        self.near, frame = near, Frame.of(space, wide_ranges(space))
        frame = frame.moved(near.average(frame.inputs(near.points)))
        inputs, patterns = frame.inputs(near.points), near.remoteness ** _POWERS[:, None]
        axes = _axes(inputs, near) if len(inputs) > _RUNS_TO_TURN * space.dimension else None
        prior = Hyperprior.of(space.dimension, _NUGGETS)
        regression = Regression(prior, inputs, patterns, axes)
        logs = regression.tune(responses)
        super().__init__(frame, process := regression.condition(responses, logs))
        usual = np.quantile(near.remoteness, 0.5, weights=near.weights, method="inverted_cdf")
        self.nugget = float(prior.unpack(logs)[1] @ min(usual, 1) ** _POWERS)
        self.trust = np.minimum(self.nugget / process.nugget, 1)
        self.unfitted = float(near.average(process.nugget * process.precisions))
        self.held_out = float(near.average(np.sqrt(process.precisions)) ** -2)

    def errors(self, values: Array) -> Array:
        """The leave-one-out residuals of `values` (n, *), each scaled to a typical one's size."""
        return self.process.given(values).noise(self.held_out)


def _axes(inputs: Array, near: Neighbourhood) -> Array:
    """The principal axes of the runs, along which a ridge is straight."""
    variances, axes = eigh((inputs.T * near.weights) @ inputs / near.weights.sum())
    # Only half way to round: a thin cloud of runs does not make the outputs rough across it.
    variances = np.maximum(variances, _THINNEST * variances[-1]) + 1e-16
    return axes / (variances * variances[-1]) ** 0.25


def small_sample_factor(degrees_of_freedom: float) -> float:
    """What a variance from few samples is multiplied by for a 90% interval to be Student's."""
    return float(special.stdtrit(degrees_of_freedom, 0.95) / special.ndtri(0.95)) ** 2
