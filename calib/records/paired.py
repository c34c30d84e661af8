"""Means of runs, and differences between runs that share seeds, with 95% intervals."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from calib.records.runs import Run


def by_seed(runs: Iterable[Run]) -> dict[int, float]:
    """The objective of each usable run."""
    return {run.seed: run.objective for run in runs if run.usable and run.objective is not None}


def interval(values: ArrayLike, exact: bool = False) -> tuple[float, float, float]:
    """The mean, and the ends of its Student interval. NaN where too few values are given."""
    values = np.asarray(values, float)
    mean, count = float(values.mean()) if values.size else np.nan, values.size
    if exact:
        return mean, mean, mean
    reach = stdtrit(count - 1, 0.975) * values.std(ddof=1) / count**0.5 if count > 1 else np.nan
    return mean, float(mean - reach), float(mean + reach)


def differences(one: dict[int, float], other: dict[int, float]) -> list[float]:
    """`one` less `other`, for each seed that both have."""
    return [value - other[seed] for seed, value in one.items() if seed in other]
