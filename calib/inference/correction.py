"""Making draws fit the data when the runs were fewer than the parameters.

A draw is free along directions that no run explored, so its real run misses the data. It is moved
along the explored directions to undo that, and run again, as in null-space Monte Carlo (Tonkin and
Doherty 2009). What the data leave open keeps the spread of its prior.
"""

import numpy as np

from calib.inference.evidence import singular_axes
from calib.inference.exact import ExactLikelihood
from calib.inference.inference import Inference
from calib.support.arrays import Array
from surrogates.gaussian_process.posterior import principal_axes

MOST_CORRECTIONS = 2  # of each draw, so that it costs at most three runs

_SECANT_RIDGE = 0.1  # of the steps' mean square: each draw's own curvature blurs what it shows


def needs_correction(inference: Inference) -> bool:
    history = inference.history
    return len(np.unique(history.sites)) <= history.space.dimension


class Correction:
    """For `count` draws, each of which aims at residuals of its own, as the posterior's differ."""

    def __init__(self, inference: Inference, count: int, rng: np.random.Generator) -> None:
        likelihood = inference.likelihood
        if not isinstance(likelihood, ExactLikelihood):
            likelihood = ExactLikelihood(inference.history, np.zeros(0, int))
        self._likelihood, self._space = likelihood, inference.history.space
        residuals, jacobian = likelihood.without_emulator_error()
        # Slopes along any other direction are the emulator's guess.
        explored = principal_axes(likelihood.starts - likelihood.starts.mean(axis=0))[1]
        explored = np.linalg.qr((explored / self._space.spread).T)[0]
        self._axes, self._sizes, self._moves = singular_axes(jacobian @ explored @ explored.T)
        self._last: dict[int, tuple[Array, Array]] = {}  # by draw, its gaps and its step from there
        spreads = self._sizes / np.hypot(1, self._sizes)
        self._aims = residuals @ self._axes + spreads * rng.normal(size=(count, len(spreads)))

    def gaps(self, draws: Array, outcomes: Array) -> Array:
        """How far the real `outcomes` of the numbered `draws` are from their aims, squared."""
        return (self._gaps(draws, outcomes) ** 2).sum(axis=1)

    @property
    def tolerance(self) -> float:
        """A gap that is small beside the posterior's own spread."""
        return max(len(self._sizes), 1) / 4

    def moved(self, draws: Array, points: Array, outcomes: Array) -> Array:
        """Those draws' `points` after one Gauss-Newton step towards their aims.

        Every step lies along the same few directions, so the steps so far correct the slopes along
        those for all draws (a multi-secant update, as Broyden's).
        """
        gaps, slopes = self._gaps(draws, outcomes), np.diag(self._sizes)
        known = [row for row, draw in enumerate(draws) if draw in self._last]
        if known:
            before, steps = np.transpose([self._last[draw] for draw in draws[known]], (1, 0, 2))
            expected, surprises = steps * self._sizes, gaps[known] - before - steps * self._sizes
            gram = expected.T @ expected
            gram += _SECANT_RIDGE * gram.trace() / len(gram) * np.eye(len(gram))
            slopes += self._sizes[:, None] * np.linalg.solve(gram, expected.T @ surprises)
        steps = -np.linalg.solve(slopes @ slopes.T + np.eye(len(slopes)), slopes @ gaps.T).T
        self._last |= dict(zip(draws.tolist(), zip(gaps, steps, strict=True), strict=True))
        return self._space.snap(points + steps @ self._moves * self._space.spread)

    def _gaps(self, draws: Array, outcomes: Array) -> Array:
        return self._likelihood.real_residuals(outcomes) @ self._axes - self._aims[draws]
