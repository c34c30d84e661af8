"""The model of one output: a Gaussian process for all of its parts, each on a scale of its own.

What it learns is plain data: the `Tuner`'s `settings`, whether inputs are `warped`, and
for each part the depth of the floor above which it is logarithmic, in `depths`.
"""

from typing import Any, cast

import numpy as np
from scipy.optimize import nnls

from calib.emulation.emulator import Emulator
from calib.emulation.frame import Frame, can_warp, wide_ranges
from calib.emulation.policy.chaos import chaos_of
from calib.emulation.policy.hyperparameters import Tuner
from calib.emulation.policy.kernel import UNUSED_SEED, SeedKernel, with_seeds
from calib.emulation.policy.parts import usual_excess
from calib.emulation.policy.variance import Errors
from calib.emulation.transform import Transform
from calib.records.history import History
from calib.records.runs import UNKNOWN_SEED
from calib.support.arrays import Array
from surrogates.gaussian_process.posterior import Posterior

MOST_RUNS = 240
_DEPTHS = np.array([1e4, 10, 3, 1, 0.3, 0.1, 0.03])  # in usual excesses; the first is straight
_KNEE = 1e-20  # of the height above the floor, so that the transform is a plain logarithm
_MOST_EFFECT = 0.35  # on the logarithm of a run's height above the floor, less its seed's mean
_RETUNE_GROWTH = 1.08
_REFITS = 4
FAR_OUT = 4.5  # median absolute deviations, or three standard ones
_STRUCK = 15.0  # of those; the skewed seeds of SimOpt's problems reach 11
_EXACT = 0.01  # usual excesses
MATERIAL = 0.25  # usual excesses, by which a run must stray to be worth another

Tuning = dict[str, Any]


