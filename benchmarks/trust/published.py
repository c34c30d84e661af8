"""The published ODE models of `benchmarks.outside`, with their error sizes stated as noise."""

import numpy as np
from scipy.optimize import least_squares
from scipy.special import ndtri

from benchmarks import outside
from benchmarks.outside import published
from benchmarks.peers import Array
from benchmarks.trust.case import Case
from benchmarks.trust.errors import Normal
from benchmarks.trust.mcmc import jacobian
from benchmarks.trust.prior import Prior, flat

names = published.names

_RUNS = {"Okuonghae": 100_000, "Rahman": 100_000, "Raia": 30_000}  # a minute or so each


def case(name: str) -> Case:
    """The prior is flat in the logarithms, over the ranges of that benchmark's first seed."""
    given = published.case(name, 0)
    ends = {key: np.hstack([one.low, one.high]).tolist() for key, one in given.parameters.items()}
    return Case(
        name,
        Prior({key: flat(low, high, log=True) for key, (low, high) in ends.items()}),
        given.mean,
        given.observed,
        {output: Normal(sd) for output, sd in given.scale.items()},
        runs=_RUNS.get(name, 50_000),
        good_start=lambda: _refitted(given),
    )


def _refitted(given: outside.Case) -> Array:
    """The normal scores of the best fit near the published estimate, which may lie on bounds."""

    def residuals(point: Array) -> Array:
        return given.residuals(given.simulator(given.decode(point)))

    fit = least_squares(
        residuals,
        given.encode(given.solution),
        lambda point: jacobian(residuals, point, residuals(point)),
        bounds=(0, 1),
        max_nfev=400 if given.dimension < 20 else 50,
    )
    return ndtri(fit.x.clip(1e-4, 1 - 1e-4))
