"""The density of the observed summaries at any point."""

import numpy as np

from calib.inference import linearised
from calib.inference.emulator import Emulator
from calib.inference.mixture import NoiseMixture, fit_mixture
from calib.inference.neighbourhood import small_sample_factor
from calib.support.arrays import Array
from surrogates.component_process import ComponentProcess

_LEAST_FOR_MIXTURE = 60  # runs near the posterior
_LOUDNESS = 0.3, 3.0  # the range of the noise's size, as multiples of the usual


class Likelihood:
    """Simulator noise, observation noise and the surrogate's error, around the surrogate's mean.

    Attributes:
        noise: One normal component, or several if held-out runs reject that.
    """

    def __init__(self, emulator: Emulator) -> None:
        self._emulator = emulator
        summaries, near = emulator.summaries, emulator.near
        self._loudness = _Loudness(emulator) if emulator.noisy else None
        close = near.weights > 0.2
        mixture = None
        if self._loudness and not self._loudness.varies and close.sum() >= _LEAST_FOR_MIXTURE:
            mixture = fit_mixture(summaries.process, close)
        self._counted = np.zeros(len(summaries.known))  # error that the noise already includes
        if mixture:
            self._counted = np.median(mixture.process.predict(near.basis.inputs[close])[1], axis=0)
        self.noise = mixture or _normal_noise(emulator)
        self._variances, self._axes = np.linalg.eigh(
            summaries.optimism * self.noise.covariances if mixture else self.noise.covariances
        )
        self._known = np.einsum("cji,jk,cki->ci", self._axes, summaries.known, self._axes)
        if not mixture:  # its axes are those of all the noise together
            self._variances = np.maximum(self._variances - self._known, 1e-100)
        # Far from all runs a Gaussian process allows any output, the observed one too. Over a
        # large prior that would add up to draws in places where nothing suggests a fit.
        around = linearised.sample(summaries, 100, np.random.default_rng(0))
        usual = np.median(summaries.predict(around)[1], axis=0)
        self._most_doubt = np.maximum(2 * usual, summaries.covariance.diagonal() / 2)

    def __call__(self, points: Array) -> Array:
        """The logarithm at each row, up to a constant."""
        emulator, noise = self._emulator, self.noise
        inputs = emulator.near.inputs(points)
        mean, doubt = noise.process.predict(inputs)
        doubt = np.maximum(doubt - self._counted, 0) * emulator.summaries.optimism
        doubt = np.minimum(doubt, self._most_doubt)
        loudness = self._loudness(inputs) if self._loudness else np.ones_like(mean)
        mean = mean / loudness
        variances = (
            self._variances[:, None] + self._known[:, None] + doubt / loudness**2 @ self._axes**2
        )
        squares = ((mean + noise.offsets[:, None]) @ self._axes) ** 2
        logs = np.log(noise.shares)[:, None] - (squares / variances + np.log(variances)).sum(2) / 2
        return (
            np.logaddexp.reduce(logs) - np.log(loudness).sum(axis=1) + emulator.log_chance(points)
        )


def hints(emulator: Emulator, rng: np.random.Generator) -> list[Array]:
    """Where the posterior may lie: around the best fit, and among the runs that fit well."""
    near, count = emulator.near, 200
    rows = rng.choice(len(near.points), count, p=near.weights / near.weights.sum())
    around_best = linearised.sample(emulator.summaries, count, rng)
    return [around_best, 0.9 * near.points[rows].clip(0, 1) + 0.1 * around_best]


def _normal_noise(emulator: Emulator) -> NoiseMixture:
    summaries = emulator.summaries
    factor = small_sample_factor(emulator.near.spare)
    covariance = summaries.known + factor * (summaries.covariance - summaries.known)
    return NoiseMixture(summaries.process, np.ones(1), 0 * covariance[:1], covariance[None])


class _Loudness:
    """How large the noise of each summary is at each place, beside its average near the posterior.

    What all share is learned first, since the runs show it best.
    """

    def __init__(self, emulator: Emulator) -> None:
        summaries, near = emulator.summaries, emulator.near
        inputs = near.basis.inputs
        sizes = np.sqrt(summaries.chi_square(summaries.errors))[:, None] + 1e-100
        self._shared = ComponentProcess(near.basis, sizes / near.average(sizes))
        shared = self._shared.mean(inputs).clip(*_LOUDNESS)
        self.varies = near.average((shared - near.average(shared)) ** 2) > 0.15**2
        sizes = abs(summaries.errors) + 1e-100
        self._own = ComponentProcess(near.basis, sizes / shared / near.average(sizes / shared))
        self._simulated = 1 - summaries.known.diagonal() / summaries.covariance.diagonal()
        self._unit = near.average((sizes / self._fitted(inputs)) ** 2) / near.average(sizes**2)

    def __call__(self, inputs: Array) -> Array:
        return np.sqrt(1 + self._simulated * (self._unit * self._fitted(inputs) ** 2 - 1))

    def _fitted(self, inputs: Array) -> Array:
        return (self._shared.mean(inputs) * self._own.mean(inputs)).clip(*_LOUDNESS)
