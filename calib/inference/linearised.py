"""The posterior of many parameters, from the surrogate's tangent at the best fit."""

import numpy as np
from scipy import special

from calib.inference.summaries import Summaries
from calib.support.arrays import Array


def sample(summaries: Summaries, count: int, rng: np.random.Generator) -> Array:
    """Normal draws under a normal stand-in for the prior, whose margins then get the true one.

    The surrogate's error counts as noise, at the size that it has where the draws lie. So the
    directions that no run has explored keep their prior, and blur what the others seem to say.
    """
    space, mode = summaries.space, summaries.mode
    mean, jacobian = summaries.process.linearise(summaries.near.inputs(mode))
    jacobian = summaries.near.by_coordinate(jacobian)
    at_centre, jacobian = mean + jacobian @ (0.5 - mode), jacobian * space.spread
    points = space.sample(rng, 100)
    for size in (100, 100, count):
        doubt = summaries.predict(points)[1].mean(axis=0)
        root = np.linalg.cholesky(summaries.covariance + np.diag(doubt))
        left, sizes, right = np.linalg.svd(np.linalg.solve(root, jacobian), full_matrices=False)
        centre = -(np.linalg.solve(root, at_centre) @ left * sizes / (1 + sizes**2)) @ right
        scores = rng.normal(size=(size, space.dimension))
        scores -= (scores @ right.T * (1 - (1 + sizes**2) ** -0.5)) @ right
        variances = (1 - (sizes**2 / (1 + sizes**2)) @ right**2).clip(1e-14, 1 - 1e-9)
        bounded = _within_range(scores / np.sqrt(variances), centre, variances)
        points = 0.5 + space.spread * np.where(space.normal, centre + scores, bounded)
    return space.snap(points)


def _within_range(scores: Array, centre: Array, variances: Array) -> Array:
    """Quantiles of each margin with its normal prior exchanged for the uniform one."""
    spread = np.sqrt(variances / (1 - variances))
    middle = centre / (1 - variances)
    side = np.where(middle < 0, -1, 1)  # mirrored so that the range lies in the accurate tail
    low, high = (special.log_ndtr((end * np.sqrt(3) - abs(middle)) / spread) for end in (-1, 1))
    levels = np.logaddexp(
        low + special.log_ndtr(-side * scores), high + special.log_ndtr(side * scores)
    )
    return middle + side * spread * special.ndtri_exp(levels)
