"""Where the next run of the real model is worth its price."""

import numpy as np

from calib.emulation.levels.fusion import Fusion
from calib.inference.exact import ExactLikelihood
from calib.inference.synthetic.likelihood import MeanLikelihood
from calib.inference.synthetic.model import SummaryModel
from calib.inference.target import negligible_gain, target_values
from calib.methods import placement
from calib.methods.base import Recommendation
from calib.methods.starting import tried
from calib.methods.visits import among
from calib.problem.goals.objective import Objective
from calib.records.history import History
from calib.support.arrays import Array

_NOTICEABLE = 0.2  # of the target: a fit far closer than the noise is still polished
_BEYOND_NOISE = 4.0  # times its variance
_OPTIMISM = 2.0  # standard errors of the bias
_STRAYING = 0.25  # of the range of the real runs: how much worse a plan may be that teaches a slope
_CANDIDATES = 300
_LOG_REACH = -1.7, 0.2  # of their steps from the best plan, in prior standard deviations


def better_point(history: History, fusion: Fusion) -> Array | None:
    """That of the best corrected run, unless a real one is about as good. For exact levels."""
    fused = fusion.tethered(fusion.as_real)
    values = np.where(fused.eligible, target_values(fused), np.inf)
    gain = values[len(fused) - len(history) :].min(initial=np.inf) - values.min()
    negligible = negligible_gain(fused, values.min())
    worthwhile = gain > np.clip(_NOTICEABLE * values.min(), negligible / 100, negligible)
    return fused.points[values.argmin()] if worthwhile else None


def falls_short(history: History, fusion: Fusion, advice: Recommendation) -> bool:
    """Whether no real run is within its presumed noise of the fit that is promised."""
    if fusion.bias is None:
        return True
    return bool(history.losses.min() ** 2 - advice.loss**2 > _BEYOND_NOISE * fusion.presumed_noise)


def draws(fusion: Fusion, count: int, rng: np.random.Generator) -> Array:
    """Up to `count` new points from the real model's posterior."""
    fused = fusion.as_real
    if fused.noisy:
        return placement.at_draws(fused.space, MeanLikelihood(SummaryModel(fused)), count, rng)
    likelihood = ExactLikelihood(fused, np.zeros(0, int)).trusting()
    return placement.at_draws(fused.space, likelihood, count, rng)


def lacks_slopes(history: History) -> bool:
    return len(tried(history)) <= history.space.dimension + 1


def hopeful_point(
    history: History, fusion: Fusion, advice: Recommendation, rng: np.random.Generator
) -> Array:
    """A good plan where the bias is least known; later, the best if that errs in its favour."""
    space, goal, bias = history.space, history.goal, fusion.bias
    assert isinstance(goal, Objective)
    if bias is None:
        return advice.point
    sizes = space.spread * 10 ** rng.uniform(*_LOG_REACH, (_CANDIDATES, 1))
    points = space.snap(advice.point + sizes * rng.normal(size=(_CANDIDATES, space.dimension)))
    points = np.array([point for point, _ in advice.front] or [advice.point, *points])
    means, errors = bias.mean(points), _OPTIMISM * bias.error(points)
    hopes = -errors[:, 0] if advice.front else means[:, 0] - errors[:, 0]
    if not advice.front and lacks_slopes(history):
        poor = means[:, 0] - means[0, 0] > _STRAYING * np.ptp(history.losses)
        hopes = np.where(poor, 1, -errors[:, 0])
    limited = slice(len(goal.names), goal.width)
    excesses = (goal.excesses(means) - errors[:, limited] / 2).clip(0)
    broken = (excesses / (means[:, limited].std(axis=0) + 1e-100)).sum(axis=1)
    spent = history.pending if fusion.noisy else tried(history)
    return points[np.lexsort([hopes, broken, among(points, spent)])[0]]
