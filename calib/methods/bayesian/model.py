"""The surrogate of the objective: one Gaussian process for all of its linked parts.

What it learns is plain data: the kernel's `logs` and `luck`, and each part's floor in `depths`.
"""

from typing import Any

import numpy as np

from calib.methods.bayesian.doubts import Doubts
from calib.methods.bayesian.kernel import UNUSED_SEED, RunKernel, with_seeds
from calib.methods.bayesian.learning import Learner, reopened
from calib.methods.bayesian.link import Link
from calib.methods.bayesian.parts import parts_of
from calib.methods.visits import usual_excess
from calib.records.history import History
from calib.records.runs import UNKNOWN_SEED
from calib.support.arrays import Array
from surrogates.gaussian_process.posterior import Posterior

_MOST_RUNS = 240
_DEPTHS = np.array([1e9, 10, 3, 1, 0.3, 0.1, 0.03])  # of the floor, in usual excesses
_MOST_LUCK = 1.5  # in the logarithm of a run's height above the floor
_MOST_UNEVEN_LUCK = 0.35  # the same, less the mean of the run's seed
_RELEARN_GROWTH = 1.08
_REFITS = 4
_SURPRISING = 3.0, 0.25  # in standard deviations, and in usual excesses

Learned = dict[str, Any]


