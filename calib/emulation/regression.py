"""Learning a Gaussian process's hyperparameters from runs, as every model of them does."""

import numpy as np

from calib.support.arrays import Array
from surrogates.gaussian_process.likelihood import Hyperprior, fit_hyperparameters
from surrogates.gaussian_process.posterior import Posterior, independent_outputs, principal_scores

_COMPONENTS = 20  # of the responses; further ones hardly move the kernel
_MOST_WEIGHT = 12  # in independent outputs, or the hyperprior would count for nothing
_QUICK_RUNS = 100  # with more, each evaluation of the likelihood is dear and changes less
_EVALUATIONS = 15


def tune(
    prior: Hyperprior, inputs: Array, responses: Array, patterns: Array, start: Array | None = None
) -> Array:
    """The most probable hyperparameters for `responses` (n, m). A cold start gets longer."""
    most = max(2 * _QUICK_RUNS, min(2 * inputs.shape[1], 600))
    rows = np.sort(np.random.default_rng(0).permutation(len(inputs))[:most])
    scores = principal_scores(responses[rows] - responses[rows].mean(axis=0), _COMPONENTS)
    weight = min(2 * independent_outputs(scores), _MOST_WEIGHT) if scores.shape[1] > 1 else 1.0
    evaluations = _EVALUATIONS * (1 + (start is None)) - 5 * (len(rows) > _QUICK_RUNS)
    return fit_hyperparameters(
        prior, inputs[rows], scores, patterns[:, rows], weight, start, evaluations
    )


def regress(
    inputs: Array, values: Array, nugget: tuple[float, float], logs: Array | None = None
) -> tuple[Posterior, Array]:
    """A process for `values` (n,) whose noise is alike everywhere, and its hyperparameters.

    `nugget` is the centre and the spread of a prior for its logarithm. Given `logs` are kept.
    """
    prior, pattern = Hyperprior.of(inputs.shape[1], [nugget]), np.ones((1, len(inputs)))
    logs = tune(prior, inputs, values[:, None], pattern) if logs is None else logs
    kernel, mixture = prior.unpack(logs)
    return Posterior(kernel, inputs, values[:, None], mixture @ pattern), logs
