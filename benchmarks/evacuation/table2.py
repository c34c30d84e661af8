"""The experiment of Iizuka and Hato (2020), repeated over many samples."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from simulators.evacuation import REVEALED, STATED, Estimates, estimate, small_town

DEADLINE = 25
BIAS = ["origin_stay", "family_stay"]
TRUTH = pd.Series(
    REVEALED
    | {f"{name} (stated)": STATED[name] - REVEALED[name] for name in BIAS}
    | {"scale (stated)": 1.0}
)
PAPER_RMSE = {"stated": 0.335, "revealed": 0.200, "pooled": 0.147, "weighted": 0.103}
MODEL = small_town()


def survey(seed: int, size: int = 1) -> tuple[pd.DataFrame, pd.DataFrame]:
    """300 survivors out of 1,000 revealed paths, and 200 stated paths, all times `size`."""
    rng = np.random.default_rng([size, seed])
    everyone = MODEL.solve(REVEALED).sample({0: 1000 * size}, rng)
    in_time = everyone["node"].isin(MODEL.shelters) & (everyone["step"] <= DEADLINE)
    asked = rng.choice(everyone["person"][in_time].unique(), 300 * size, replace=False)
    stated = MODEL.solve(STATED).sample({0: 200 * size}, rng)
    stated["person"] += 1000 * size
    return everyone[everyone["person"].isin(asked)], stated


def fit(method: str, revealed: pd.DataFrame, stated: pd.DataFrame) -> Estimates:
    match method:
        case "stated":
            return estimate(MODEL, stated=stated)
        case "revealed":
            return estimate(MODEL, revealed)
        case "revealed, conditioned":
            return estimate(MODEL, revealed, survived_by=DEADLINE)
        case "weighted to step 30":  # the other reading of the paper's "remaining time"
            return estimate(MODEL, revealed, stated, bias=BIAS, estimator="weighted")
    return estimate(MODEL, revealed, stated, bias=BIAS, survived_by=DEADLINE, estimator=method)


def repeat(methods: Iterable[str], samples: int, size: int = 1) -> pd.DataFrame:
    """A row for each sample and method, a column for each measure."""
    rows = {}
    for seed in range(samples):
        data = survey(seed, size)
        for method in methods:
            rows[method, seed] = _measures(fit(method, *data))
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["method", "seed"])


def _measures(fit: Estimates) -> dict[str, float]:
    table = fit.table
    error = table["estimate"] - TRUTH[table.index]
    covered = error.abs() <= 1.96 * table["standard_error"]
    return {
        **table["estimate"],
        **table["t_value"].add_prefix("t: "),
        **covered.astype(float).add_prefix("coverage: "),
        "paths": fit.paths,
        "null log-likelihood": fit.null_log_likelihood,
        "log-likelihood": fit.log_likelihood,
        "rho-squared": fit.rho_squared,
        "coverage": covered[list(REVEALED)].mean(),
        "RMSE": np.sqrt(np.mean(error[list(REVEALED)] ** 2)),
    }


def run(samples: int) -> pd.DataFrame:
    methods = [*PAPER_RMSE, "weighted to step 30", "conditioned", "revealed, conditioned"]
    runs = repeat(methods, samples)[lambda table: _in_reading_order(table.columns)]
    by_method = runs.groupby("method", sort=False)
    table = by_method.mean()
    table["standard error of RMSE"] = by_method["RMSE"].sem()
    table["RMSE / pooled"] = table["RMSE"] / table["RMSE"]["pooled"]
    table["paper's RMSE"] = pd.Series(PAPER_RMSE)
    return table.T


def _in_reading_order(measures: Iterable[str]) -> list[str]:
    first = [prefix + name for prefix in ("", "t: ", "coverage: ") for name in TRUTH.index]
    return first + [name for name in measures if name not in first]
