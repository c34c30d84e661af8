"""The surrogate of the objective.

Each part y is modelled as z = size * log((y - floor) / size). A floor far below the runs makes
that a straight line, and a near one suits a part that changes by factors; the likelihood chooses.
Runs that share a seed share an offset in z, so their differences are free of that seed's luck.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calib.arrays import Array
from calib.history import History
from calib.methods.bayesian.parts import parts_of
from calib.methods.visits import usual_excess
from calib.runs import UNKNOWN_SEED
from surrogates.gaussian_process.kernel import Kernel
from surrogates.gaussian_process.likelihood import Hyperprior, fit_hyperparameters
from surrogates.gaussian_process.posterior import Posterior, independent_outputs, principal_scores

T = dict(
    slope=-1.0,
    bend=-1.0,
    bendsd=1.2,
    noise=-4.0,
    parts=1,
    block=4,
    agg="mean",
    irls=2,
    n0=2,
    alts=48,
    w=1.0,
    exploit=1,
)
_MOST_RUNS = 240
_DEPTHS = np.array([1000, 10, 3, 1, 0.3, 0.1, 0.03])  # of the floor, in usual excesses
_SEED_VARIANCES = np.append(0, 6.0 ** np.arange(-6, 5))  # relative to the amplitude
_REFIT_GROWTH = 1.08


class Model:
    """A Gaussian process of the linked parts. `known` carries what was learned to the next call."""

    def __init__(self, history: History, focus: Array, known: dict[str, Any] | None) -> None:
        self._space, self._noisy = history.space, history.deterministic is False
        rows = _nearest(history.points, focus)
        parts = parts_of(history) if T["parts"] else history.losses[:, None]
        self._lowest = parts.min(axis=0)
        usual = np.array([usual_excess(history, part) for part in parts.T])
        self._unit = usual.sum() or 1.0
        self._usual = np.maximum(usual / self._unit, 1e-12)
        self._excess = (parts[rows] - self._lowest) / self._unit
        self._inputs = self._standardise(history.points[rows])
        self._seeds, self._membership = _shared_seeds(history, rows)
        self._singles = 1 - self._membership.sum(axis=1)
        self._prior = _hyperprior(self._space.dimension, self._noisy)
        form = [self._noisy, parts.shape[1]]
        if known is None or known["form"] != form:
            known = self._learn({"logs": self._prior.centres}) | {"form": form, "next": 0}
        if len(history) >= known["next"]:
            known = self._learn(known) | {"form": form, "next": _REFIT_GROWTH * len(history)}
        self.known, self._depth = known, known["depths"] * self._usual
        self._size = self._depth + np.median(self._excess, axis=0)
        self._posterior = self._condition(known["logs"], known["seeds"], self._link(self._excess))
        if self._noisy:
            self._aim_at_means()
        whitened = self._posterior.whitener @ self._posterior.centred
        self._amplitudes = whitened.T @ whitened / max(len(rows) - 1, 1)

    def mean(self, points: Array) -> Array:
        """The objective expected at each point, in the model's own units."""
        return self._unlink(self._posterior.mean(self._padded(points))).sum(axis=1)

    def mean_and_gradient(self, point: Array) -> tuple[float, Array]:
        fit = self._posterior
        values, gradients = fit.kernel.with_gradient(self._padded(point[None])[0], fit.inputs)
        excess = self._unlink(fit.level + values @ fit.weights)
        gradient = (fit.weights @ self._slopes(excess)) @ gradients[:, : len(point)]
        return float(excess.sum()), gradient / self._space.spread

    def mean_and_scale(self, points: Array) -> tuple[Array, Array]:
        """The mean, and the objective's standard deviation where `covariance` is one."""
        excess = self._unlink(self._posterior.mean(self._padded(points)))
        slopes = self._slopes(excess)
        variance = ((slopes @ self._amplitudes) * slopes).sum(axis=1)
        return excess.sum(axis=1), np.sqrt(np.maximum(variance, 1e-100))

    def objective(self, mean: float) -> float:
        """A mean in the simulator's units."""
        return float(self._lowest.sum() + mean * self._unit)

    def doubts(self, pending: Array, seed: int | None) -> "Doubts":
        """What will still be unknown once the `pending` runs are in, for a run with `seed`."""
        fit, nugget = self._posterior, self._prior.unpack(self.known["logs"])[1][0]
        if len(pending):
            inputs = np.vstack([fit.inputs, self._padded(pending[-_MOST_RUNS:])])
            nuggets = np.append(fit.nugget, np.full(len(inputs) - len(fit.inputs), nugget))
            fit = Posterior(fit.kernel, inputs, np.zeros((len(inputs), 1)), nuggets)
        return Doubts(fit, self._padded, (self._seeds == seed).astype(float), nugget)

    def _standardise(self, points: Array) -> Array:
        return (points - 0.5) / self._space.spread

    def _padded(self, points: Array) -> Array:
        """Inputs for the mean over all seeds."""
        return np.hstack([self._standardise(points), np.zeros((len(points), len(self._seeds)))])

    def _link(self, excess: Array) -> Array:
        return self._size * np.log((excess + self._depth) / self._size)

    def _unlink(self, linked: Array) -> Array:
        return self._size * np.exp(np.clip(linked / self._size, -30, 30)) - self._depth

    def _slopes(self, excess: Array) -> Array:
        return (excess + self._depth) / self._size

    def _condition(self, logs: Array, seed_variance: float, outputs: Array) -> Posterior:
        kernel, (nugget,) = self._prior.unpack(logs)
        seeds = np.ones(len(self._seeds))
        kernel = Kernel(
            np.append(kernel.slopes, seed_variance * seeds), np.append(kernel.bends, 0 * seeds)
        )
        inputs = np.hstack([self._inputs, self._membership])
        return Posterior(kernel, inputs, outputs, nugget + seed_variance * self._singles)

    def _aim_at_means(self) -> None:
        """Refit to residuals on the parts' own scale: a fit to logarithms would favour noise."""
        fit = self._posterior
        for _ in range(T["irls"]):
            linked = fit.level + fit.covariance @ fit.weights
            fitted = self._unlink(linked)
            step = (self._excess - fitted) / self._slopes(fitted)
            fit.condition_on(linked + np.minimum(step, 5 * self._size))

    def _learn(self, known: dict[str, Any]) -> dict[str, Any]:
        """One round of choosing the floors and the seeds' variance, and then the kernel."""
        depths = _DEPTHS[:, None] * self._usual  # (floors, p)
        shifted = self._excess[:, None] + depths
        logarithms = np.log(shifted / depths)
        variances = _SEED_VARIANCES if len(self._seeds) else _SEED_VARIANCES[:1]
        costs = np.array([self._costs(known["logs"], one, logarithms) for one in variances])
        costs += np.log(shifted).mean(axis=0) * (len(shifted) - 1)  # the Jacobian
        choice = (costs.min(axis=1) @ self._usual).argmin()
        floors, parts = costs[choice].argmin(axis=0), np.arange(len(self._usual))
        linked = (logarithms * np.median(shifted, axis=0))[:, floors, parts]
        scores = principal_scores(linked - linked.mean(axis=0))
        shared = self._membership @ self._membership.T + np.diag(self._singles)
        prior = _WithSeeds(**vars(self._prior), offsets=variances[choice] * shared)
        pattern, weight = np.ones((1, len(linked))), independent_outputs(scores) ** T["w"]
        logs = fit_hyperparameters(prior, self._inputs, scores, pattern, weight, known["logs"], 25)
        return {"logs": logs, "depths": _DEPTHS[floors], "seeds": float(variances[choice])}

    def _costs(self, logs: Array, seed_variance: float, outputs: Array) -> Array:
        """The negative log likelihood of each of the (n, floors, p) outputs on its own."""
        fit = self._condition(logs, seed_variance, outputs.reshape(len(outputs), -1))
        misfit = (len(outputs) - 1) / 2 * np.log(np.maximum(fit.amplitudes, 1e-300))
        return (misfit - np.log(fit.whitener.diagonal()).sum()).reshape(outputs.shape[1:])


