"""The surrogate of the objective: one Gaussian process for all of its linked parts.

What it learns is plain data: the kernel's `logs`, each part's floor in `depths`, and the `seeds`'
shift and bend. The first is found by gradient and the others on grids, in turn, by likelihood.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from calib.arrays import Array
from calib.history import History
from calib.methods.bayesian.doubts import Doubts
from calib.methods.bayesian.link import Link
from calib.methods.bayesian.parts import parts_of
from calib.methods.bayesian.seeds import SeededKernel, holding_seeds, labelled
from calib.methods.visits import usual_excess
from calib.runs import UNKNOWN_SEED
from surrogates.gaussian_process.likelihood import Hyperprior, fit_hyperparameters
from surrogates.gaussian_process.posterior import Posterior, independent_outputs, principal_scores

_MOST_RUNS = 240
_DEPTHS = np.array([1000, 10, 3, 1, 0.3, 0.1, 0.03])  # of the floor, in usual excesses
_SHIFTS = np.append(0, 6.0 ** np.arange(-6, 5))  # variances, relative to the amplitude
_BENDS = np.append(0, 4.0 ** np.arange(-6, 2))
_REFIT_GROWTH = 1.08
_REFITS = 4
_UNUSED_SEED = 0.5

Learned = dict[str, Any]


class Model:
    """Fitted to the runs around `focus`. `learned` carries hyperparameters to the next call."""

    def __init__(self, history: History, focus: Array, learned: Learned | None) -> None:
        self._spread, self._deterministic = history.space.spread, history.deterministic
        noisy, rows = history.deterministic is False, _nearest(history.points, focus)
        parts = parts_of(history)
        usual = np.array([usual_excess(history, part) for part in parts.T])
        self._lowest, self._unit = parts.min(axis=0), usual.sum() or 1.0
        self._usual = np.maximum(usual / self._unit, 1e-12)
        self._excess = (parts[rows] - self._lowest) / self._unit
        seeds = np.where(history.seeds == UNKNOWN_SEED, -1.0 - history.ids, history.seeds)
        self._runs = self._inputs(history.points[rows], seeds[rows])
        self._prior = _hyperprior(len(self._spread), noisy)
        form = [history.deterministic, parts.shape[1]]
        if learned is None or learned["form"] != form:
            learned = self._learn(self._prior.centres, 0.0) | {"form": form, "next": 0}
        if len(history) >= learned["next"]:
            learned = self._learn(learned["logs"], learned["seeds"][1])
            learned |= {"form": form, "next": _REFIT_GROWTH * len(history)}
        self.learned, self._link = learned, Link.of(self._excess, learned["depths"] * self._usual)
        linked = self._link.forward(self._excess)
        self._fit = self._condition(learned["logs"], learned["seeds"], linked)
        if noisy:
            self._aim_at_means()
        whitened = self._fit.whitener @ self._fit.centred
        self._amplitudes = whitened.T @ whitened / max(len(rows) - 1, 1)  # (p, p)

    def mean(self, points: Array) -> Array:
        """The objective expected at each point, in the model's own units."""
        return self._link.inverse(self._fit.mean(self._inputs(points))).sum(axis=1)

    def mean_and_gradient(self, point: Array) -> tuple[float, Array]:
        fit, scaled = self._fit, (point - 0.5) / self._spread
        values, gradients = fit.kernel.with_gradient(scaled, fit.inputs[:, :-1])
        excess = self._link.inverse(fit.level + values @ fit.weights)
        gradient = fit.weights @ self._link.slope(excess) @ gradients
        return float(excess.sum()), gradient / self._spread

    def mean_and_scale(self, points: Array) -> tuple[Array, Array]:
        """The mean, and what one unit of `Doubts` is worth there."""
        excess = self._link.inverse(self._fit.mean(self._inputs(points)))
        slopes = self._link.slope(excess)
        variance = ((slopes @ self._amplitudes) * slopes).sum(axis=1)
        return excess.sum(axis=1), np.sqrt(np.maximum(variance, 1e-100))

    def objective(self, point: Array, caution: float = 0.0) -> float:
        """The mean in the simulator's units, plus `caution` standard deviations of a new run."""
        (mean,), (scale,) = self.mean_and_scale(point[None])
        new_run = self._inputs(point[None], _UNUSED_SEED)
        variance = self._fit.uncertainty(new_run)[0] + self._fit.nugget[0]
        return float(self._lowest.sum() + (mean + caution * scale * variance**0.5) * self._unit)

    def doubts(self, pending: Array, seed: float) -> Doubts:
        """What will still be unknown once the `pending` runs are in, for a run with `seed`."""
        fit, nugget = self._fit, self._fit.nugget[0]
        if len(pending):
            inputs = np.vstack([fit.inputs, self._inputs(pending[-_MOST_RUNS:])])
            blank = np.zeros((len(inputs), 1))
            fit = Posterior(fit.kernel, inputs, blank, np.full(len(inputs), nugget))
        return Doubts(fit, self._inputs, seed, nugget)

    def _inputs(self, points: Array, seeds: Array | float = np.nan) -> Array:
        return labelled((points - 0.5) / self._spread, seeds)

    def _kernel(self, logs: Array, seeds: list[float]) -> SeededKernel:
        return SeededKernel(**vars(self._prior.unpack(logs)[0]), shift=seeds[0], bend=seeds[1])

    def _condition(self, logs: Array, seeds: list[float], outputs: Array) -> Posterior:
        nugget = np.full(len(outputs), self._prior.unpack(logs)[1][0])
        return Posterior(self._kernel(logs, seeds), self._runs, outputs, nugget)

    def _aim_at_means(self) -> None:
        """Refit to residuals on the parts' own scale, as a generalised linear model does.

        A fit to logarithms finds a geometric mean, which would favour a gamble.
        """
        fit, link = self._fit, self._link
        over_seeds = fit.kernel(labelled(self._runs[:, :-1]), self._runs)
        centre = fit.level + over_seeds @ fit.weights
        for _ in range(_REFITS):
            fitted = link.inverse(centre)
            fit.condition_on(centre + (self._excess - fitted) / link.slope(fitted))
            change = (fit.level + over_seeds @ fit.weights - centre) / link.size
            centre = centre + link.size * np.sign(change) * np.log1p(abs(change))  # no overshoot

    def _learn(self, logs: Array, bend: float) -> Learned:
        def cost(seeds: list[float]) -> float:
            return self._floor_costs(logs, seeds).min(axis=0) @ self._usual

        seeds = [0.0, 0.0]
        if self._deterministic is False:
            seeds = min(([shift, bend] for shift in _SHIFTS.tolist()), key=cost)
            seeds = min(([seeds[0], bend] for bend in _BENDS.tolist()), key=cost)
        depths = _DEPTHS[self._floor_costs(logs, seeds).argmin(axis=0)]
        linked = Link.of(self._excess, depths * self._usual).forward(self._excess)
        scores = principal_scores(linked - linked.mean(axis=0))
        prior = holding_seeds(self._prior, self._kernel(logs, seeds), self._runs)
        pattern, weight = np.ones((1, len(linked))), independent_outputs(scores)
        logs = fit_hyperparameters(prior, self._runs[:, :-1], scores, pattern, weight, logs, 25)
        return {"logs": logs, "depths": depths, "seeds": seeds}

    def _floor_costs(self, logs: Array, seeds: list[float]) -> Array:
        """(floors, p): the negative log likelihood of each part on its own, with each floor."""
        depths, freedom = _DEPTHS[:, None] * self._usual, len(self._excess) - 1
        outputs = np.log(self._excess[:, None] + depths)
        fit = self._condition(logs, seeds, outputs.reshape(len(outputs), -1))
        misfits = np.log(np.maximum(fit.amplitudes, 1e-300)).reshape(depths.shape) / 2
        return freedom * (misfits + outputs.mean(axis=0)) - np.log(fit.whitener.diagonal()).sum()


def _hyperprior(dimension: int, noisy: bool) -> Hyperprior:
    """Less slope than a calibration's residuals have: an objective must turn at its minimum."""
    prior = Hyperprior.of(dimension, [(-4.0, 3.0) if noisy else (-13.0, 3.0)])
    centres, spreads = prior.centres.copy(), prior.spreads.copy()
    centres[:2], spreads[:2] = (-1.0, -1.0), (2.0, 1.2)
    return replace(prior, centres=centres, spreads=spreads)


def _nearest(points: Array, focus: Array) -> Array:
    """The rows to fit: all, or those near the focus and an even selection of the others."""
    if len(points) <= _MOST_RUNS:
        return np.arange(len(points))
    order, near = np.argsort(((points - focus) ** 2).sum(axis=1), kind="stable"), _MOST_RUNS // 2
    far = np.linspace(near, len(points) - 1, _MOST_RUNS - near).astype(int)
    return np.sort(np.append(order[:near], order[far]))
