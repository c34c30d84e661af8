"""One worker against eight, on a simulator that sleeps for an exponential time with mean 1 s."""

import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.fft import idct

import calib

SOLVED = 0.001  # of the loss at the start
BUDGETS = {1: 120, 8: 400}


def broyden(x: np.ndarray) -> np.ndarray:
    """Broyden's tridiagonal function, problem 30 of More, Garbow and Hillstrom (1981)."""
    x = np.pad(x, 1)
    return (3 - 2 * x[1:-1]) * x[1:-1] - x[:-2] - 2 * x[2:] + 1


def rosenbrock(x: np.ndarray) -> np.ndarray:
    """A chain of curved valleys, where each step depends on the last."""
    return np.concatenate([10 * (x[1:] - x[:-1] ** 2), 1 - x[:-1]])


def mixed_broyden(x: np.ndarray) -> np.ndarray:
    """Broyden's function in turned coordinates, so that every output follows every parameter."""
    return broyden(idct(x + 1, norm="ortho") - 1)


def long_rosenbrock(x: np.ndarray) -> np.ndarray:
    return rosenbrock(x)


PROBLEMS = {
    broyden: calib.Real(-2, 0, start=-1, size=60),
    rosenbrock: calib.Real(-2, 2, start=0, size=16),
    mixed_broyden: calib.Real(-4, 2, start=-1, size=60),
    long_rosenbrock: calib.Real(-2, 2, start=0, size=32),
}


def timed(folder: Path, problem: Callable[..., Any], workers: int, seed: int) -> dict[str, float]:
    """Times count from the call, so they include starting the workers and writing the store."""

    def sleeping(params: dict[str, Any], seed: int) -> dict[str, Any]:
        began = time.time()
        time.sleep(np.random.default_rng(seed).exponential())
        return {"residuals": problem(params["x"]), "began": began, "ended": time.time()}

    called = time.time()
    fit = calib.calibrate(
        sleeping,
        {"x": PROBLEMS[problem]},
        {"residuals": 0 * problem(PROBLEMS[problem].low)},
        scale=1,
        budget=BUDGETS[workers],
        workers=workers,
        seed=seed,
        store=folder / f"{problem.__name__}-{workers}-{seed}.calib",
        progress=False,
    )
    wall = time.time() - called
    runs = pd.DataFrame(fit.outputs).assign(loss=fit.runs["loss"])
    solved_at = runs["ended"][runs["loss"] <= SOLVED * runs["loss"][0]].min()
    seconds = solved_at - called
    before = (runs["ended"].clip(upper=solved_at) - runs["began"]).clip(lower=0)
    return {
        "runs": (runs["ended"] <= solved_at).sum() or np.nan,
        "seconds": seconds,
        "busy until solved": before.sum() / (workers * seconds),
        "busy once all began": _busy_in_the_middle(runs, workers),
        "busy": (runs["ended"] - runs["began"]).sum() / (workers * wall),
    }


def _busy_in_the_middle(runs: pd.DataFrame, workers: int) -> float:
    """From when every worker has begun a run until the last run begins."""
    first, last = runs["began"][:workers].max(), runs["began"].max()
    spans = runs["ended"].clip(first, last) - runs["began"].clip(first, last)
    return spans.sum() / (workers * (last - first))


def measure(folder: Path, seeds: int) -> pd.DataFrame:
    rows = []
    for problem, seed in product(PROBLEMS, range(seeds)):
        one, eight = (timed(folder, problem, workers, seed) for workers in BUDGETS)
        row = {"problem": problem.__name__, "seed": seed}
        row |= {f"{name} (1)": one[name] for name in ("runs", "seconds")}
        row |= {f"{name} (8)": value for name, value in eight.items()}
        rows.append(row | {"times sooner": one["seconds"] / eight["seconds"]})
    return pd.DataFrame(rows).set_index(["problem", "seed"])
