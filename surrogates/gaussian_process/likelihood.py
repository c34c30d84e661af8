"""Hyperparameters by maximum a posteriori.

With K = kernel + diag(nugget), and the amplitude profiled out, the negative log likelihood of the
centred outputs Y is

    weight / 2 * ((n - 1) log tr(Y' K^-1 Y) + log det K)

where `weight` is how many independent outputs Y is worth. The nugget is a learned mixture of fixed
patterns, such as "every run alike" and "the runs far from the place of interest".
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from surrogates.gaussian_process.kernel import Kernel

Normal = tuple[float, float]  # a centre and a spread

JITTER = 1e-12  # relative to the largest covariance


@dataclass(frozen=True)
class Hyperprior:
    """Independent normal priors on the logarithms that `unpack` reads.

    In order: the slope variance, the metric, the weight of each nugget pattern, the variance of
    curvatures if there are any, each input's relevance to all terms, and to the nonlinear ones.
    """

    dimension: int
    centres: np.ndarray
    spreads: np.ndarray
    curved: bool = False

    @classmethod
    def of(
        cls, dimension: int, nuggets: list[Normal], curvature: Normal | None = None
    ) -> "Hyperprior":
        """For inputs of unit spread. `nuggets` gives each pattern's log centre and spread."""
        rows = [(1.0, 2.0), (-1.0, 1.5), *nuggets, *([curvature] if curvature else [])]
        centres, spreads = np.transpose([*rows, *[(0.0, 0.7)] * (2 * dimension)])
        return cls(dimension, centres, spreads, curvature is not None)

    def selective(self) -> "Hyperprior":
        """For outputs that may well ignore some inputs: the same, with relevance left freer."""
        spreads = self.spreads.copy()
        spreads[-2 * self.dimension : -self.dimension] = 2.0
        return replace(self, spreads=spreads)

    def unpack(self, logs: np.ndarray) -> tuple[Kernel, np.ndarray]:
        """The kernel and the weights of the nugget patterns."""
        relevance, extra = logs[-2 * self.dimension :].reshape(2, -1)
        slopes = np.exp(logs[0] + relevance) / self.dimension
        metric = np.exp(logs[1] + relevance + extra) / self.dimension
        weights = np.exp(logs[2 : -2 * self.dimension])
        if not self.curved:
            return Kernel(slopes, metric), weights
        curvatures = weights[-1] * np.exp(relevance + extra) / self.dimension
        return Kernel(slopes, metric, curvatures=curvatures), weights[:-1]


def invert(covariance: np.ndarray, nugget: np.ndarray) -> tuple[np.ndarray, float]:
    """L^-1, where L L' = covariance + diag(nugget), and the log determinant."""
    jitter = JITTER * covariance.diagonal().max()
    for boost in 100.0 ** np.arange(7):
        matrix = covariance + np.diag(nugget + jitter * boost)
        factor, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
        if not failed:
            log_determinant = 2 * np.log(factor.diagonal()).sum()
            return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0], log_determinant
    raise np.linalg.LinAlgError("The covariance matrix is not positive definite.")


def profiled_cost(
    covariance: np.ndarray, nugget: np.ndarray, outputs: np.ndarray, weight: float
) -> tuple[float, np.ndarray]:
    """The negative log likelihood, and its derivative in each entry of K."""
    whitener, log_determinant = invert(covariance, nugget)
    precision = whitener.T @ whitener
    solved = precision @ outputs
    misfit, degrees = max(np.vdot(outputs, solved), 1e-300), len(outputs) - 1
    sensitivity = weight / 2 * (precision - degrees / misfit * (solved @ solved.T))
    return weight / 2 * (degrees * np.log(misfit) + log_determinant), sensitivity


def negative_log_likelihood(
    logs: np.ndarray,
    prior: Hyperprior,
    inputs: np.ndarray,
    outputs: np.ndarray,
    patterns: np.ndarray,
    weight: float,
) -> tuple[float, np.ndarray]:
    """The value and its gradient in `logs`."""
    kernel, mixture = prior.unpack(logs)
    covariance, decay = kernel.with_decay(inputs, inputs)
    cost, sensitivity = profiled_cost(covariance, mixture @ patterns, outputs, weight)
    by_slope = kernel.slopes * (inputs * (sensitivity @ inputs)).sum(axis=0)
    by_decay = sensitivity * decay
    by_metric = kernel.metric * (
        (inputs * (by_decay @ inputs)).sum(axis=0) - by_decay.sum(axis=1) @ inputs**2
    )
    parts = [by_slope.sum(), by_metric.sum(), mixture * (patterns @ sensitivity.diagonal())]
    if kernel.curvatures is not None:
        by_curvature = kernel.curvatures * (inputs**2 * (sensitivity @ inputs**2)).sum(axis=0)
        parts.append(by_curvature.sum())
        by_metric = by_metric + by_curvature
    return cost, np.hstack([*parts, by_slope + by_metric, by_metric])


def fit_hyperparameters(
    prior: Hyperprior,
    inputs: np.ndarray,
    outputs: np.ndarray,
    patterns: np.ndarray,
    weight: float,
    start: np.ndarray | None = None,
    evaluations: int = 60,
) -> np.ndarray:
    """The most probable logarithms, for centred `outputs` (n, p) and `patterns` (*, n)."""
    if len(inputs) < 3 or not outputs.any():
        return prior.centres
    return most_probable(
        lambda logs: negative_log_likelihood(logs, prior, inputs, outputs, patterns, weight),
        prior.centres,
        prior.spreads,
        prior.centres if start is None else start,
        weight * len(inputs),
        evaluations,
    )


def most_probable(
    cost: Callable[[np.ndarray], tuple[float, np.ndarray]],
    centres: np.ndarray,
    spreads: np.ndarray,
    start: np.ndarray,
    size: float,
    evaluations: int,
) -> np.ndarray:
    """Under independent normal priors, and the negative log likelihood of `size` numbers.

    `cost` gives that and its gradient.
    """

    # In units of the prior's spread, and per number, the first step is of a sensible size.
    def objective(scores: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = cost(centres + scores * spreads)
        return (value + scores @ scores / 2) / size, (gradient * spreads + scores) / size

    first, bounds = (start - centres) / spreads, [(-6, 6)] * len(centres)
    trials = max(evaluations // 5, 6)  # of one line search, whose failure ends the whole search
    options = {"maxfun": evaluations, "maxls": trials, "gtol": 0.1 / size, "ftol": 1e-5}
    found = minimize(objective, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return centres + found.x * spreads
