"""Where further runs would serve the posterior, and test it."""

import numpy as np
from scipy.spatial.distance import cdist

from calib.inference import frontier
from calib.inference.exact import ExactLikelihood
from calib.inference.sampling import Chains
from calib.inference.synthetic.likelihood import MeanLikelihood
from calib.inference.synthetic.model import SummaryModel
from calib.problem.space.space import Space
from calib.support.arrays import Array

# Runs a little beyond the posterior show whether the emulator has ruled out too much.
_EXACT_TEMPERATURE = 1.5
_LEAST_CHAINS = 48
_UNEXPLORED, _UNCERTAIN = 0.06, 0.1  # shares of a noisy batch that look for other modes


def at_draws(
    space: Space, likelihood: ExactLikelihood | MeanLikelihood, count: int, rng: np.random.Generator
) -> Array:
    """Draws from a flattened posterior."""
    temperature = _EXACT_TEMPERATURE
    if isinstance(likelihood, MeanLikelihood):
        temperature = likelihood.model.temperature
    size = max(count, _LEAST_CHAINS, 400 // space.dimension)
    points = Chains(space, likelihood, size, rng, temperature).points
    return rng.permutation(np.unique(points, axis=0))[:count]


def at_frontier(
    likelihood: ExactLikelihood, tried: Array, count: int, rng: np.random.Generator
) -> Array:
    """Up to `count` points that might fit, where the emulator is too rough to tell."""
    points = np.unique(frontier.in_doubt(likelihood, frontier.DISTANT, rng), axis=0)
    return _spread_out(points, tried, min(count, len(points))) if len(points) else points


def elsewhere(model: SummaryModel, tried: Array, count: int, rng: np.random.Generator) -> Array:
    """The part of a batch of `count` that goes where the emulator cannot rule a fit out."""
    summaries, candidates = model.summaries, model.space.sample(rng, 1000)
    chances = model.feasibility.log_chance(candidates)
    mean, errors = summaries.predict(candidates)
    noise = summaries.covariance.diagonal()
    uncertain = np.log((errors / noise).sum(axis=1) + 1e-9).clip(max=3)
    uncertain -= (mean**2 / (model.temperature * noise + errors)).sum(axis=1) / 2
    batch = []
    for logs, share, choice in ((chances, _UNEXPLORED, 10), (chances + uncertain, _UNCERTAIN, 4)):
        wanted = int(np.ceil(share * count))
        drawn = np.argsort(-logs - rng.gumbel(size=len(logs)))[: choice * wanted]
        batch.append(_spread_out(candidates[drawn], tried, wanted))
    return np.vstack(batch)


def _spread_out(candidates: Array, tried: Array, count: int) -> Array:
    """Each is the furthest from the runs so far and from those chosen before it."""
    gaps, chosen = cdist(candidates, tried).min(axis=1), []
    for _ in range(count):
        chosen.append(candidates[gaps.argmax()])
        gaps = np.minimum(gaps, np.linalg.norm(candidates - chosen[-1], axis=1))
    return np.array(chosen)
