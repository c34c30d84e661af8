"""Seconds for 2,000 draws and for the report, and the method's own time for each run."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import calib
from calib.arrays import Array

SIZES = [(10, 100, 200), (10, 100, 600), (30, 100, 200), (817, 1000, 100), (5, 100_000, 30)]


def _seconds(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.process_time()
    return work(), time.process_time() - started


def _time(parameters: int, outputs: int, budget: int) -> dict[str, float]:
    """On a mildly curved simulator with normal noise, whose own time is next to nothing."""
    slopes = np.random.default_rng(0).normal(size=(outputs, parameters)) / np.sqrt(parameters)

    def simulator(params: dict[str, Array], seed: int) -> Array:
        linear = slopes @ params["x"]
        return np.random.default_rng(seed).normal(linear + 0.2 * linear**2, 0.1)

    observed = simulator({"x": np.random.default_rng(1).uniform(-0.8, 0.8, parameters)}, 2**40)
    ranges = {"x": calib.Real(-1, 1, size=parameters)}
    options: dict[str, Any] = {"budget": budget, "store": ":memory:", "progress": False}
    fit, fitting = _seconds(lambda: calib.calibrate(simulator, ranges, observed, **options))
    drawing = _seconds(lambda: fit.posterior(2000))[1]
    with tempfile.TemporaryDirectory() as folder:
        reporting = _seconds(lambda: fit.report(Path(folder) / "fit.html"))[1]
    return {"ms a run": 1000 * fitting / budget, "2,000 draws, s": drawing, "report, s": reporting}


def measure() -> pd.DataFrame:
    index = pd.MultiIndex.from_tuples(SIZES, names=["parameters", "outputs", "runs"])
    return pd.DataFrame([_time(*size) for size in SIZES], index)
