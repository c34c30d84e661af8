"""The hyperparameters of a `SeedKernel`, by maximum a posteriori.

In order they are the `Hyperprior`'s logarithms and then, for a noisy simulator, the logarithms of
the seed effect's four sizes and its roughness, its trend, and the settings of the `Chaos`.
"""

from functools import partial

import numpy as np

from calib.emulation.policy.chaos import Chaos
from calib.emulation.policy.kernel import MOST_GROWTH, SeedKernel
from calib.support.arrays import Array
from surrogates.gaussian_process.kernel import CONSTANT, matern
from surrogates.gaussian_process.likelihood import Hyperprior, most_probable, profiled_cost
from surrogates.gaussian_process.posterior import independent_outputs, principal_scores

# Centres and spreads: of the slopes, fewer than a calibration's residuals have, and the metric;
# of the seed effect's level, linear, curved and scatter terms, and its roughness.
_SHAPE = [(-1.0, 2.0), (-1.0, 1.2)]
_EFFECT = [(-3.0, 4.0), (-4.0, 3.0), (-4.0, 3.0), (-5.0, 3.0), (1.0, 1.0)]
_TREND_SPREAD = 0.6
_EVALUATIONS = 30


class Tuner:
    """For the runs at `inputs`. Outputs are (n, p)."""

    def __init__(self, inputs: Array, noisy: bool, chaos: Chaos) -> None:
        self.inputs, self._x, self._noisy, self._chaos = inputs, inputs[:, :-2], noisy, chaos
        dimension = self._x.shape[1]
        self._usual = usual = Hyperprior.of(dimension, [(-5.0, 3.0) if noisy else (-13.0, 3.0)])
        trend = [(0.0, _TREND_SPREAD / dimension**0.5)] * dimension
        rows = [*_SHAPE, *np.transpose([usual.centres, usual.spreads])[2:]]
        rows += [*_EFFECT, *trend, *chaos.prior()] if noisy else []
        self.centres, self._spreads = np.array(rows).T
        self._cuts = np.cumsum([len(usual.centres), len(_EFFECT), dimension])

    def kernel(self, settings: Array) -> SeedKernel:
        logs, sizes, trend, drawn = np.split(settings, self._cuts)
        usual, (floor,) = self._usual.unpack(logs)
        if not self._noisy:
            trend, drawn = 0 * usual.slopes, self._chaos.prior()[:, 0]
        chaos = self._chaos.features, self._chaos.shares(drawn)
        return SeedKernel(usual.slopes, usual.metric, floor, trend, *chaos, *np.exp(sizes))

    def fit(self, start: Array, outputs: Array) -> Array:
        scores = principal_scores(outputs - outputs.mean(axis=0))
        if not scores.size:
            return start
        size = len(scores) * independent_outputs(scores)
        cost = partial(self.cost, scores=scores)
        return most_probable(cost, self.centres, self._spreads, start, size, _EVALUATIONS)

    def cost(self, settings: Array, scores: Array) -> tuple[float, Array]:
        """The negative log likelihood, and its gradient. `pull` is that in each covariance."""
        kernel, inputs, x = self.kernel(settings), self.inputs, self._x
        squares, linear = kernel.square_distances(x, x), (x * kernel.slopes) @ x.T
        (smooth, decay), (rough, rough_decay) = matern(squares), matern(kernel.rough * squares)
        rho, nugget = kernel.correlation(inputs, inputs), kernel.nugget(inputs)
        grown = np.outer(kernel.growth(x), kernel.growth(x))
        effect = grown * kernel.shape(linear, rough)
        covariance = CONSTANT + linear + smooth + kernel.quadratic(x, x) + rho * effect
        covariance += grown * kernel.shape(linear, smooth)
        value, pull = profiled_cost(covariance, nugget, scores, independent_outputs(scores))
        by_shape = pull * grown * (1 + rho)
        by_smooth = kernel.curved * pull * grown
        by_rough = by_smooth * rho
        by_slope = kernel.slopes * (x * ((pull + kernel.linear * by_shape) @ x)).sum(axis=0)
        roughened = kernel.rough * by_rough * rough_decay
        bent = (pull + by_smooth) * decay + roughened
        by_metric = kernel.metric * ((x * (bent @ x)).sum(axis=0) - bent.sum(axis=1) @ x**2)
        gradient = [by_slope.sum(), by_metric.sum(), kernel.floor * pull.trace()]
        gradient += [by_slope + by_metric, by_metric]
        if self._noisy:
            terms = kernel.level * by_shape, kernel.linear * by_shape * linear
            by_run = [term.sum(axis=1) for term in (*terms, by_smooth * smooth + by_rough * rough)]
            by_run.append(pull.diagonal() * (nugget - kernel.floor))
            by_trend = 2 * (sum(by_run) * (abs(x @ kernel.trend) < MOST_GROWTH)) @ x
            by_rho, features = pull * effect, kernel.drawn(inputs)
            whole = (by_rho * rho)[inputs[:, -2] >= 0].sum()
            by_feature = kernel.shares[:-1] * ((features * (by_rho @ features)).sum(axis=0) - whole)
            gradient += [np.sum(by_run, axis=1), -np.vdot(roughened, squares) / 2, by_trend]
            gradient.append(by_feature @ self._chaos.design)
        return value, np.hstack(gradient)