class OutputModel(Emulator):
    """Fitted to the runs around `focus`. `tuning` carries hyperparameters to the next one.

    It works in its `unit`, the usual excess of the first runs over the lowest, from the median run.
    `of_mean` aims the fit at the mean over seeds; without it, it describes single runs. Where
    `censored` is 1 or -1, a run says only that the smooth surface lies below or above it.
    """

    def __init__(
        self,
        history: History,
        parts: Array,
        focus: Array,
        tuning: Tuning,
        of_mean: bool = True,
        censored: Array | None = None,
    ) -> None:
        self._history, self._parts, self._rows = history, parts, nearest(history.points, focus)
        self._noisy, self._of_mean = history.deterministic is False, of_mean
        usual = np.array([usual_excess(history, part) for part in parts.T])
        median, self.unit = np.median(parts[self._rows], axis=0), usual.sum() or 1.0
        self.centre, self._usual = median.sum(), np.maximum(usual / self.unit, 1e-12)
        self._values, every = (parts[self._rows] - median) / self.unit, self._rows
        count = len(self._tuner(Frame.from_middle(history.space, False)).centres)
        form = [history.deterministic, parts.shape[1], count]
        if censored is not None and censored[every].any() and tuning.get("form") == form:
            kept = self._binding(censored[every], tuning)
            middle = np.median(self._values[kept])  # a transform's origin must lie above its floor
            self._rows, self._values = every[kept], self._values[kept] - middle
            self.centre += middle * self.unit
        if tuning.get("form") != form:
            tuning = self._tuned({"warped": bool(wide_ranges(history.space).any())}) | {"due": 0}
        if len(history) >= tuning["due"]:
            tuning = self._tuned(tuning) | {"form": form, "due": _RETUNE_GROWTH * len(history)}
        self.tuning, frame = tuning, Frame.from_middle(history.space, tuning["warped"])
        super().__init__(frame, *self._fitted(frame, tuning))
        self._runs, self._kernel = self.process.inputs, cast(SeedKernel, self.process.kernel)
        if self._noisy and of_mean:
            self._aim_at_means()
        whitened = self.process.whitener @ self.process.centred
        self._amplitudes = whitened.T @ whitened / max(len(whitened) - 1, 1)  # (p, p)
        self._informed = self.process
        if len(history.pending) or len(every) > len(self._rows):  # these leave less unknown too
            pending = self.inputs(history.pending[-MOST_RUNS:])
            inputs = np.vstack([self._tuner(self.frame, every).inputs, pending])
            self._informed = _conditioned(self._kernel, inputs, inputs[:, :1])

    @property
    def amplitude(self) -> float:
        """Of a lone part: what one unit of the predictive variance's root is on its scale."""
        return float(np.sqrt(self._amplitudes[0, 0] + 1e-100))

    def inputs(self, points: Array, seed: float = np.nan) -> Array:
        draws = self._history.draws
        has_draw = draws is not None and seed % 1 == 0 and self._kernel.features.size
        row = draws.rows(np.array(seed)) if draws and has_draw else -1
        return with_seeds(self.frame.inputs(points), seed, row)

    def total(self, points: Array) -> Array:
        """(q,) the mean over seeds, of all parts together."""
        return self.mean(points).sum(axis=1)

    def errors(self, inputs: Array) -> Errors:
        """Those that will be left once the pending runs are in."""
        return Errors.at(self._informed, inputs)

    def with_errors(self, points: Array) -> tuple[Array, Array, Errors]:
        """The `total`, what one unit of its error is worth there, and those `errors`."""
        fit, inputs = self.process, self.inputs(points)
        cross = self._kernel(inputs, fit.inputs)
        values = self.transform.inverse(fit.level + cross @ fit.weights)
        slopes = self.transform.slope(values)
        scales = np.sqrt(np.maximum(((slopes @ self._amplitudes) * slopes).sum(axis=1), 1e-100))
        errors = Errors.at(self._informed, inputs, cross if self._informed is fit else None)
        return values.sum(axis=1), scales, errors

    def estimate(self, point: Array, deviations: Array | float, of_run: bool = False) -> Array:
        """In the simulator's units: the mean plus `deviations` of its error, or of a new run's."""
        (mean,), (scale,), _ = self.with_errors(point[None])
        at = self.inputs(point[None], UNUSED_SEED if of_run else np.nan)
        (variance,) = self.process.uncertainty(at) + of_run * self._kernel.nugget(at)
        return self.centre + (mean + deviations * scale * variance**0.5) * self.unit

    def removed(
        self, targets: Errors, runs: Array, seed: float, bases: Errors | None = None
    ) -> Array:
        """`Errors.removed_by` a run at each of the points `runs`, under `seed`."""
        inputs = self.inputs(runs, seed)
        return targets.removed_by(self.errors(inputs), self._kernel.nugget(inputs), bases)

    def by_draw(self, points: Array, rows: Array) -> Array:
        """(q, rows, p): the responses expected under each of these draws."""
        fit, kernel = self.process, self._kernel
        mean, effect = kernel.terms(self.frame.inputs(points), self._runs[:, :-2])
        weighted = (effect + 0 * mean)[:, None] * fit.weights.T  # (q, p, n)
        coefficients = weighted @ (kernel.drawn(self._runs) * kernel.shares[:-1])
        changes = coefficients.reshape(len(points) * len(fit.level), -1) @ kernel.features[rows].T
        changes = changes.reshape(len(points), -1, len(rows)).swapaxes(1, 2)
        return (fit.level + mean @ fit.weights)[:, None] + changes

    def unexplained(self, points: Array) -> Array:
        """(q,) the deviation of a run from `by_draw`, in units of the amplitude."""
        effect, nugget = self._noise(points)
        return np.sqrt(self._kernel.shares[-1] * effect + nugget)

    def spread(self, point: Array) -> float:
        """In the simulator's units, the deviation of single runs; zero where that is rounding."""
        (deviation,) = self._deviations(point[None])
        return float(self.unit * deviation * (deviation > _EXACT))

    def is_own_noise(self, point: Array) -> bool:
        """Whether a run's own noise outweighs its seed's effect, so that sharing gains little."""
        effect, nugget = self._noise(point[None])
        return bool(effect[0] < nugget[0])

    def strays(self) -> Array:
        """How far each run of the history lies above the mean, less the median of that."""
        values = (self._parts.sum(axis=1) - self.centre) / self.unit
        strays = values - self.total(self._history.points)
        return strays - np.median(strays)

    def struck_seeds(self) -> int:
        """How many met a loss that the spread of the other seeds cannot explain."""
        strays, (_, seeds) = self.strays(), np.unique(self._history.seeds, return_inverse=True)
        sums = np.bincount(seeds, strays / self._deviations(self._history.points))
        scores = sums / np.bincount(seeds)
        scores -= np.median(scores)
        is_far = scores > _STRUCK * np.median(abs(scores))
        return len(np.unique(seeds[is_far[seeds] & (strays > MATERIAL)]))

    def surprising_rows(self, sign: int) -> Array:
        """The runs far above (or with -1, below) what the others predict, the furthest first."""
        misses = sign * self.process.held_out_errors().sum(axis=1)
        scores = misses * np.sqrt(self.process.precisions)
        is_far = (scores > FAR_OUT * np.median(abs(scores))) & (misses > MATERIAL)
        return self._rows[is_far][np.argsort(-scores[is_far])]

    def _deviations(self, points: Array) -> Array:
        """(q,) of a run under a new seed from the `total`."""
        effect, nugget = self._noise(points)
        return self.with_errors(points)[1] * np.sqrt(effect + nugget)

    def _noise(self, points: Array) -> tuple[Array, Array]:
        """The variances of a new seed's effect, and of a run's own noise."""
        kernel, mean, run = self._kernel, self.inputs(points), self.inputs(points, UNUSED_SEED)
        return (kernel.diagonal(run) - kernel.diagonal(mean)).clip(0), kernel.nugget(run)

    def _aim_at_means(self) -> None:
        """Refit to residuals on the parts' own scale, as a generalised linear model does.

        A fit to logarithms finds a geometric mean, which would favour a gamble.
        """
        fit, transform, size = self.process, self.transform, self.transform.gain
        over_seeds = self._kernel(with_seeds(self._runs[:, :-2]), self._runs)
        centre = fit.level + over_seeds @ fit.weights
        for _ in range(_REFITS):
            fitted = transform.inverse(centre)
            fit = fit.given(centre + (self._values - fitted) / transform.slope(fitted))
            change = (fit.level + over_seeds @ fit.weights - centre) / size
            centre = centre + size * np.sign(change) * np.log1p(abs(change))  # no overshoot
        self.process = fit

    def _binding(self, censored: Array, tuning: Tuning) -> Array:
        """The runs that the smoothest surface stays at (Petit, Bect and Vazquez 2022)."""
        fit, _ = self._fitted(Frame.from_middle(self._history.space, tuning["warped"]), tuning)
        moves = (fit.whitener * censored)[:, censored != 0]
        kept = censored == 0
        kept[~kept] = nnls(moves, fit.whitener @ fit.centred[:, 0], maxiter=100 * len(kept))[0] == 0
        return kept | (kept.sum() < 3)

    def _fitted(self, frame: Frame, tuning: Tuning) -> tuple[Posterior, Transform]:
        tuner, depths = self._tuner(frame), tuning["depths"] * self._usual
        kernel, transform = tuner.kernel(tuning["settings"]), _transform(self._values, depths)
        return _conditioned(kernel, tuner.inputs, transform.forward(self._values)), transform

    def _tuner(self, frame: Frame, chosen: Array | None = None) -> Tuner:
        history, chaos = self._history, chaos_of(self._history.draws)
        seeds = np.where(history.seeds == UNKNOWN_SEED, -1.0 - history.ids, history.seeds)
        rows = np.full(len(history), -1)
        if history.draws is not None and chaos.features.size:
            imported = np.isin(history.ids, list(history.imported))
            rows = np.where(imported, -1, history.draws.rows(history.seeds))
            seeds = np.where(imported, -1.0 - history.ids, seeds)
        inputs = with_seeds(frame.inputs(history.points), seeds, rows)
        return Tuner(inputs[self._rows if chosen is None else chosen], self._noisy, chaos)

    def _tuned(self, last: Tuning) -> Tuning:
        """The likelier of two fits: one goes on from the `last`. The other has its inputs the other
        way, if they can be warped, and under noise starts afresh, since a term of the seed effect
        that has shrunk has no gradient to grow by."""
        space, fits = self._history.space, []
        for afresh in (False, True)[: 1 + (self._noisy or can_warp(space))]:
            warped = last["warped"] != (afresh and can_warp(space))
            tuner = self._tuner(Frame.from_middle(space, warped))
            settings: Any = last.get("settings", tuner.centres)
            settings = tuner.centres if afresh and self._noisy else settings
            settings = tuner.fit(settings, self._floors(tuner, settings)[1])
            depths, _, cost = self._floors(tuner, settings)
            fits.append((cost, {"settings": settings, "depths": depths, "warped": warped}))
        return min(fits, key=lambda fit: fit[0])[1]

    def _floors(self, tuner: Tuner, settings: Array) -> tuple[Array, Array, float]:
        """The likeliest depth for each part, the responses then, and minus the log likelihood."""
        depths, values = np.outer(_DEPTHS, self._usual), np.tile(self._values, len(_DEPTHS))
        transform = _transform(values, depths.ravel())
        responses, runs = transform.forward(values), tuner.inputs
        fit = _conditioned(tuner.kernel(settings), runs, responses)
        costs = np.log(fit.amplitudes + 1e-300) / 2 + np.log(transform.slope(values)).mean(axis=0)
        if self._noisy and self._of_mean:
            # A near floor would squeeze the rare large losses which decide the mean. A factor that
            # is common to a seed's runs does no harm, if it is like those of other seeds.
            effects = (responses - fit.mean(with_seeds(runs[:, :-2]))) / transform.gain
            same, middle = runs[:, -1:] == runs[:, -1], np.median(effects, axis=0)
            usual = FAR_OUT * np.median(abs(effects - middle), axis=0)
            common = (same @ effects / same.sum(axis=1, keepdims=True) - middle).clip(-usual, usual)
            squeezed = abs(effects - middle - common) > _MOST_EFFECT
            costs[squeezed.any(axis=0) & (depths < depths[0]).ravel()] = np.inf
        costs = (len(runs) - 1) * costs.reshape(depths.shape) - np.log(
            fit.whitener.diagonal()
        ).sum()
        best, parts = costs.argmin(axis=0), np.arange(len(self._usual))
        chosen = responses[:, best * len(parts) + parts]
        return _DEPTHS[best], chosen, float(costs.min(axis=0) @ self._usual)


def nearest(points: Array, focus: Array) -> Array:
    """The rows to fit: all, or those near the focus and an even selection of the others."""
    if len(points) <= MOST_RUNS:
        return np.arange(len(points))
    order, near = np.argsort(((points - focus) ** 2).sum(axis=1), kind="stable"), MOST_RUNS // 2
    far = np.linspace(near, len(points) - 1, MOST_RUNS - near).astype(int)
    return np.sort(np.append(order[:near], order[far]))


def _transform(values: Array, depths: Array) -> Transform:
    """The logarithm of the height above a floor that lies `depths` below the lowest run."""
    heights = depths - values.min(axis=0)
    return Transform(0, _KNEE * heights, heights)


def _conditioned(kernel: SeedKernel, inputs: Array, outputs: Array) -> Posterior:
    return Posterior(kernel, inputs, outputs, kernel.nugget(inputs))
