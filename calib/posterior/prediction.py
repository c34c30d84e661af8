"""Bands around the observed outputs, from the surrogate."""

from numbers import Real

import numpy as np
import pandas as pd

from calib.arrays import Array
from calib.posterior.emulator import Emulator
from calib.posterior.inference import Inference

_DRAWS = 1000
_MOST_NUMBERS = 20_000_000  # draws times observations


def predict(inference: Inference, level: float) -> pd.DataFrame:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level is {level!r}, but must lie between 0 and 1. Pass, say, level=0.9.")
    emulator, rng = inference.emulator, np.random.default_rng(inference.seed)
    goal, near = emulator.goal, emulator.near
    points = inference.points(_DRAWS)[: max(_MOST_NUMBERS // len(goal.offset), 50)]
    outputs = emulator.outputs[near.rows]
    lowest = np.where((outputs >= 0).all(axis=0) & (goal.offset >= 0), 0, -np.inf)
    means = np.maximum(emulator.shares(points) @ outputs, lowest)
    runs = means.copy()
    if emulator.noisy:
        rows = rng.choice(len(outputs), len(points), p=near.weights / near.weights.sum())
        runs = np.maximum(runs + near.held_out_errors(outputs)[rows], lowest)
    observations = _observe(emulator, runs, np.asarray(inference.history.scale), rng)
    ends = [(1 - level) / 2, (1 + level) / 2]
    low, high = np.quantile(observations, ends, axis=0)
    mean_low, mean_high = np.quantile(means, ends, axis=0)
    return goal.table().assign(
        mean=means.mean(axis=0), low=low, high=high, mean_low=mean_low, mean_high=mean_high
    )


def _observe(emulator: Emulator, runs: Array, scale: Array, rng: np.random.Generator) -> Array:
    """Add the stated noise, and as much more as the residuals show where that was estimated."""
    goal = emulator.goal
    residuals = (runs.mean(axis=0) - goal.offset) / scale
    left = max(1 - emulator.summaries.determined / len(scale), 1 / len(scale))
    for (name, part), estimated in zip(goal.slices.items(), emulator.estimated, strict=True):
        if name in goal.noise:
            runs[:, part] = goal.noise[name].sample(runs[:, part], rng)
        if estimated:
            variance = np.mean(residuals[part] ** 2) / left
            if emulator.noisy or name in goal.noise:
                variance -= np.mean(runs[:, part].var(axis=0) / scale[part] ** 2)
            runs[:, part] = rng.normal(runs[:, part], np.sqrt(max(variance, 0)) * scale[part])
    return runs
