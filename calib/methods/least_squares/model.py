"""The surrogate of the residuals that the search works on."""

from typing import Any

import numpy as np

from calib.methods.least_squares.focus import Focus, seems_noisy
from calib.methods.least_squares.link import Link
from calib.methods.least_squares.slopes import tilt
from calib.methods.least_squares.trend import SideBySide, Trend
from calib.records.history import History
from calib.support.arrays import Array
from surrogates.gaussian_process.likelihood import Hyperprior, fit_hyperparameters
from surrogates.gaussian_process.posterior import Posterior, independent_outputs, principal_scores

_COMPONENTS = 20  # of the outputs, from which hyperparameters are learned
_QUICK_RUNS, _TUNING_RUNS = 100, 200

# The centre and spread of the priors on log noise and log distrust.
_NOISY_NUGGETS = [(-4.0, 2.5), (-4.0, 3.0)]
_EXACT_NUGGETS = [(-9.0, 4.0), (-6.0, 3.0)]


class Model:
    """A Gaussian process of the linked residuals.

    A run's nugget is `noise + distrust * (its loss / the worst loss)^4`, with both weights learned,
    so runs that fit badly cannot bend the model where it matters. With a noisy simulator that loss
    is the smoothed one, or lucky runs would be trusted most.

    Attributes:
        squares: The summed squared residual at each run, without its noise.
        lowest: The least of those among runs inside the cube.
        amplitude: Turns the posterior's uncertainty into a variance summed over the outputs.
        least_noise: A run's summed variance, were every part as clean as the cleanest.
        tuning: The hyperparameters and when to learn them again, to pass to the next model.
        trend: The process's mean, once `sharpen` has found one.
    """

    def __init__(self, history: History, focus: Focus, tuning: dict[str, Any] | None) -> None:
        self.frame, self.noisy = focus.frame, seems_noisy(history)
        self.link = Link(history, self.noisy)
        inputs, outcomes = (
            self.frame.inputs(history.points[focus.rows]),
            history.outcomes[focus.rows],
        )
        prior = Hyperprior.of(inputs.shape[1], _NOISY_NUGGETS if self.noisy else _EXACT_NUGGETS)
        regime = [self.noisy, focus.zoomed]
        if tuning is None or tuning["regime"] != regime:
            tuning = {"regime": regime, "logs": prior.centres, "due": 0}
        linked = smooth = self.link.forward(outcomes)
        if self.noisy:
            kernel, (noise_share, _) = prior.unpack(tuning["logs"])
            even = Posterior(kernel, inputs, linked, np.full(len(inputs), noise_share))
            smooth = linked - noise_share * even.weights
            linked = self.link.unbiased(outcomes, linked, smooth)
            outcomes = self.link.inverse(smooth)
        self.squares = (outcomes**2).sum(axis=1)
        inside = history.inside[focus.rows]
        self.lowest = float(self.squares[inside | ~inside.any()].min())
        self._worst = max((smooth**2).sum(axis=1).max(), 1e-300)
        self._prior, self._linked, self._run_patterns = prior, linked, self._patterns(smooth)
        if len(history) >= tuning["due"]:
            logs = _tuned(prior, inputs, linked, self._run_patterns, tuning["logs"])
            growth = 0.05 if len(inputs) <= _QUICK_RUNS else 0.12
            tuning = tuning | {"logs": logs, "due": len(history) + growth * len(inputs)}
        self.tuning, self._mixture = tuning, prior.unpack(tuning["logs"])[1]
        self.posterior, self.amplitude = self._fit(inputs, linked, tuning["logs"])
        self.noise = self.amplitude * self._mixture[0]  # a run's variance, summed over outputs
        self.least_noise = self.noise
        self.trend: Trend | None = None

    def sharpen(self, centre: Array, parts: list[slice]) -> None:
        """Give each part of the outputs a kernel of its own, and sparse slopes at `centre`.

        Under a shared kernel a noisy output blurs a clean one, and seems to follow its parameters.
        """
        if len(parts) < 2:
            self.trend = tilt(self.posterior, centre)
            return
        inputs, recent, fits = self.posterior.inputs, slice(-_TUNING_RUNS, None), []
        for linked in (self._linked[:, part] for part in parts):
            runs = inputs[recent], linked[recent], self._run_patterns[:, recent]
            logs = _tuned(self._prior.selective(), *runs, self.tuning["logs"])
            fit, amplitude = self._fit(inputs, linked, logs)
            fits.append(fit)
            noise = amplitude * self._prior.unpack(logs)[1][0]
            self.least_noise = min(self.least_noise, len(parts) * noise)
        self.trend = SideBySide([(fit, tilt(fit, centre)) for fit in fits])
        self.posterior.condition_on(np.zeros_like(self._linked))  # it keeps only its uncertainty

    def mean(self, inputs: Array) -> Array:
        """Of the linked residuals."""
        return self.posterior.mean(inputs) + (self.trend(inputs) if self.trend else 0)

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """The mean, and its variance summed over the outputs."""
        mean, uncertainty = self.posterior.predict(inputs)
        return mean + (self.trend(inputs) if self.trend else 0), self.amplitude * uncertainty

    def residuals(self, inputs: Array) -> Array:
        return self.link.inverse(self.mean(inputs))

    def nugget(self, inputs: Array) -> Array:
        """The nugget that runs at `inputs` are expected to get."""
        return self._mixture @ self._patterns(self.mean(inputs))

    def _fit(self, inputs: Array, linked: Array, logs: Array) -> tuple[Posterior, float]:
        """The process, and its summed amplitude before any noise is taken out."""
        kernel, mixture = self._prior.unpack(logs)
        fit = Posterior(kernel, inputs, linked, mixture @ self._run_patterns)
        amplitude = float(fit.amplitudes.sum())
        if self.noisy and len(inputs) > 2 * (inputs.shape[1] + 1):
            fit.condition_on(_denoised(fit, linked))
        return fit, amplitude

    def _patterns(self, linked: Array) -> Array:
        misfit = np.minimum((linked**2).sum(axis=1) / self._worst, 1e6)
        return np.array([np.ones(len(linked)), misfit**2])


def _denoised(fit: Posterior, linked: Array) -> Array:
    """The runs without the principal components that leave-one-out cannot predict.

    Noise that the model has fitted adds to its loss, least where the simulator is quiet, and would
    draw a fit of sparse counts towards silence.
    """
    trust = 1 / fit.nugget
    centred = linked - trust @ linked / trust.sum()
    minor = principal_scores(centred)[:, fit.inputs.shape[1] :]
    predicted = minor - fit.surprises(minor)
    skill = trust @ (predicted * minor) / (trust @ predicted**2 + 1e-300)
    dropped = (1 - skill.clip(0, 1)) / (minor**2).sum(axis=0)
    return linked - (minor * dropped) @ (minor.T @ centred)


def _tuned(prior: Hyperprior, inputs: Array, linked: Array, patterns: Array, start: Array) -> Array:
    # Not whitened: the large components are the ones that the loss depends on.
    scores = principal_scores(linked - linked.mean(axis=0))[:, :_COMPONENTS]
    weight = min(2 * independent_outputs(scores), 12)
    evaluations = 25 if len(inputs) <= _QUICK_RUNS else 12
    return fit_hyperparameters(prior, inputs, scores, patterns, weight, start, evaluations)
