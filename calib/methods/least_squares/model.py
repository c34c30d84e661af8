"""The surrogate of the residuals that the search works on."""

from typing import Any

import numpy as np

from calib.arrays import Array
from calib.history import History
from calib.methods.least_squares.link import Link
from calib.methods.least_squares.tune import T
from surrogates.gaussian_process.likelihood import Hyperprior, fit_hyperparameters
from surrogates.gaussian_process.posterior import Posterior, independent_outputs, principal_scores


class Model:
    """A Gaussian process of the linked residuals at some `rows` of the history."""

    def __init__(
        self,
        history: History,
        rows: Array,
        centre: Array,
        unit: Array,
        known: dict[str, Any] | None,
    ) -> None:
        self.rows, self.centre, self.unit = rows, centre, unit
        outcomes = history.outcomes[rows]
        raw = outcomes[-1] * history.scale + history.goal.offset
        counts = np.mean(abs(raw - np.rint(raw)) < 1e-6) > 0.4 and abs(raw).max() > 0
        self.noisy = history.deterministic is False or (history.deterministic is None and counts)
        self.link = (
            Link(history, T["nshare"], T["nfloor"])
            if self.noisy
            else Link(history, T["share"], T["floor"])
        )
        inputs = self.standardise(history.points[rows])
        linked = self.link.forward(outcomes)
        noise = (T["ns"], 2.5) if self.noisy else (T["s"], 4.0)
        prior = Hyperprior.of(inputs.shape[1], [noise, (T["g"], T["gsd"]), (T["g2"], T["gsd"])])
        logs = prior.centres if known is None or known["noisy"] != self.noisy else known["logs"]
        kernel, mixture = prior.unpack(logs)
        fitted = outcomes
        if self.noisy:
            plain = Posterior(kernel, inputs, linked, np.full(len(rows), mixture[0]))
            smooth = linked - mixture[0] * plain.weights
            fitted = self.link.inverse(smooth)
            if T["irls"]:
                linked = smooth + (outcomes - fitted) / self.link.slope(fitted)
        self.squares = (fitted**2).sum(axis=1)
        self._measure = lambda r: ((self.link.forward(r) if T["linkloss"] else r) ** 2).sum(axis=1)
        measure = self._measure(fitted)
        self._low = measure.min() * T["excess"]
        self._range = max(np.quantile(measure, T["q"]) - self._low, 1e-300)
        self._near = inputs[self.squares.argmin()]
        self._reach = max(((inputs - self._near) ** 2).sum(axis=1).max(), 1e-300)
        patterns = self._patterns(inputs, fitted)
        if known is None or known["noisy"] != self.noisy or len(history) >= known["next"]:
            trust = 1 / (1 + T["trust"] * patterns[1])
            scores = principal_scores(linked - linked.mean(axis=0))[:, : T["pcs"]]
            weight = T["w"] or min(independent_outputs(scores) * T["wm"], 12)
            logs = fit_hyperparameters(prior, inputs, scores, patterns, weight, logs, T["evals"])
            known = {"noisy": self.noisy, "logs": logs, "next": len(history) + 0.05 * len(rows)}
        self.known = known
        kernel, self.mixture = prior.unpack(logs)
        self.posterior = Posterior(kernel, inputs, linked, self.mixture @ patterns)
        self.amplitude = float(self.posterior.amplitudes.sum())
        if self.noisy and T["smooth"] and len(rows) > 3:
            self.posterior.smooth_components(self.mixture[0])

    def standardise(self, points: Array) -> Array:
        return (points - self.centre) / self.unit

    def residuals(self, inputs: Array) -> Array:
        return self.link.inverse(self.posterior.mean(inputs))

    def nugget(self, inputs: Array) -> Array:
        return self.mixture @ self._patterns(inputs, self.residuals(inputs))

    def _patterns(self, inputs: Array, residuals: Array) -> Array:
        misfit = np.maximum(self._measure(residuals) - self._low, 0) / self._range
        distance = ((inputs - self._near) ** 2).sum(axis=1) / self._reach
        return np.array([np.ones(len(inputs)), misfit ** T["pw"], distance**2])
