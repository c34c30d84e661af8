"""One worker against eight, on a simulator that sleeps for an exponential time with mean 1 s."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import calib

SIZE = 20
SOLVED = 0.01  # of the loss at the start
BUDGETS = {1: 120, 8: 400}


def broyden(params: dict[str, Any], seed: int) -> dict[str, Any]:
    """Broyden's tridiagonal function, problem 30 of More, Garbow and Hillstrom (1981)."""
    began = time.time()
    time.sleep(np.random.default_rng(seed).exponential())
    x = np.pad(params["x"], 1)
    residuals = (3 - 2 * x[1:-1]) * x[1:-1] - x[:-2] - 2 * x[2:] + 1
    return {"residuals": residuals, "began": began, "ended": time.time()}


def timed(folder: Path, workers: int, seed: int) -> dict[str, float]:
    """Times count from the call, so they include starting the workers and writing the store."""
    called = time.time()
    fit = calib.calibrate(
        broyden,
        {"x": calib.Real(-2, 0, start=-1, size=SIZE)},
        {"residuals": np.zeros(SIZE)},
        scale=1,
        budget=BUDGETS[workers],
        workers=workers,
        seed=seed,
        store=folder / f"{workers}-{seed}.calib",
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
        "busy": (runs["ended"] - runs["began"]).sum() / (workers * wall),
    }


def measure(folder: Path, seeds: int) -> pd.DataFrame:
    rows = []
    for seed in range(seeds):
        one, eight = timed(folder, 1, seed), timed(folder, 8, seed)
        row = {f"{name} (1)": one[name] for name in ("runs", "seconds")}
        row |= {f"{name} (8)": value for name, value in eight.items()}
        rows.append(row | {"times sooner": one["seconds"] / eight["seconds"]})
    return pd.DataFrame(rows).rename_axis("seed")
