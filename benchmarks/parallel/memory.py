"""Peak memory and CPU time of studies with many outputs, and of `calib status` on them. POSIX."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import calib

RUNS = 20
SIZES = [(1000, 0), (1000, 10**6), (10**5, 0), (10**6, 0)]  # observed and other outputs of a run


def measure(folder: Path) -> pd.DataFrame:
    rows = []
    for observed, others in SIZES:
        store = folder / f"{observed}-{others}.calib"
        study = _usage(__name__, store, observed, others)
        status = _usage("calib", "status", store)
        rows.append((observed, others, store.stat().st_size / 1e6, *study, *status))
    columns = ["observed", "others", "store MB", "study MB", "study s", "status MB", "status s"]
    return pd.DataFrame(rows, columns=columns)


def _usage(*words: object) -> tuple[float, float]:
    command = [sys.executable, "-m", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed.")
    return usage.ru_maxrss / 1e3, usage.ru_utime + usage.ru_stime


def _study(store: str, observed: str, others: str) -> None:
    rng = np.random.default_rng(0)
    one, other = rng.integers(5, size=(2, int(observed)))

    def simulator(params: dict, seed: int) -> dict:
        noise = 0.02 * np.random.default_rng(seed).normal(size=len(one))
        y = 1 + params["x"][one] + 0.5 * params["x"][other] ** 2 + noise
        return {"y": y, "agents": np.ones(int(others))}

    data = simulator({"x": rng.uniform(0.2, 0.8, 5)}, 0)["y"]
    calib.calibrate(
        simulator, {"x": calib.Real(0, 1, size=5)}, {"y": data}, budget=RUNS, store=store
    )


if __name__ == "__main__":
    _study(*sys.argv[1:])
