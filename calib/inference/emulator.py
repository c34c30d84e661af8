"""The surrogate of the outputs where the posterior lies.

Which runs are near, how the outputs are best warped and what their noise is all depend on one
another, so they are settled in a few rounds.
"""

import numpy as np

from calib.inference import discrepancy, regimes
from calib.inference.neighbourhood import MOST_SAMPLED, Neighbourhood
from calib.inference.replicates import noisy_outputs
from calib.inference.summaries import Summaries, leading_axes
from calib.inference.warping import Warping
from calib.inference.whitening import Whitening
from calib.problem.goals.observations import Observations
from calib.records.history import History
from calib.support.arrays import Array

LEAST_RUNS = 4

_MOST_RUNS = 500
_MOST_NUMBERS = 15_000_000  # runs times observations


class Emulator:
    """Attributes:
    near: The runs in use, and the process through them.
    summaries: What the likelihood is built on.
    chance: Of a run of the observed kind, or None if all were.
    set_apart: How many runs were of another kind, as die-outs are.
    varies: For each named output, whether the simulator's noise reaches it.
    stated: Whether it has stated noise.
    unmatched: Whether its known noise clearly fails to explain its residuals.
    estimated: Whether noise was taken from its residuals, as they are suspect or none is known.
    """

    def __init__(self, history: History) -> None:
        assert isinstance(history.goal, Observations)
        self.goal, self.space = history.goal, history.space
        self.noisy = not history.deterministic
        self._take_runs(history)
        self.varies = noisy_outputs(history, self.goal)
        self.warping = Warping(self.goal, np.asarray(history.scale), self.outputs, self.varies)
        self.stated = np.array([name in self.goal.noise for name in self.goal.slices])
        self._unknown = ~self.stated & ~self.varies
        self._begin()
        for _ in range(3 if self.space.dimension <= MOST_SAMPLED else 2):
            self._refine()

    @property
    def temperature(self) -> float:
        """By how much the likelihood is flattened for runs to show the slopes through the noise."""
        crowding = len(self.warping.grain) / len(self.points) if self.noisy else 0.0
        return max(2.5, 4 * crowding, min(self.space.dimension / 2, 5))

    def log_chance(self, points: Array) -> Array:
        """Of a run of the observed kind."""
        return np.zeros(len(points)) if self.chance is None else self.chance.log(points)

    def _take_runs(self, history: History) -> None:
        most = min(max(_MOST_RUNS, 3 * self.space.dimension // 2), 3 * _MOST_RUNS)
        most = min(most, max(_MOST_NUMBERS // len(self.goal.offset), 50))
        recent = np.arange(len(history)) >= len(history) - most // 2
        rows = np.sort(np.lexsort((history.losses, ~recent))[:most])
        points = history.points[rows]
        outputs = self.goal.restore(history.outcomes[rows], history.scale)
        alike = regimes.like_observed(self.goal, outputs) | (not self.noisy)
        self.points, self.outputs = points[alike], outputs[alike]
        self.chance, self.set_apart = None, int((~alike).sum())
        if len(history.failed) or len(history.missed) or self.set_apart:
            unlike = np.vstack([history.failed, history.missed, points[~alike]])
            self.chance = regimes.Chance(
                self.space, np.delete(history.points, rows[~alike], axis=0), unlike
            )

    def _begin(self) -> None:
        """Before any noise is known, the best run's residuals stand in for it."""
        deviations = self.warping.deviations
        squares = (deviations**2).mean(axis=1)
        unknown = self.warping.groups.spread(self._unknown)
        least = (deviations[:, unknown] ** 2).mean(axis=1).min() if unknown.any() else 0.0
        self._unknown_variances = least * self._unknown
        unit = max(np.quantile(squares, 0.2) if self.noisy else squares.min(), 1e-8)
        size = self.space.dimension if self.noisy else deviations.shape[1]
        self._excess = size * (squares - squares.min()) / unit
        self._scores: Array | None = None

    def _refine(self) -> None:
        near = Neighbourhood(self.space, self.points, self._excess, self._reach(), self.noisy)
        near.fit(self._leading_scores(near))
        self.near = near
        self.warping.choose(near)
        deviations = self.warping.deviations[near.rows]
        groups, errors = self.warping.groups, near.held_out_errors(deviations)
        known = groups.spread(self.stated) + self.warping.grain**2
        known += self.warping.blur**2 * near.average(errors**2)
        unknown = groups.spread(self._unknown_variances)
        self._summarise(deviations, errors, known + unknown, self.varies & ~self.stated)
        self._allow_for_misfit(deviations, errors, known)
        self._locate_runs()

    def _reach(self) -> float:
        dimension = self.space.dimension
        wanted = 3 * dimension + 15 if self.noisy else 2 * dimension + 2
        apart = np.sort(self._excess[self.noisy | (self._excess > 1)])[:wanted]
        return max(2 * self.temperature * (dimension + 2), apart.max(initial=0))

    def _leading_scores(self, near: Neighbourhood) -> Array:
        if self._scores is None:
            deviations = self.warping.deviations[near.rows]
            axes = leading_axes(deviations, near.weights, min(self.space.dimension, 20))
            scores = deviations @ axes.T
        else:
            scores = self._scores[near.rows, :20]
        return scores - np.average(scores, axis=0, weights=near.weights)

    def _summarise(self, deviations: Array, errors: Array, known: Array, own: Array) -> None:
        groups = self.warping.groups
        noise = errors * groups.spread(self.varies) if self.noisy else None
        whiten = Whitening(noise, self.near, known, groups)
        self.summaries = Summaries(self.space, self.near, deviations, whiten, known, own)

    def _allow_for_misfit(self, deviations: Array, errors: Array, known: Array) -> None:
        summaries, near, groups = self.summaries, self.near, self.warping.groups
        residuals = near.mean(summaries.mode, deviations)
        # Away from the runs, the surrogate's own error may be what misses the data.
        variances = np.maximum(self.varies * near.freedom + near.doubt(summaries.mode), self.varies)
        variances *= np.maximum(summaries.scatter.needed, 1)
        p_values = discrepancy.p_values(
            residuals, errors * np.sqrt(groups.spread(variances)), known, summaries.whiten, near
        )
        shares = np.maximum(discrepancy.suspicion(p_values), self._unknown)
        self.unmatched = ~self._unknown & (p_values < discrepancy.FALSE_ALARM)
        self.estimated = shares > 0
        if self.estimated.any():
            spread = np.where(groups.spread(self._unknown), 1.0, summaries.whiten.spread)
            added = groups.spread(shares) * discrepancy.estimate(
                residuals, spread, summaries.determined, groups, self.estimated
            )
            self._unknown_variances = groups.mean(added) * self._unknown
            own = self.varies & ~self.stated & ~self.unmatched
            self._summarise(deviations, errors, known + added, own)

    def _locate_runs(self) -> None:
        """By the surrogate, as a run's own fit is partly luck, unless the run contradicts it."""
        summaries = self.summaries
        self._scores = summaries.of(self.warping.deviations)
        distance = np.sqrt(summaries.chi_square(self._scores))
        luck = np.sqrt(self._scores.shape[1]) + 4 if self.noisy else 0.0
        bounds = np.maximum(distance - luck, 0) ** 2, (distance + luck) ** 2
        squares = summaries.expected_chi_square(self.points).clip(*bounds)
        self._excess = squares - squares.min()
