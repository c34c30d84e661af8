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
    centre = np.average(outputs, axis=0, weights=near.weights)
    errors = near.basis.held_out_errors(outputs - centre, near.weights)
    means = np.maximum(emulator.shares(points) @ outputs, lowest)
    runs = means.copy()
    if emulator.noisy:
        runs += errors[rng.choice(len(errors), len(points), p=near.weights / near.weights.sum())]
    observations = np.maximum(_observe(emulator, runs, rng), _floor(emulator, lowest))
    ends = [(1 - level) / 2, (1 + level) / 2]
    low, high = np.quantile(observations, ends, axis=0)
    mean_low, mean_high = np.quantile(means, ends, axis=0)
    return goal.table().assign(
        mean=means.mean(axis=0), low=low, high=high, mean_low=mean_low, mean_high=mean_high
    )


def _observe(emulator: Emulator, outputs: Array, rng: np.random.Generator) -> Array:
    """Add what the model leaves unexplained, and then the stated noise."""
    if emulator.residual_variance.any():
        spread = np.sqrt(emulator.residual_variance) / emulator.warping.slopes
        outputs += spread * rng.normal(size=outputs.shape)
    for name, family in emulator.goal.noise.items():
        part = emulator.goal.slices[name]
        outputs[:, part] = family.sample(outputs[:, part], rng)
    return outputs


def _floor(emulator: Emulator, lowest: Array) -> Array:
    """An output that is never negative may still be observed so, if its noise is stated."""
    return np.where(emulator.groups.spread(emulator.groups.stated), -np.inf, lowest)
