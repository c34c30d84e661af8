"""The summaries' emulator and noise, fitted to the runs near the posterior."""

from dataclasses import replace

import numpy as np

from calib.emulation.emulator import Emulator
from calib.emulation.feasibility import Feasibility
from calib.emulation.neighbourhood import LocalEmulator, Neighbourhood, small_sample_factor
from calib.inference.evidence import singular_axes
from calib.inference.misfit import Misfit
from calib.inference.settings import Settings
from calib.inference.synthetic.features import Features
from calib.inference.synthetic.regimes import like_observed
from calib.inference.synthetic.summaries import Summaries, leading_axes
from calib.inference.synthetic.whitening import Whitening
from calib.inference.target import LEAST_ERROR, USUAL_ERROR, Target
from calib.problem.goals.groups import Parts
from calib.problem.goals.observations import Observations
from calib.records.history import History
from calib.support.arrays import Array

_ITERATIONS = 3
_MOST_RUNS = 500
_MOST_NUMBERS = 15_000_000  # runs times observations
_TUNED_SUMMARIES = 20
_BEYOND_SCATTER = 9  # in variance: scatter explains residuals of up to three times its size
_NOISE_REACH = 4  # standard deviations, by which a run's own fit may differ from its mean's


class SummaryModel:
    """Which runs are near depends on the summaries, and those on it, so the two are iterated.

    Attributes:
        rows: Of the history, for each run in use.
        near: Those near the posterior.
        local: The emulator that is tuned to them.
        summaries: What the likelihood is built on.
        mode: Of the posterior, before any misfit widens it.
        feasibility: The chance of a run of the observed kind.
        set_apart: How many runs were of another kind, as die-outs are.
        parts: The named outputs, where the exact entries of a noisy one count as another.
        varies: For each part, whether the simulator's noise is in its observations.
        unknown: Whether it has neither that noise nor a stated one.
    """

    def __init__(self, history: History) -> None:
        assert isinstance(history.goal, Observations)
        self._history, self.goal, self.space = history, history.goal, history.space
        self._take_runs(history)
        # Stated noise gives every entry an error already.
        exact = history.exact_entries & ~self.goal.groups.spread(self.goal.noise_given)
        self._iterate(exact)
        if exact.any() and (doubtful := exact & self._scattered()).any():
            self._iterate(exact & ~doubtful)

    @property
    def temperature(self) -> float:
        """By how much the likelihood is flattened for runs to show the slopes through the noise."""
        crowding = len(self.features.floor) / len(self.points)
        return max(2.5, 4 * crowding, min(self.space.dimension / 2, 5))

    def outcomes(self) -> tuple[Emulator, Array]:
        """An emulator of the untransformed outcomes, and (m,) the variance of one run's."""
        values = self._history.outcomes[self.rows[self.near.rows]]
        emulator = self.local.given(values, own_noise=True)
        return emulator, self.near.average(emulator.process.noise(self.local.nugget) ** 2)

    def linearise(self, emulator: Emulator) -> tuple[Array, Array]:
        """Its mean at the mode, and its Jacobian per standard deviation of the prior."""
        mean, jacobian = emulator.linearise(self.mode)
        return mean, jacobian * self.space.spread

    def contradicted(self) -> float:
        """Of the runs that the emulator puts in the posterior, the share that are far from it.

        Such runs are dropped as outliers, so nothing else shows how many there are.
        """
        expected = self.summaries.expected_chi_square(self.points)
        inside = self._inside(expected)
        found = self._chi_squares(self.summaries.of(self.features.values))
        return float(np.mean(found[inside] > expected[inside]))

    def _inside(self, chi_squares: Array) -> Array:
        return chi_squares <= chi_squares.min() + 2 * (self.space.dimension + 2)

    def _take_runs(self, history: History) -> None:
        most = min(max(_MOST_RUNS, 3 * self.space.dimension // 2), 3 * _MOST_RUNS)
        most = min(most, max(_MOST_NUMBERS // len(self.goal.offset), 50))
        recent = np.arange(len(history)) >= len(history) - most // 2
        rows = np.sort(np.lexsort((history.losses, ~recent))[:most])
        outputs = self.goal.restore(history.outcomes[rows], history.scale)
        alike = like_observed(self.goal, outputs) | self.goal.of_mean.any()  # a mean has all kinds
        self.rows, self.outputs, self.set_apart = rows[alike], outputs[alike], int((~alike).sum())
        self.points = history.points[self.rows]
        missed = np.vstack([history.missed, history.points[rows[~alike]]])
        usable = np.delete(history.points, rows[~alike], axis=0)
        self.feasibility = Feasibility(replace(history, points=usable, missed=missed), {})

    def _iterate(self, exact: Array) -> None:
        history, self._target = self._history, Target.of(self._history, by_loss=False)
        self.parts = parts = Parts(self.goal.groups, exact)
        self._noisy = history.replicates.noisy(self.goal.groups)[parts.owners] & parts.is_rest
        self._given = self.goal.noise_given[parts.owners]
        self.varies = self._noisy & ~self.goal.of_mean[parts.owners]
        self.unknown = ~self._given & ~self._noisy
        closest = history.outcomes[history.best_row()]
        self._learn_settings(closest, np.zeros((len(closest), 1)), None)
        # Before any noise is known, the better runs' residuals stand in for it.
        squares = (self.features.values**2).mean(axis=1)
        self.mode = self.points[squares.argmin()]
        self._fit(self.space.dimension * squares / max(np.quantile(squares, 0.2), 1e-8))
        for _ in range(_ITERATIONS - 1):
            scores = self.summaries.of(self.features.values)
            squares = self._chi_squares(scores)
            if len(self._target.scores):
                outcomes, noise = self.outcomes()
                self._learn_settings(*self.linearise(outcomes), np.sqrt(noise))
            self._fit(squares, scores[:, :_TUNED_SUMMARIES])
        # Runs along a thin ridge all look alike, so without the far ones nothing seems to matter.
        squares = self.summaries.expected_chi_square(self.points)
        if self._inside(squares).all() and self.contradicted():
            self._fit(squares, self.summaries.of(self.features.values)[:, :_TUNED_SUMMARIES])

    def _scattered(self) -> Array:
        """The entries of parts whose runs scatter enough to explain their residuals.

        Noise that strikes rarely may spare an entry in every replicate, but not in every run.
        """
        emulator, noise = self.outcomes()
        errors = emulator.mean(self.mode[None])[0] ** 2 / _BEYOND_SCATTER + LEAST_ERROR**2
        return self.parts.spread(self.parts.mean(noise) > self.parts.mean(errors))

    def _learn_settings(self, outcome: Array, jacobian: Array, noise: Array | None) -> None:
        self.settings = Settings(self._target, outcome, jacobian, noise)
        self._target = replace(self._target, scores=self.settings.centre)
        self.features = Features(self._target, self.outputs, self.parts, self._noisy)

    def _fit(self, chi_squares: Array, scores: Array | None = None) -> None:
        """Given each run's chi-square, and the last summaries, to which the kernel is tuned."""
        dimension, excess = self.space.dimension, chi_squares - chi_squares.min()
        enough = np.sort(excess)[: 3 * dimension + 15].max()
        reach = max(2 * self.temperature * (dimension + 2), enough)
        self.near = near = Neighbourhood(self.points, excess / reach)
        if scores is None:
            values, most = self.features.values, min(dimension, _TUNED_SUMMARIES)
            scores = values @ leading_axes(values[near.rows], near.weights, most).T
        self.local = local = LocalEmulator(self.space, near, scores[near.rows])
        self.features.choose(local)
        features, groups = self.features.values[near.rows], self.features.groups
        errors, emulator = local.errors(features), local.given(features)
        known = groups.spread(self._given) + self.features.floor**2
        if self.unknown.any():
            known += groups.spread(self.unknown * self._unknown_variances(emulator))
        whiten = Whitening(errors * groups.spread(self.varies), local, known, groups)
        own = self.varies & ~self._given
        self.summaries = Summaries(local, features, whiten, known, own, self.varies)
        self.mode = self.summaries.mode(self.space, near.points)
        self._allow_for_misfit(*self.linearise(emulator), errors)

    def _unknown_variances(self, emulator: Emulator) -> Array:
        """Of exact parts: what their residuals show, or the usual error if the fit leaves none."""
        groups, (residuals, jacobian) = self.features.groups, self.linearise(emulator)
        usual = np.where(self.goal.scale_given[self.parts.owners], 1.0, USUAL_ERROR)
        axes, sizes, _ = singular_axes(jacobian * groups.spread(self.unknown / usual)[:, None])
        free = groups.sum(1 - axes**2 @ (sizes**2 / (1 + sizes**2)))  # degrees of freedom
        presumed = np.maximum(1 - free, 0)
        return (groups.sum(residuals**2) + presumed * usual**2) / (free + presumed)

    def _chi_squares(self, scores: Array) -> Array:
        """Of each run: the emulator's, as its own is partly noise, unless those two conflict."""
        distance = np.sqrt(self.summaries.chi_square(scores))
        noise = np.sqrt(scores.shape[1]) + _NOISE_REACH
        bounds = np.maximum(distance - noise, 0) ** 2, (distance + noise) ** 2
        return self.summaries.expected_chi_square(self.points).clip(*bounds)

    def _allow_for_misfit(self, residuals: Array, jacobian: Array, errors: Array) -> None:
        summaries, local, whiten = self.summaries, self.local, self.summaries.whiten
        # Away from the runs, the emulator's own error may be what misses the data.
        error = local.process.uncertainty(local.inputs(self.mode[None]))[0] / local.held_out
        factor = max(local.unfitted + error, 1) * whiten.inflation
        factor *= small_sample_factor(self.near.spare)
        rows = whiten(np.vstack([residuals, jacobian.T]))
        self.misfit = Misfit(
            rows[0],
            rows[1:].T,
            whiten.groups,
            samples=whiten(errors[self.near.close]),
            allowance=whiten.groups.spread(np.where(self._noisy, factor, 1)),
            has_priors=self.space.has_priors,
        )
        # It is reported by named output, and only known noise can be exceeded.
        self.misfit.unmatched = (self.misfit.unmatched & ~self.unknown)[self.parts.is_rest]
        self.misfit.chance = self.misfit.chance[self.parts.is_rest]
        added, leading = self.misfit.covariance(summaries.axes), slice(self.space.dimension)
        shares = added.diagonal() / summaries.covariance.diagonal()[: len(added)]
        self.misfit_factor = float(1 + shares[leading].mean())
        summaries.add_noise(added)