@dataclass(frozen=True)
class Doubts:
    """Posterior covariances, in units of the amplitude."""

    fit: Posterior
    pad: Any
    seed: Array  # (s,) marks the next run's seed; all zero if that is new
    nugget: float

    def of_differences(self, points: Array, base: Array) -> Array:
        """The standard deviation of each point's mean less that of `base`."""
        inputs = self.pad(np.vstack([base, points]))
        variances = self.fit.uncertainty(inputs)
        shared = self._covariance(inputs[:1], inputs[1:])[0]
        return np.sqrt(np.maximum(variances[0] + variances[1:] - 2 * shared, 0))

    def revealed(self, points: Array, base: Array, runs: Array) -> Array:
        """(points, runs): the standard deviation of the change that each run makes to those."""
        inputs = self.pad(runs)
        if self.seed.any():
            inputs[:, runs.shape[1] :] = self.seed
        covariances = self._covariance(self.pad(np.vstack([base, points])), inputs)
        floor = 1e-11 * self.fit.covariance.diagonal().max()  # of what rounding leaves
        variances = self.fit.uncertainty(inputs) + self.nugget + floor
        return abs(covariances[1:] - covariances[0]) / np.sqrt(variances)

    def _covariance(self, left: Array, right: Array) -> Array:
        kernel, whitener, inputs = self.fit.kernel, self.fit.whitener, self.fit.inputs
        known = (whitener @ kernel(inputs, left)).T @ whitener @ kernel(inputs, right)
        return kernel(left, right) - known


