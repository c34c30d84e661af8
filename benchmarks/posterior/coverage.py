"""How often intervals of level 0.9 hold the truth, and how wide they are beside the reference's."""

from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

import calib
from benchmarks.common import cached
from benchmarks.posterior.problems import PROBLEMS, Problem

_ENDS = [0.05, 0.95]


@cache
def problem(name: str) -> Problem:
    return PROBLEMS[name]()


def fit(name: str, number: int, **options: Any) -> calib.Result:
    task = problem(name)
    options = {"budget": 100, "noise": task.noise, "seed": number} | options
    observed = task.data_set(number)[1]
    return calib.calibrate(
        task.simulator, task.parameters, observed, store=":memory:", progress=False, **options
    )


def intervals(name: str, number: int) -> Any:
    """In the cube's coordinates, where a log range is measured by ratios. Then `best`."""
    result = fit(name, number)
    ends = np.quantile(result.inference.points(1000), _ENDS, axis=0)
    return [*ends.tolist(), result.history.space.encode(result.best).tolist()]


def reference(name: str, number: int) -> Any:
    def compute() -> Any:
        draws = problem(name).reference(problem(name).data_set(number)[1])
        return np.quantile(draws, _ENDS, axis=0).tolist()

    return cached(f"posterior/{name}/reference-{number}", compute)


def measure(names: list[str], sets: int, fresh: bool) -> pd.DataFrame:
    rows = {}
    for name in names:
        truths = np.array([problem(name).data_set(number)[0] for number in range(sets)])
        exact = np.array([reference(name, number) for number in range(sets)])
        found = np.array(
            [
                cached(f"posterior/{name}/{number}", partial(intervals, name, number), fresh=fresh)
                for number in range(sets)
            ]
        )
        found, best = found[:, :2], found[:, 2]
        held, exact_held = ((e[:, 0] <= truths) & (truths <= e[:, 1]) for e in (found, exact))
        ratios = np.diff(found, axis=1) / np.diff(exact, axis=1)
        rows[name] = {
            "coverage": held.mean(),
            "standard error": held.mean(axis=1).std() / np.sqrt(sets),
            "lowest parameter": held.mean(axis=0).min(),
            "reference's coverage": exact_held.mean(),
            "mean width ratio": ratios.mean(),
            "best inside all": ((found[:, 0] <= best) & (best <= found[:, 1])).all(axis=1).mean(),
            "median": np.median(ratios),
        }
    return pd.DataFrame(rows).T
