"""calib in 40 runs against Covasim's own Optuna calibration in 200, on synthetic data.

Results are kept, so it can be stopped and continued. `--fresh-calib` repeats calib's side alone.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import covasim as cv
import numpy as np
import optuna
import pandas as pd

import calib
from benchmarks.common import cached
from examples.covasim.epidemic import DATES, PARAMETERS, build, simulate

Params = dict[str, float]

CALIB_RUNS, OPTUNA_RUNS = 40, 200
FRESH_SEEDS = range(2_000_000, 2_000_012)  # above any that Optuna may draw
LOW, HIGH = np.array(list(PARAMETERS.values())).T


def truth(data_set: int) -> Params:
    """A point from the middle 70% of each range."""
    shares = np.random.default_rng(data_set).uniform(0.15, 0.85, len(PARAMETERS))
    return dict(zip(PARAMETERS, (LOW + shares * (HIGH - LOW)).tolist(), strict=True))


def by_calib(data: pd.DataFrame, data_set: int) -> Params:
    options: dict[str, Any] = {"seed": data_set, "store": ":memory:", "progress": False}
    return calib.calibrate(simulate, PARAMETERS, data, budget=CALIB_RUNS, **options).best


def by_optuna(data: pd.DataFrame, data_set: int, reseed: bool) -> Params:
    """With Covasim's own measure of fit, and on one worker, so each trial informs the next."""
    ranges = {name: [(low + high) / 2, low, high] for name, (low, high) in PARAMETERS.items()}
    calibration = cv.Calibration(
        build({name: values[0] for name, values in ranges.items()}, seed=data_set),
        ranges,
        custom_fn=_set_interventions,
        data=data.cumsum().add_prefix("cum_").set_axis(DATES.date),
        total_trials=OPTUNA_RUNS,
        n_workers=1,
        reseed=reseed,
        die=True,
        verbose=False,
    )
    calibration.calibrate(verbose=False, sampler=optuna.samplers.TPESampler(seed=data_set))
    return {name: calibration.best_pars[name] for name in PARAMETERS}


def _set_interventions(sim: cv.Sim, params: Params) -> cv.Sim:
    sim.get_intervention("testing").symp_prob = params["symp_prob"]
    sim.get_intervention("lockdown").changes[0] = params["lockdown"]
    return sim


METHODS: dict[str, Callable[[pd.DataFrame, int], Params]] = {
    "calib": by_calib,
    "optuna": partial(by_optuna, reseed=False),
    "optuna-reseeded": partial(by_optuna, reseed=True),
    "truth": lambda data, data_set: truth(data_set),
}


def answer(method: str, data: pd.DataFrame, data_set: int) -> dict[str, Any]:
    """A method's best point, and the mean outputs there on seeds that it has not seen."""
    best = METHODS[method](data, data_set)
    mean = np.mean([simulate(best, seed) for seed in FRESH_SEEDS], axis=0)
    return {"best": best, "mean": mean.tolist()}


def scores(found: dict[str, Any], data: pd.DataFrame, data_set: int) -> dict[str, float]:
    """The error in the parameters, and the fit by each side's own measure."""
    errors = [found["best"][name] - value for name, value in truth(data_set).items()] / (HIGH - LOW)
    mean = pd.DataFrame(found["mean"], data.index, data.columns)
    residuals = (mean - data) / np.sqrt((data**2).mean())
    mismatch = sum(
        weight * cv.compute_gof(data[name].cumsum(), mean[name].cumsum()).sum()
        for name, weight in {"diagnoses": 5, "deaths": 10}.items()
    )
    return {
        "parameter_error": float(np.sqrt(np.mean(errors**2))),
        "daily_loss": float(np.sqrt(np.mean(residuals.to_numpy() ** 2))),
        "covasim_mismatch": float(mismatch),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", type=int, default=5)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--fresh-calib", action="store_true", help="repeat calib's side")
    options = parser.parse_args()
    rows = []
    for data_set in range(options.data_sets):
        data = simulate(truth(data_set), seed=3_000_000 + data_set)
        for method in options.methods:
            found = cached(
                f"covasim/{method}-{data_set}",
                partial(answer, method, data, data_set),
                fresh=options.fresh_calib and method == "calib",
            )
            rows.append({"data_set": data_set, "method": method} | scores(found, data, data_set))
    table = pd.DataFrame(rows).set_index(["data_set", "method"])
    print(table.round(3).to_string(), "\n\nMedians")
    print(table.groupby("method").median().round(3).to_string())


if __name__ == "__main__":
    main()