@dataclass(frozen=True)
class _Offset(Kernel):
    offsets: Array

    def with_decay(self, left: Array, right: Array) -> tuple[Array, Array]:
        covariance, decay = super().with_decay(left, right)
        return covariance + self.offsets, decay


@dataclass(frozen=True)
class _WithSeeds(Hyperprior):
    """Holds the covariance that seeds give the runs fixed while the rest is learned."""

    offsets: Array

    def unpack(self, logs: Array) -> tuple[Kernel, Array]:
        kernel, nuggets = super().unpack(logs)
        return _Offset(**vars(kernel), offsets=self.offsets), nuggets


def _hyperprior(dimension: int, noisy: bool) -> Hyperprior:
    """An objective bends more than a calibration's residuals do, as it must have a minimum."""
    prior = Hyperprior.of(dimension, [(T["noise"], 3.0) if noisy else (-13.0, 3.0)])
    centres, spreads = prior.centres.copy(), prior.spreads.copy()
    centres[:2], spreads[:2] = (T["slope"], T["bend"]), (2.0, T["bendsd"])
    return replace(prior, centres=centres, spreads=spreads)


def _nearest(points: Array, focus: Array) -> Array:
    """The rows to fit: all, or those near the focus and an even selection of the others."""
    if len(points) <= _MOST_RUNS:
        return np.arange(len(points))
    order, near = np.argsort(((points - focus) ** 2).sum(axis=1), kind="stable"), _MOST_RUNS // 2
    far = np.linspace(near, len(points) - 1, _MOST_RUNS - near).astype(int)
    return np.sort(np.append(order[:near], order[far]))


def _shared_seeds(history: History, rows: Array) -> tuple[Array, Array]:
    """The seeds that the runs had, and (n, s) which had which."""
    seeds = history.seeds[rows]
    distinct = np.setdiff1d(seeds, [UNKNOWN_SEED]) if not history.deterministic else seeds[:0]
    return distinct, (seeds[:, None] == distinct).astype(float)