class Model:
    """Fitted to the runs around `focus`. `learned` carries hyperparameters to the next call.

    Its unit is the usual excess of the first runs over the lowest.
    """

    def __init__(self, history: History, focus: Array, learned: Learned, relearn: bool) -> None:
        self._spread, self._rows = history.space.spread, _nearest(history.points, focus)
        parts, noisy = parts_of(history), history.deterministic is False
        usual = np.array([usual_excess(history, part) for part in parts.T])
        self._lowest, self._unit = parts.min(axis=0), usual.sum() or 1.0
        self._usual = np.maximum(usual / self._unit, 1e-12)
        self._excess = (parts[self._rows] - self._lowest) / self._unit
        seeds = np.where(history.seeds == UNKNOWN_SEED, -1.0 - history.ids, history.seeds)
        self._runs = self._inputs(history.points[self._rows], seeds[self._rows])
        self._learner = Learner(self._runs, noisy)
        form = [history.deterministic, parts.shape[1]]
        if learned.get("form") != form:
            learned, relearn = self._learn(*self._learner.first_guess()), True
        if relearn or len(history) >= learned["next"]:
            learned = self._learn(learned["logs"], learned["luck"])
            learned |= {"form": form, "next": _RELEARN_GROWTH * len(history)}
        self.learned, self._link = learned, Link.of(self._excess, learned["depths"] * self._usual)
        self._kernel = self._learner.kernel(learned["logs"], learned["luck"])
        self._fit = _conditioned(self._kernel, self._runs, self._link.forward(self._excess))
        if noisy:
            self._aim_at_means()
        whitened = self._fit.whitener @ self._fit.centred
        self._amplitudes = whitened.T @ whitened / max(len(whitened) - 1, 1)  # (p, p)

    def mean(self, points: Array) -> Array:
        """The objective expected at each point, in the model's unit."""
        return self._link.inverse(self._fit.mean(self._inputs(points))).sum(axis=1)

    def mean_and_gradient(self, point: Array) -> tuple[float, Array]:
        fit, scaled = self._fit, (point - 0.5) / self._spread
        values, gradients = self._kernel.with_gradient(scaled, self._runs)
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
        new_run = self._inputs(point[None], UNUSED_SEED)
        (variance,) = self._fit.uncertainty(new_run) + self._kernel.nugget(new_run)
        return float(self._lowest.sum() + (mean + caution * scale * variance**0.5) * self._unit)

    def doubts(self, pending: Array) -> Doubts:
        """What will still be unknown once the `pending` runs are in."""
        fit = self._fit
        if len(pending):
            inputs = np.vstack([self._runs, self._inputs(pending[-_MOST_RUNS:])])
            fit = _conditioned(self._kernel, inputs, np.zeros((len(inputs), 1)))
        return Doubts(fit, self._kernel, self._inputs)

    def surprising_row(self) -> int | None:
        """The run of the history that the others predict worst, if it is far out of line."""
        fit = self._fit
        misses = abs(fit.held_out_errors().sum(axis=1))
        scores = misses * np.linalg.norm(fit.whitener, axis=0)
        at = scores.argmax()
        bar = _SURPRISING[0] * np.sqrt(np.mean(np.delete(scores, at) ** 2))
        return int(self._rows[at]) if scores[at] > bar and misses[at] > _SURPRISING[1] else None

    def strays(self, history: History) -> Array:
        """How far each run lies from the mean over seeds."""
        return abs((history.losses - self._lowest.sum()) / self._unit - self.mean(history.points))

    def _inputs(self, points: Array, seeds: Array | float = np.nan) -> Array:
        return with_seeds((points - 0.5) / self._spread, seeds)

    def _aim_at_means(self) -> None:
        """Refit to residuals on the parts' own scale, as a generalised linear model does.

        A fit to logarithms finds a geometric mean, which would favour a gamble.
        """
        fit, link = self._fit, self._link
        over_seeds = self._kernel(with_seeds(self._runs[:, :-1]), self._runs)
        centre = fit.level + over_seeds @ fit.weights
        for _ in range(_REFITS):
            fitted = link.inverse(centre)
            fit = fit.given(centre + (self._excess - fitted) / link.slope(fitted))
            change = (fit.level + over_seeds @ fit.weights - centre) / link.size
            centre = centre + link.size * np.sign(change) * np.log1p(abs(change))  # no overshoot
        self._fit = fit

    def _learn(self, logs: Array, luck: Array | None) -> Learned:
        if luck is not None:
            fits = [
                self._learner.fit_luck(logs, start, self._linked(self._floors(logs, start)[0]))
                for start in (luck, reopened(luck))
            ]
            luck = min(fits, key=lambda fit: self._floors(logs, fit)[1])
        depths = self._floors(logs, luck)[0]
        logs = self._learner.fit_logs(logs, luck, self._linked(depths))
        return {"logs": logs, "luck": luck, "depths": depths}

    def _linked(self, depths: Array) -> Array:
        return Link.of(self._excess, depths * self._usual).forward(self._excess)

    def _floors(self, logs: Array, luck: Array | None) -> tuple[Array, float]:
        """The likeliest depth for each part on its own, and the negative log likelihood then."""
        depths, excess = np.outer(_DEPTHS, self._usual), np.tile(self._excess, len(_DEPTHS))
        link = Link.of(excess, depths.ravel())
        linked, freedom = link.forward(excess), len(excess) - 1
        fit = _conditioned(self._learner.kernel(logs, luck), self._runs, linked)
        costs = np.log(np.maximum(fit.amplitudes, 1e-300)) / 2 + np.log(link.slope(excess)).mean(0)
        if luck is not None:
            residuals = (linked - fit.mean(with_seeds(self._runs[:, :-1]))) / link.size
            costs[self._squeezes(residuals) & (depths < depths[0]).ravel()] = np.inf
        costs = freedom * costs.reshape(depths.shape) - np.log(fit.whitener.diagonal()).sum()
        return _DEPTHS[costs.argmin(axis=0)], float(costs.min(axis=0) @ self._usual)

    def _squeezes(self, residuals: Array) -> Array:
        """Which floors are so near that they squeeze the rare large losses which decide the mean.

        A factor that is common to a seed's runs does less harm.
        """
        same = self._runs[:, -1:] == self._runs[:, -1]
        uneven = residuals - same @ residuals / same.sum(axis=1, keepdims=True)
        return ((abs(residuals) > _MOST_LUCK) | (abs(uneven) > _MOST_UNEVEN_LUCK)).any(axis=0)


def _conditioned(kernel: RunKernel, inputs: Array, outputs: Array) -> Posterior:
    return Posterior(kernel, inputs, outputs, kernel.nugget(inputs))


def _nearest(points: Array, focus: Array) -> Array:
    """The rows to fit: all, or those near the focus and an even selection of the others."""
    if len(points) <= _MOST_RUNS:
        return np.arange(len(points))
    order, near = np.argsort(((points - focus) ** 2).sum(axis=1), kind="stable"), _MOST_RUNS // 2
    far = np.linspace(near, len(points) - 1, _MOST_RUNS - near).astype(int)
    return np.sort(np.append(order[:near], order[far]))
