"""The emulator of a calibration's outcomes, on scales chosen from the runs."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from calib.emulation import scales
from calib.emulation.emulator import Emulator
from calib.emulation.frame import can_warp
from calib.emulation.region import Region
from calib.emulation.regression import Regression
from calib.emulation.slopes import SparseMean, sparse_mean
from calib.emulation.transform import Transform
from calib.problem.goals.observations import Observations
from calib.records.history import History
from calib.support.arrays import Array
from surrogates.gaussian_process.likelihood import Hyperprior
from surrogates.gaussian_process.posterior import Posterior, principal_scores

Tuning = dict[str, Any]

# The centre and spread of the priors on the logarithms of the nugget's two parts.
_NUGGETS = {True: [(-4.0, 2.5), (-4.0, 3.0)], False: [(-12.0, 4.0), (-6.0, 3.0)]}
# Likewise of the kernel's quadratic term. With noise and no transform it must take all curvature.
_CURVATURES = {True: (0.5, 3.0), False: (-3.0, 3.0)}
_MOST_CURVED = 50  # parameters; with more, runs never suffice for a curvature each
_MOST_JUDGED = 2000  # entries of an outcome, by which its transform is chosen
_BLOCK = 1_000_000  # numbers
_ROUGHEST = 10.0  # a metric whose length scale is a third of the prior's spread
_RETUNE_GROWTH = 0.05  # of the runs in the model, doubled from a hundred


class OutcomeEmulator(Emulator):
    """A run's nugget is `noise + weight * (its misfit / the worst)^2`, with both learned.

    So runs that fit badly cannot bend the model where it matters. With a noisy simulator that
    misfit is the smoothed one, or lucky runs would be trusted most. The output transform and the
    input warping are those under which leave-one-out predicts the best runs best.

    Attributes:
        process: Of the responses, less any sparse mean.
        fitted: (n, m) each run's outcome without its noise.
        amplitude: Turns the process's uncertainty into a variance summed over the responses.
        noise: One run's variance, summed likewise; `least_noise`, were all parts like the cleanest.
        tuning: What was learned and when to learn it again, for the next emulator.
    """

    def __init__(self, history: History, region: Region, tuning: Tuning | None = None) -> None:
        self.history, self.region, self.noisy = history, region, history.noisy
        assert isinstance(history.goal, Observations)
        self.goal, dimension = history.goal, history.space.dimension
        self._outcomes = history.outcomes[region.rows]
        self._transforms = scales.transforms(history, self._outcomes)
        if tuning is None or tuning.get("noisy") != self.noisy:
            tuning = scales.first_scales(history) | {"noisy": self.noisy, "logs": None, "due": 0}
        self.tuning = tuning
        curved = dimension <= _MOST_CURVED or region.axes is not None
        straight = tuning["transform"] == scales.STRAIGHT
        curvature = _CURVATURES[self.noisy and straight] if curved else None
        self._prior = Hyperprior.of(dimension, _NUGGETS[self.noisy], curvature)
        self.frame = region.frame(history, tuning["warped"])
        self._inputs = self.frame.inputs(history.points[region.rows])
        self._take(self._transforms[tuning["transform"]])
        due = len(history) >= tuning["due"] or tuning.get("local") != region.local
        if due:
            self._retune()
        self.process = self._regression.condition(self._responses, self.tuning["logs"])
        if due and len(region.rows) > 3:
            self._choose_scales()
        self.amplitude = float(self.process.amplitudes.sum())
        self._mixture = self._prior.unpack(self.tuning["logs"])[1]
        self.noise = self.least_noise = self.amplitude * self._mixture[0]
        self.process = self._denoised(self.process, self._responses)
        self._parts: list[tuple[Posterior, SparseMean | None]] = []
        self._order = np.arange(self.fitted.shape[1])  # of the entries, among those of the parts

    def sharpen(self, centre: Array, parts: list[Array]) -> None:
        """Seek sparse slopes at the input `centre`, and give any `parts` their own kernels.

        Under a shared kernel a noisy output blurs a clean one, and seems to follow its parameters.
        """
        if len(parts) < 2:
            if (found := sparse_mean(self.process, centre)) is not None:
                self._parts = [found]
            return
        self._order = np.argsort(np.concatenate(parts))
        selective = replace(self._regression, prior=self._prior.selective())
        for responses in (self._responses.take(part, axis=1) for part in parts):
            logs = selective.tune(responses, self.tuning["logs"])
            process = selective.condition(responses, logs)
            noise = process.amplitudes.sum() * self._prior.unpack(logs)[1][0]
            self.least_noise = min(self.least_noise, len(parts) * noise)
            process = self._denoised(process, responses)
            self._parts.append(sparse_mean(process, centre) or (process, None))

    def turned(self, jacobian: Array, logarithmic: bool) -> "OutcomeEmulator":
        """The same runs, with the kernel along the principal axes of a Jacobian in the cube."""
        region = replace(self.region, local=True, logarithmic=logarithmic)
        frame = region.frame(self.history, self.tuning["warped"])
        scaled = jacobian * frame.stretch(region.centre) * self.history.space.spread / frame.unit
        region = replace(region, axes=np.linalg.eigh(scaled.T @ scaled)[1])
        return OutcomeEmulator(self.history, region, self.tuning | {"logs": None, "due": 0})

    @property
    def is_sharpened(self) -> bool:
        return bool(self._parts)

    def responses(self, points: Array) -> Array:
        return self._responses_at(self.inputs(points))

    def with_variance(self, points: Array) -> tuple[Array, Array]:
        """The mean outcomes, and the variance of their responses' error, summed over entries."""
        responses, uncertainty = self.process.with_uncertainty(inputs := self.inputs(points))
        responses = self._responses_at(inputs) if self._parts else responses
        return self.transform.inverse(responses), self.amplitude * uncertainty

    def with_pull_back(self, points: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The mean outcomes, and a map from gradients in those to gradients in the cube.

        It serves one shared kernel, and takes a sparse mean's slopes as they are at its centre.
        """
        ((process, mean),), inputs = self._parts or [(self.process, None)], self.inputs(points)
        cross, decay = process.kernel.with_decay(inputs, process.inputs)
        responses = process.level + cross @ process.weights + (mean(inputs) if mean else 0)
        outcomes = self.transform.inverse(responses)

        def pull_back(gradients: Array) -> Array:
            gradients = gradients * self.transform.slope(outcomes)
            by_run = gradients @ process.weights.T
            pulled = process.kernel.pull_back(inputs, process.inputs, decay, by_run)
            pulled += gradients @ mean.jacobian(mean.centre) if mean else 0
            return pulled / self.frame.stretch(points)

        return outcomes, pull_back

    def nugget(self, inputs: Array) -> Array:
        """The nugget that runs at `inputs` are expected to get."""
        blocks = self.blocks(inputs)
        return self._mixture @ np.hstack(
            [self._patterns_of(self._responses_at(rows)) for rows in blocks]
        )

    def blocks(self, inputs: Array) -> list[Array]:
        """`inputs` in blocks whose outcomes take little memory."""
        rows = max(_BLOCK // self.fitted.shape[1], 1)
        return [inputs[start : start + rows] for start in range(0, len(inputs), rows)]

    def _responses_at(self, inputs: Array) -> Array:
        if not self._parts:
            return self.process.mean(inputs)
        means = [fit.mean(inputs) + (by(inputs) if by else 0) for fit, by in self._parts]
        return np.hstack(means).take(self._order, axis=1)

    def _linearised(self, at: Array) -> tuple[Array, Array]:
        responses, jacobians = [], []
        for process, mean in self._parts or [(self.process, None)]:
            response, jacobian = process.linearise(at)
            responses.append(response + mean(at[None])[0] if mean else response)
            jacobians.append(jacobian + mean.jacobian(at) if mean else jacobian)
        return np.concatenate(responses)[self._order], np.vstack(jacobians)[self._order]

    def _take(self, transform: Transform) -> None:
        self.transform, self.fitted = transform, self._outcomes
        self._responses = smooth = transform.forward(self._outcomes)
        if self.noisy:
            logs = self.tuning["logs"]
            kernel, (noise, _) = self._prior.unpack(self._prior.centres if logs is None else logs)
            even = Posterior(kernel, self._inputs, smooth, np.full(len(smooth), noise))
            smooth = smooth - noise * even.weights
            self.fitted = transform.inverse(smooth)
            self._responses = self._working_responses(smooth)
        self._worst = max((smooth**2).sum(axis=1).max(), 1e-300)
        patterns, axes = self._patterns_of(smooth), self.region.axes
        self._regression = Regression(self._prior, self._inputs, patterns, axes, axes is not None)

    def _working_responses(self, smooth: Array) -> Array:
        """As in a generalised linear model, so that the inverse of their mean is the mean outcome.

        The mean of the plain responses would lie low wherever runs die out.
        """
        working = smooth + (self._outcomes - self.fitted) / self.transform.slope(self.fitted)
        # A blow-up is still tamed.
        most = 3 * (self.transform.gain + scales.observed_sizes(self.history))
        return self._responses + np.clip(working - self._responses, -most, most)

    def _patterns_of(self, responses: Array) -> Array:
        misfit = np.minimum((responses**2).sum(axis=1) / self._worst, 1e6)
        return np.array([np.ones(len(responses)), misfit**2])

    def _retune(self) -> None:
        spreads, runs = self._responses.std(axis=0), len(self._inputs)
        # Halfway to equal sizes: large outputs decide the loss, but all show what the kernel is.
        balanced = self._responses / np.sqrt(spreads + 1e-3 * spreads.max() + 1e-300)
        logs = self._regression.tune(balanced, self._start())
        due = len(self.history) + _RETUNE_GROWTH * runs * (1 + (runs > 100))
        self.tuning = self.tuning | {"logs": logs, "due": due, "local": self.region.local}

    def _start(self) -> Array | None:
        """The last hyperparameters, unless a short length scale has been standing in for noise."""
        logs = self.tuning["logs"]
        if logs is None or not self.noisy:
            return logs
        return None if self._prior.unpack(logs)[0].metric.max() > _ROUGHEST else logs

    def _choose_scales(self) -> None:
        history, runs = self.history, len(self._inputs)
        # A turned emulator serves a whole posterior, of which the best runs show only the mode.
        share = 0.75 if self.region.axes is not None else 0.5 * self.noisy
        count = max(history.space.dimension + 1, int(share * runs), 3)
        judged = np.argsort((self.fitted**2).sum(axis=1))[:count]
        entries = slice(None, None, 1 + self._outcomes.shape[1] // _MOST_JUDGED)
        options = [(self.tuning["warped"], self.frame, self.process)]
        if can_warp(history.space) and self.region.axes is None:
            frame = self.region.frame(history, not self.tuning["warped"])
            inputs = frame.inputs(history.points[self.region.rows])
            regression = replace(self._regression, inputs=inputs)
            process = regression.condition(self._responses[:, :1], self.tuning["logs"])
            options.append((not self.tuning["warped"], frame, process))
        outcomes = self._outcomes[:, entries]
        transforms = [one.only(entries) for one in self._transforms]
        errors = [
            [
                scales.held_out_error(process, one, outcomes, judged, self.noisy)
                for one in transforms
            ]
            for _, _, process in options
        ]
        option, chosen = np.unravel_index(np.argmin(errors), np.shape(errors))
        if option or chosen != self.tuning["transform"]:
            warped, self.frame, process = options[option]
            self.tuning = self.tuning | {"warped": warped, "transform": int(chosen)}
            self._inputs = process.inputs
            self._take(self._transforms[chosen])
            self.process = self._regression.condition(self._responses, self.tuning["logs"])

    def _denoised(self, process: Posterior, responses: Array) -> Posterior:
        """Without the principal components that leave-one-out cannot predict.

        Noise that the model has fitted adds to its loss, least where the simulator is quiet, and
        would draw a fit of sparse counts towards silence.
        """
        runs, dimension = process.inputs.shape
        if not self.noisy or runs <= 2 * (dimension + 1):
            return process
        trust = 1 / process.nugget
        centred = responses - trust @ responses / trust.sum()
        minor = principal_scores(centred)[:, dimension:]
        predicted = minor - process.given(minor).held_out_errors()
        skill = trust @ (predicted * minor) / (trust @ predicted**2 + 1e-300)
        dropped = (1 - skill.clip(0, 1)) / (minor**2).sum(axis=0)
        return process.given(responses - (minor * dropped) @ (minor.T @ centred))
