"""Bands around the observed outputs, from the emulator."""

from numbers import Real

import numpy as np
import pandas as pd

from calib.inference.exact import ExactLikelihood
from calib.inference.inference import Inference
from calib.inference.observing import Observer
from calib.inference.synthetic.model import SummaryModel
from calib.support.arrays import Array

_DRAWS = 1000
_MOST_NUMBERS = 6_000_000  # draws times observations


def predict(inference: Inference, level: float) -> pd.DataFrame:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level is {level!r}, but must lie between 0 and 1. Pass, say, level=0.9.")
    goal, likelihood = inference.goal, inference.likelihood
    rng = np.random.default_rng(inference.seed)
    count = max(_MOST_NUMBERS // len(goal.offset), 50)
    points, settings = (rows[:count] for rows in inference.draws(_DRAWS))
    observer = Observer(inference)
    if isinstance(likelihood, ExactLikelihood):
        outcomes = likelihood.emulator.mean(points)
        means = runs = np.maximum(goal.offset + outcomes * inference.errors.scale, observer.lowest)
    else:
        means, runs = _noisy_runs(likelihood.model, observer, points, rng)
    ends = [(1 - level) / 2, (1 + level) / 2]
    low, high = np.quantile(observer.of_observed(runs, settings, rng), ends, axis=0)
    mean_low, mean_high = np.quantile(means, ends, axis=0)
    return goal.table().assign(
        mean=means.mean(axis=0), low=low, high=high, mean_low=mean_low, mean_high=mean_high
    )


def _noisy_runs(
    model: SummaryModel, observer: Observer, points: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The expected outputs at each point, and a run there: both (q, m)."""
    goal, near, outputs = model.goal, model.near, model.outputs[model.near.rows]
    emulator = model.local.given(outputs, own_noise=True)
    means, errors = emulator.predict(points)
    rows = rng.choice(len(near.rows), len(points), p=near.weights / near.weights.sum())
    noise = emulator.process.noise(model.local.nugget)[rows] * model.parts.spread(model.varies)
    # If a draw is the truth then the data are a run at it, and correct the emulator as one would.
    gain = errors / (errors + noise.var(axis=0) + observer.variance + 1e-300)
    means = rng.normal(means + gain * (goal.offset - means), np.sqrt(errors * (1 - gain)))
    means = np.maximum(means, observer.lowest)
    runs = means + noise
    counts = model.parts.mean((outputs != np.rint(outputs)).any(axis=0)) == 0
    return means, np.rint(runs, out=runs, where=model.parts.spread(counts & model.varies))
