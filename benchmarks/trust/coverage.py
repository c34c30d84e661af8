"""How often 90% intervals hold the truth when the errors are not simply what was stated.

Truths are drawn from the prior, so the exact posterior of the process that made the data covers
90%, and no reference is needed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import calib
from benchmarks.common import cached
from benchmarks.outside.case import generator
from benchmarks.peers import Array
from benchmarks.trust.errors import NegativeBinomial
from benchmarks.trust.models import DAYS, MODELS
from benchmarks.trust.prior import Prior

BUDGET = 80

_SD = 0.4  # of the oscillator's errors
_LAGS = np.abs(np.subtract.outer(DAYS, DAYS))


@dataclass(frozen=True)
class Problem:
    """`observe(curve, rng)` makes the data, and `noise()` is all that calib is told of how."""

    model: str
    observe: Callable[[Array, np.random.Generator], Array]
    noise: Callable[[], Any]
    output: Callable[[Array], Array] = np.asarray


def _overdispersed(curve: Array, rng: np.random.Generator) -> Array:
    return NegativeBinomial(2 * 25 ** rng.random()).draw(curve, rng)


def _correlated(curve: Array, rng: np.random.Generator) -> Array:
    return rng.multivariate_normal(curve, _SD**2 * rng.uniform(0, 0.95) ** _LAGS)


def _running_total(curve: Array, rng: np.random.Generator) -> Array:
    return rng.poisson(curve).cumsum().astype(float)


def _censored(curve: Array, rng: np.random.Generator) -> Array:
    """About half of the values are under the limit of 5, and are recorded as 5."""
    return np.maximum(curve * rng.lognormal(0, 0.5, len(curve)), 5)


def _with_outliers(curve: Array, rng: np.random.Generator) -> Array:
    """One value in ten has an error ten times as large."""
    return rng.normal(curve, _SD * np.where(rng.random(len(curve)) < 0.1, 10, 1))


def _with_misfit(curve: Array, rng: np.random.Generator) -> Array:
    """A smooth curve as large as the noise, whose length scale is a tenth of the series."""
    smooth = np.exp(-0.5 * (_LAGS / 4) ** 2)
    return rng.multivariate_normal(curve, _SD**2 * (smooth + np.eye(len(curve))))


PROBLEMS = {
    "dispersion": Problem("growth", _overdispersed, lambda: calib.NegativeBinomial()),
    "correlation": Problem(
        "oscillator", _correlated, lambda: calib.Normal(_SD, correlation=calib.Real(0, 0.95))
    ),
    "cumulative": Problem("growth", _running_total, lambda: None, output=np.cumsum),
    "censoring": Problem("decay", _censored, lambda: calib.LogNormal(0.5, below=5)),
    "outliers": Problem("oscillator", _with_outliers, lambda: calib.StudentT(_SD, df=4)),
    "misfit": Problem("oscillator", _with_misfit, lambda: calib.Normal(_SD)),
}


def data_set(name: str, number: int) -> tuple[Callable, dict[str, Any], pd.Series]:
    """The simulator, the other arguments of `calib.calibrate`, and the true parameters."""
    problem, rng = PROBLEMS[name], generator(name, number)
    model = MODELS[problem.model]
    prior, truth = Prior(model.blocks), model.truth(rng)

    def simulator(params: dict[str, Any]) -> dict[str, Array]:
        return {"y": problem.output(model.curve(prior.vector(params)))}

    observed = {"y": problem.observe(model.curve(truth), rng)}
    arguments = {"parameters": prior.parameters, "observed": observed, "noise": problem.noise()}
    return simulator, arguments, pd.Series(truth, prior.columns)


def covered(name: str, number: int, budget: int = BUDGET) -> dict[str, list[bool]]:
    """By parameter, whether its 90% interval holds the truth, and whether it holds `best`."""
    simulator, arguments, truth = data_set(name, number)
    fit = calib.calibrate(
        simulator, **arguments, budget=budget, seed=number, store=":memory:", progress=False
    )
    low, high = fit.posterior(1000)[truth.index].quantile([0.05, 0.95]).to_numpy()
    points = {"truth": truth, "best": pd.Series(fit.best)[truth.index]}
    return {key: ((low <= point) & (point <= high)).tolist() for key, point in points.items()}


def measure(names: Sequence[str], sets: int, budget: int, *, fresh: bool) -> pd.DataFrame:
    rows = {}
    for name in names:
        records = [
            cached(
                f"trust/coverage/{name}/{number}-{budget}",
                partial(covered, name, number, budget),
                fresh=fresh,
            )
            for number in range(sets)
        ]
        held = np.array([record["truth"] for record in records])
        rows[name] = {
            "coverage": held.mean(),
            "standard error": held.mean(axis=1).std() / np.sqrt(sets),
            "lowest parameter": held.mean(axis=0).min(),
            "best inside all": np.mean([all(record["best"]) for record in records]),
        }
    return pd.DataFrame(rows).T
