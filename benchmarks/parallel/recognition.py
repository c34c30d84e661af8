"""How often a resume is refused when the simulator ignores its seed, and only noise can judge."""

from itertools import product
from pathlib import Path
from shutil import copy

import numpy as np
import pandas as pd

import calib

_DAYS = np.arange(20)
_RANGES = {"size": (50, 500), "peak": (5, 15)}


def _wave(size: float, peak: float) -> np.ndarray:
    return size * np.exp(-(((_DAYS - peak) / 3) ** 2))


NOISES = {
    "Poisson counts": lambda rng, size, peak: rng.poisson(_wave(size, peak)),
    "Random timing and size": lambda rng, size, peak: rng.poisson(
        _wave(size * rng.lognormal(0, 0.15), peak + rng.normal(0, 0.5))
    ),
    "Half die out": lambda rng, size, peak: rng.poisson(_wave(size, peak) * (rng.random() < 0.5)),
}


class Unseeded:
    """It takes a seed, as most do, and draws its noise from elsewhere."""

    def __init__(self, noise: str, factor: float, rng: np.random.Generator) -> None:
        self.noise, self.factor, self.rng, self.calls = noise, factor, rng, 0

    def __call__(self, params: dict[str, float], seed: int) -> np.ndarray:
        self.calls += 1
        return NOISES[self.noise](self.rng, self.factor * params["size"], params["peak"])


def measure(folder: Path, studies: int = 5, resumes: int = 20) -> pd.DataFrame:
    """The share of resumes refused, for each factor by which an edit multiplies the outputs."""
    rng, rows, problem = np.random.default_rng(0), [], (_RANGES, _wave(200, 8))
    for noise, seed in product(NOISES, range(studies)):
        store = folder / f"{noise}-{seed}.calib"
        calib.calibrate(Unseeded(noise, 1, rng), *problem, budget=40, seed=seed, store=store)
        for factor in np.repeat([1, 1.2, 1.5, 3], resumes):
            simulator, copied = Unseeded(noise, factor, rng), copy(store, folder / "copy.calib")
            try:
                with calib.Study(*problem, budget=60, store=copied, simulator=simulator) as study:
                    rows.append((noise, factor, False, simulator.calls + 40 - len(study.runs)))
            except calib.StoreError:
                rows.append((noise, factor, True, np.nan))
    table = pd.DataFrame(rows, columns=["noise", "factor", "refused", "runs outside the budget"])
    extra = table.groupby("noise")["runs outside the budget"].max()
    return table.pivot_table("refused", "noise", "factor").join(extra)
