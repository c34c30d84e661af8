"""Recover the four coefficients from the counts of one evacuation of 1,000 people.

`calib.calibrate` has 60 runs of the noisy simulator. The reference minimises the same loss on the
exact expected counts, from several starts and with no limit on evaluations.
"""

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

import calib
from simulators.evacuation import REVEALED, Evacuation

BUDGET = 60
COUNTS = ("arrivals", "occupancy")


def long_fit(simulator: Evacuation, observed: dict, rng: np.random.Generator) -> dict[str, float]:
    names = list(simulator.parameters)
    low, high = np.transpose(list(simulator.parameters.values()))
    counts = {name: observed[name].to_numpy(float).ravel() for name in COUNTS}

    def residuals(point: np.ndarray) -> np.ndarray:
        mean = simulator.expected(dict(zip(names, point, strict=True)))
        return np.concatenate(
            [(mean[n].to_numpy().ravel() - y) / np.sqrt(np.mean(y**2)) for n, y in counts.items()]
        )

    starts = [list(REVEALED.values()), *rng.uniform(low, high, (2, len(names)))]
    fits = [least_squares(residuals, start, bounds=(low, high)) for start in starts]
    return dict(zip(names, min(fits, key=lambda fit: fit.cost).x, strict=True))


def error(found: dict[str, float]) -> float:
    return float(np.sqrt(np.mean([(found[name] - true) ** 2 for name, true in REVEALED.items()])))


def run(samples: int) -> pd.DataFrame:
    simulator, rows = Evacuation(), []
    for seed in range(samples):
        outputs = simulator(REVEALED, 1_000_000 + seed)
        observed = {name: outputs[name] for name in COUNTS}
        fit = calib.calibrate(
            simulator, simulator.parameters, observed, budget=BUDGET, seed=seed, store=":memory:"
        )
        reference = long_fit(simulator, observed, np.random.default_rng(seed))
        rows.append((len(fit.runs), error(fit.best), error(reference)))
    table = pd.DataFrame(rows, columns=["runs", "calibrate RMSE", "least squares RMSE"])
    table = pd.concat([table, table.agg(["mean", "median"])]).rename_axis("data set")
    return table.assign(ratio=table["calibrate RMSE"] / table["least squares RMSE"])
