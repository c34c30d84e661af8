"""Learning a Gaussian process's hyperparameters from runs, as every model of them does."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calib.emulation.turned import TurnedKernel
from calib.support.arrays import Array
from surrogates.gaussian_process.likelihood import Hyperprior, fit_hyperparameters
from surrogates.gaussian_process.posterior import Posterior, independent_outputs, principal_scores

_COMPONENTS = 20  # of the responses; further ones hardly move the kernel
_MOST_WEIGHT = 12  # in independent outputs, or the hyperprior would count for nothing
_QUICK_RUNS = 100  # with more, each evaluation of the likelihood is dear and changes less
_EVALUATIONS = 15
_MOST_EVALUATIONS = 100  # with one for each input; by then the likelihood has stopped rising
_FREE_TREND = 30  # times the metric: about twenty times the variance of the Matern term's slopes


@dataclass(frozen=True)
class Regression:
    """On runs at `inputs` (n, d), whose nugget is a learned mixture of the `patterns` (*, n).

    The kernel lies along the columns of `axes`, if there are any, and else along the inputs.
    If it `extrapolates`, it is tuned for longer and its linear trend is all but free. Otherwise the
    Matern term may carry the slopes, which then fade away from the runs.
    """

    prior: Hyperprior
    inputs: Array
    patterns: Array
    axes: Array | None = None
    extrapolates: bool = False

    @classmethod
    def with_even_noise(cls, inputs: Array, nugget: tuple[float, float]) -> Self:
        """`nugget` is the centre and the spread of a prior for its logarithm."""
        return cls(Hyperprior.of(inputs.shape[1], [nugget]), inputs, np.ones((1, len(inputs))))

    def tune(self, responses: Array, start: Array | None = None) -> Array:
        """The most probable hyperparameters for `responses` (n, m). A cold start gets longer."""
        inputs = self.inputs if self.axes is None else self.inputs @ self.axes
        most = max(2 * _QUICK_RUNS, min(2 * inputs.shape[1], 600))
        rows = np.sort(np.random.default_rng(0).permutation(len(inputs))[:most])
        scores = principal_scores(responses[rows] - responses[rows].mean(axis=0), _COMPONENTS)
        weight = min(2 * independent_outputs(scores), _MOST_WEIGHT) if scores.shape[1] > 1 else 1.0
        evaluations = _EVALUATIONS * (1 + (start is None)) - 5 * (len(rows) > _QUICK_RUNS)
        if self.extrapolates:
            evaluations = max(evaluations, min(inputs.shape[1], _MOST_EVALUATIONS))
        return fit_hyperparameters(
            self.prior, inputs[rows], scores, self.patterns[:, rows], weight, start, evaluations
        )

    def condition(self, responses: Array, logs: Array) -> Posterior:
        kernel, mixture = self.prior.unpack(logs)
        if self.extrapolates:
            kernel = replace(kernel, slopes=kernel.slopes + _FREE_TREND * kernel.metric)
        kernel = kernel if self.axes is None else TurnedKernel.of(kernel, self.axes)
        return Posterior(kernel, self.inputs, responses, mixture @ self.patterns)
