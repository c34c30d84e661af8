"""Forecasts of the next four weeks in three Italian regions, scored against what came.

The weighted interval score (Bracher, Ray, Gneiting and Reich 2021) is taken on log(1 + count), so
that every region and series counts alike. Lower is better.
"""

import numpy as np
import pandas as pd

from benchmarks.peers import Array
from benchmarks.trust import italy
from benchmarks.trust.case import Case

ORIGINS = (14, 20, 26, 32)  # weeks of data
AHEAD = 4

_REGIONS = 3
_LEVELS = (0.5, 0.8, 0.9)

Bands = dict[float, Array]  # by level: the low end, median and high end of each held-out count


def case(weeks: int) -> Case:
    return italy.case(_REGIONS, weeks, ahead=AHEAD)


def later(weeks: int) -> Array:
    return np.concatenate([one[weeks:] for one in italy.counts(_REGIONS, weeks + AHEAD).values()])


def score(bands: Bands, seen: Array) -> dict[str, float]:
    seen, logs = np.log1p(seen), {level: np.log1p(band) for level, band in bands.items()}
    total = np.abs(seen - logs[0.9][1]) / 2
    for level, (low, _, high) in logs.items():
        total += (1 - level) / 2 * (high - low) + np.abs(seen - seen.clip(low, high))
    low, _, high = logs[0.9]
    return {
        "interval score": float(total.mean() / (len(bands) + 0.5)),
        "90% coverage": float(np.mean((low <= seen) & (seen <= high))),
    }


def from_draws(case: Case, draws: pd.DataFrame) -> Bands:
    rng = np.random.default_rng(0)
    counts = [
        np.concatenate([case.errors[name].draw(m[-AHEAD:], rng) for name, m in means.items()])
        for means in map(case.mean, draws.to_numpy())
    ]
    return {
        level: np.quantile(counts, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0)
        for level in _LEVELS
    }


def from_calib(case: Case, budget: int, seed: int, runs: int) -> Bands:
    forecast = case.calibrate(budget, seed).forecast(case.simulator, n=runs)
    wanted = [
        (name, week)
        for name, values in case.observed.items()
        for week in np.flatnonzero(np.isnan(values))
    ]
    tables = {level: forecast.bands(level).set_index(["output", "index"]) for level in _LEVELS}
    return {
        level: table.loc[wanted, ["low", "median", "high"]].to_numpy(float).T
        for level, table in tables.items()
    }
