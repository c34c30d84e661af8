"""Hyperparameters by maximum a posteriori: the luck's, then the mean's, each with the other held.

`logs` are those of the usual kernel. `luck` is the logarithms of the shift, lift, tilt, bend and
scatter, relative to the amplitude, and then the trend. It is None for a deterministic simulator.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from calib.methods.bayesian.kernel import MOST_GROWTH, RunKernel
from calib.support.arrays import Array
from surrogates.gaussian_process.kernel import CONSTANT
from surrogates.gaussian_process.likelihood import Hyperprior, fit_hyperparameters, profiled_cost
from surrogates.gaussian_process.posterior import independent_outputs, principal_scores

_CENTRES, _SPREADS = np.transpose([(-2.0, 4.0), (-3.0, 4.0), (-4.0, 3.0), (-4.0, 3.0), (-5.0, 3.0)])
_SIZES = len(_CENTRES)
_TREND_SPREAD = 0.6
_EVALUATIONS = 25


class Learner:
    """For the runs at `inputs`. Outputs are (n, p)."""

    def __init__(self, inputs: Array, noisy: bool) -> None:
        self._inputs, self._coordinates, self._noisy = inputs, inputs[:, :-1], noisy
        dimension = self._coordinates.shape[1]
        prior = Hyperprior.of(dimension, [(-5.0, 3.0) if noisy else (-13.0, 3.0)])
        centres, spreads = prior.centres.copy(), prior.spreads.copy()
        centres[:2], spreads[:2] = (-1.0, -1.0), (2.0, 1.2)  # less slope than residuals have
        self._prior = replace(prior, centres=centres, spreads=spreads)
        self._centres = np.append(_CENTRES, np.zeros(dimension))
        self._spreads = np.append(_SPREADS, np.full(dimension, _TREND_SPREAD / dimension**0.5))

    def first_guess(self) -> tuple[Array, Array | None]:
        return self._prior.centres, self._centres if self._noisy else None

    def kernel(self, logs: Array, luck: Array | None) -> RunKernel:
        usual, (floor,) = self._prior.unpack(logs)
        if luck is None:
            return RunKernel(usual.slopes, usual.metric, floor, np.zeros_like(usual.slopes))
        return RunKernel(usual.slopes, usual.metric, floor, luck[_SIZES:], *np.exp(luck[:_SIZES]))

    def fit_logs(self, logs: Array, luck: Array | None, outputs: Array) -> Array:
        kernel, inputs, coordinates = self.kernel(logs, luck), self._inputs, self._coordinates
        held = kernel(inputs, inputs) + np.diag(kernel.nugget(inputs) - kernel.floor)
        held -= kernel.with_decay(coordinates, coordinates)[0]
        scores = _scores(outputs)
        pattern, weight = np.ones((1, len(inputs))), independent_outputs(scores)
        return fit_hyperparameters(
            self._prior, coordinates, scores, pattern, weight, logs, _EVALUATIONS, held
        )

    def fit_luck(self, logs: Array, luck: Array, outputs: Array) -> Array:
        x, scores = self._coordinates, _scores(outputs)
        rest, terms = self._terms(logs)
        weight = independent_outputs(scores)

        def cost(deviations: Array) -> tuple[float, Array]:
            """The negative log posterior and its gradient, as in `fit_hyperparameters`."""
            sizes, trend = np.split(self._centres + deviations * self._spreads, [_SIZES])
            growth = np.exp(np.clip(x @ trend, -MOST_GROWTH, MOST_GROWTH))
            sized = terms * np.exp(sizes)[:, None, None]
            sized[1:] *= np.outer(growth, growth)
            value, pull = profiled_cost(rest + sized.sum(axis=0), np.zeros(len(x)), scores, weight)
            by_run = np.einsum("tij,ij->ti", sized, pull)
            by_trend = 2 * (by_run[1:].sum(axis=0) * (abs(x @ trend) < MOST_GROWTH)) @ x
            gradient = np.append(by_run.sum(axis=1), by_trend) * self._spreads + deviations
            return (value + deviations @ deviations / 2) / len(x), gradient / len(x)

        start, bounds = (luck - self._centres) / self._spreads, [(-5, 5)] * len(luck)
        options = {"maxfun": _EVALUATIONS, "maxls": 6, "gtol": 0.1 / len(x), "ftol": 1e-5}
        found = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return self._centres + found.x * self._spreads

    def _terms(self, logs: Array) -> tuple[Array, Array]:
        """The covariance without luck, and what each size of the luck multiplies."""
        kernel, x, inputs = self.kernel(logs, None), self._coordinates, self._inputs
        same, linear = inputs[:, -1:] == inputs[:, -1], (x * kernel.slopes) @ x.T
        matern = kernel.with_decay(x, x)[0] - CONSTANT - linear
        terms = [same, 1 + same, (1 + same) * linear, (1 + same) * matern, np.eye(len(x))]
        return kernel(inputs, inputs) + np.diag(kernel.nugget(inputs)), np.array(terms)


def reopened(luck: Array) -> Array:
    """A start with every kind of luck large. One that has shrunk has no gradient to grow by."""
    sizes, trend = np.split(luck, [_SIZES])
    return np.append(np.maximum(sizes, sizes.max() - 2), np.zeros_like(trend))


def _scores(outputs: Array) -> Array:
    return principal_scores(outputs - outputs.mean(axis=0))
