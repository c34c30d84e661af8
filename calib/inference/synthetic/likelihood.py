"""The density of the observed summaries at any point."""

import numpy as np

from calib.emulation.neighbourhood import CLOSE_WEIGHT, small_sample_factor
from calib.inference import evidence
from calib.inference.dynamics import Dynamics
from calib.inference.likelihood import MOST_SURE_ERROR, Likelihood
from calib.inference.synthetic.mixture import NoiseMixture, fit_mixture
from calib.inference.synthetic.model import SummaryModel
from calib.inference.synthetic.summaries import inverse_root
from calib.records.history import History
from calib.support.arrays import Array

_SCALES = 0.3, 3.0  # the range of the noise's size, as multiples of the usual
_DRAWS = 100  # at which the emulator's typical error is taken


class MeanLikelihood(Likelihood):
    """Of the mean summaries under the usual noise alone. It is quick, and places runs."""

    def __init__(self, model: SummaryModel) -> None:
        self.model, self._summaries = model, model.summaries
        self.mode, self.starts = model.mode, model.near.points
        self._whitener = model.summaries.whitener

    def log_density(self, points: Array, settings: Array) -> Array:
        squares = self._summaries.expected_chi_square(points)
        return self.model.feasibility.log_chance(points) - squares / 2

    def gradient(self, points: Array, settings: Array) -> Array:
        return -self._summaries.emulator.square_gradient(points, self._whitener.T @ self._whitener)

    def jacobian(self, point: Array) -> Array:
        slopes = self._summaries.emulator.linearise(point)[1]
        return self._whitener @ slopes * self.model.space.spread

    def is_sure(self, points: Array) -> Array:
        errors = self._summaries.predict(points)[1] / self._summaries.covariance.diagonal()
        return (errors.mean(axis=1) < MOST_SURE_ERROR**2) & ~self.model.space.lattice.any()


class SyntheticLikelihood(MeanLikelihood):
    """Simulator noise, observation noise and the emulator's error, around the emulator's mean.

    Attributes:
        noise: The simulator's: one normal component, or several if held-out runs reject that.
        widening: The variance that the emulator's error adds, beside the data's.
    """

    def __init__(self, history: History) -> None:
        super().__init__(model := SummaryModel(history))
        summaries, near = model.summaries, model.near
        self.misfit, self.misfit_factor = model.misfit, model.misfit_factor
        self.set_apart = model.set_apart
        slopes = np.linalg.svd(self.jacobian(self.mode), compute_uv=False)
        self.determined = evidence.determined(slopes)
        self._scale, close = _NoiseScale(model), near.weights > CLOSE_WEIGHT
        mixture = None
        if model.varies.all():
            mixture = fit_mixture(summaries.emulator, close, self._scale(near.points[close]))
        factor = small_sample_factor(near.spare)
        self.noise = mixture or NoiseMixture.normal(summaries.emulator, summaries.variances)
        covariances = self.noise.covariances * (summaries.whiten.inflation if mixture else factor)
        variances, self._axes = np.linalg.eigh(covariances + summaries.known)
        self._variances = np.maximum(variances, 1e-100)
        usual, noise = self._allow_for_emulator(), summaries.covariance.diagonal()
        # Far from all runs a Gaussian process allows any output, the observed one too. Over a large
        # prior that would add up to draws where nothing suggests a fit, so its error is capped.
        self._most_error = 2 * (usual + noise)
        self.widening = float((usual / noise)[: max(round(self.determined), 1)].mean() + factor - 1)

    def log_density(self, points: Array, settings: Array) -> Array:
        (mean, errors), scale = self.noise.emulator.predict(points), self._scale(points)
        errors = np.minimum(errors * self._summaries.whiten.inflation, self._most_error) / scale**2
        variances = self._variances[:, None] + errors @ self._axes**2
        squares = ((mean / scale + self.noise.offsets[:, None]) @ self._axes) ** 2
        logs = -(squares / variances + np.log(variances)).sum(axis=2) / 2
        logs = np.logaddexp.reduce(logs + np.log(self.noise.shares)[:, None])
        return logs - np.log(scale).sum(axis=1) + self.model.feasibility.log_chance(points)

    def settings(self, count: int, rng: np.random.Generator) -> Array:
        return self.model.settings.sample(count, rng)

    def error_ratios(self, tests: Array, count: int) -> Array:
        """For the last `count` tests, their summaries' squared error over the expected one."""
        model, summaries = self.model, self._summaries
        tests = np.flatnonzero(np.isin(model.rows, tests))[-count:]
        held = np.isin(model.near.rows, tests)
        if (~held).sum() < 3 or not len(tests):
            return np.zeros(0)
        points, others = model.points[tests], summaries.emulator.without(held)
        mean, errors = others.predict(points)
        noise = others.process.amplitudes * others.process.ratios * model.local.nugget
        squares = (summaries.of(model.features.values[tests]) - mean) ** 2
        return (squares / (errors + noise * self._scale(points) ** 2 + 1e-100)).mean(axis=1)

    def _allow_for_emulator(self) -> Array:
        """Tell the sampler of the emulator's variance at Laplace draws, and return it as (k,).

        That variance widens the draws in turn, so they are made twice.
        """
        summaries, rng = self._summaries, np.random.default_rng(0)
        for _ in range(2):
            dynamics = Dynamics(self.model.space, self.jacobian(self.mode))
            points = dynamics.points(dynamics.around(self.mode, _DRAWS, rng))
            usual = np.median(summaries.predict(points)[1], axis=0)
            self._whitener = inverse_root(summaries.covariance + np.diag(usual))
        return usual


class _NoiseScale:
    """The heteroscedastic scale: each summary's noise at each point, beside its usual size."""

    def __init__(self, model: SummaryModel) -> None:
        summaries, near = model.summaries, model.near
        sizes = abs(summaries.errors) + 1e-100
        self._emulator = model.local.given(sizes / near.average(sizes), own_noise=True)
        self._simulated = summaries.variances / summaries.covariance.diagonal()
        self._unit = near.average((sizes / self._fitted(near.points)) ** 2) / near.average(sizes**2)

    def __call__(self, points: Array) -> Array:
        return np.sqrt(1 + self._simulated * (self._unit * self._fitted(points) ** 2 - 1))

    def _fitted(self, points: Array) -> Array:
        return self._emulator.mean(points).clip(*_SCALES)
