"""Bands around the observed outputs, from the surrogate."""

from numbers import Real

import numpy as np
import pandas as pd

from calib.inference.discrepancy import share_left
from calib.inference.emulator import Emulator
from calib.inference.inference import Inference
from calib.problem.goals.observations import Observations
from calib.support.arrays import Array
from surrogates.component_process import ComponentProcess

_DRAWS = 1000
_MOST_NUMBERS = 20_000_000  # draws times observations


def predict(inference: Inference, level: float) -> pd.DataFrame:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level is {level!r}, but must lie between 0 and 1. Pass, say, level=0.9.")
    emulator, rng = inference.emulator, np.random.default_rng(inference.seed)
    goal = emulator.goal
    points = inference.points(_DRAWS)[: max(_MOST_NUMBERS // len(goal.offset), 50)]
    means, observations = _draw(emulator, points, np.asarray(inference.history.scale), rng)
    ends = [(1 - level) / 2, (1 + level) / 2]
    low, high = np.quantile(observations, ends, axis=0)
    mean_low, mean_high = np.quantile(means, ends, axis=0)
    return goal.table().assign(
        mean=means.mean(axis=0), low=low, high=high, mean_low=mean_low, mean_high=mean_high
    )


def _draw(
    emulator: Emulator, points: Array, scale: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The expected outputs at each point, and a new observation of them: both (q, m)."""
    goal, near = emulator.goal, emulator.near
    groups = goal.groups
    signed = groups.sum((emulator.outputs < 0).any(axis=0) | (goal.offset < 0)) > 0
    lowest = np.where(groups.spread(signed), -np.inf, 0)
    process = ComponentProcess(near.basis, emulator.outputs[near.rows])
    means, doubt = process.predict(near.inputs(points))
    rows = rng.choice(len(near.rows), len(points), p=near.weights / near.weights.sum())
    noise = process.noise(near.nugget)[rows] * groups.spread(emulator.varies)
    variance = (_observe(goal, means + noise, rng) - means).var(axis=0)
    misfit = _misfit(emulator, means.mean(axis=0), variance + doubt.mean(axis=0), scale)
    # If a draw is the truth then the data are a run at it, and correct the surrogate as one would.
    gain = doubt / (doubt + variance + misfit + 1e-300)
    means = rng.normal(means + gain * (goal.offset - means), np.sqrt(doubt * (1 - gain)))
    means = np.maximum(means, lowest)
    runs = means + noise
    counts = groups.sum((process.outputs != np.rint(process.outputs)).any(axis=0)) == 0
    np.rint(runs, out=runs, where=groups.spread(counts & emulator.varies))
    return means, np.maximum(rng.normal(_observe(goal, runs, rng), np.sqrt(misfit)), lowest)


def _misfit(emulator: Emulator, mean: Array, explained: Array, scale: Array) -> Array:
    """The variance of residuals beyond what is `explained`, for outputs that may have any."""
    groups = emulator.goal.groups
    left = share_left(emulator.summaries.determined, len(mean))
    excess = groups.mean(((mean - emulator.goal.offset) ** 2 / left - explained) / scale**2)
    return groups.spread(emulator.estimated * excess.clip(0)) * scale**2


def _observe(goal: Observations, runs: Array, rng: np.random.Generator) -> Array:
    """Add the stated noise, in place."""
    for name, family in goal.noise.items():
        runs[:, goal.slices[name]] = family.sample(runs[:, goal.slices[name]], rng)
    return runs
