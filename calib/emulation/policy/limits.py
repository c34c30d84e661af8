"""Models of limits. Each gives a margin: the room that a point has, and its standard error."""

from typing import Protocol

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from calib.emulation.emulator import Emulator
from calib.emulation.frame import Frame, wide_ranges
from calib.emulation.policy.output import OutputModel, Tuning, nearest
from calib.emulation.policy.variance import Errors
from calib.problem.goals.limits import Limit
from calib.records.history import History
from calib.support.arrays import Array
from surrogates.gaussian_process.kernel import Kernel
from surrogates.gaussian_process.posterior import Posterior

INTERVAL = np.array([0, -1.96, 1.96])  # an estimate and its 95% interval, in standard errors

_PILE = 0.03, 0.15  # this near the safest run, as a share of its room, lie this share of the runs
_SCENARIOS = 1000  # pairs of a draw and a normal score, behind a chance
_NEAR = 5  # scenarios on each side of a quantile
# A probit's prior. It is steep, as the range in which an event is in doubt is a part of the whole.
_SLOPE, _METRIC, _NOISE = 2.0, 0.3, 0.2
_SWEEPS = 12
# Of a probit's error. A run can be no luckier than "no event", so a search finds less good luck to
# be misled by than it does in a quantity, and the emulator's confidence needs less in reserve.
_EVENT_CAUTION = 0.84  # 95% in place of 97.5%


class LimitModel(Protocol):
    tuning: Tuning

    def margin(self, points: Array) -> tuple[Array, Array]:
        """The room under the limit, on the model's scale, and its standard error."""

    def estimate(self, point: Array) -> Array:
        """The mean, or the chance of a run within the bound, and the ends of its interval."""

    def shares(self, points: Array, runs: Array, seed: float) -> Array:
        """(points, runs): the share of each margin's variance that each run would remove."""


def model_of(
    history: History, limit: Limit, values: Array, focus: Array, tuning: Tuning
) -> LimitModel:
    if history.deterministic is not True and len(np.unique(values)) == 2:
        return EventLimit(history, limit, values, focus)
    if limit.chance is None or history.deterministic is not False:
        return MeanLimit(history, limit, values, focus, tuning)
    excess = limit.excess(values)
    if excess.min() == 0 < excess.max():  # such as a shortage: only whether there is one counts
        return EventLimit(history, limit, limit.bound + limit.sign * np.sign(excess), focus)
    return ChanceLimit(history, limit, values, focus, tuning)


class MeanLimit:
    def __init__(
        self, history: History, limit: Limit, values: Array, focus: Array, tuning: Tuning
    ) -> None:
        self.model = model = self._model(history, limit, values, focus, tuning)
        self.tuning, self._limit, self._history = model.tuning, limit, history
        self._bound = model.transform.forward(np.array([limit.bound - model.centre]) / model.unit)
        self._is_flat = np.ptp(values) == 0

    def margin(self, points: Array) -> tuple[Array, Array]:
        model = self.model
        room = self._limit.sign * (self._bound - model.responses(points))[:, 0]
        error = model.amplitude * np.sqrt(model.errors(model.inputs(points)).variances)
        return room + 1e-9 * self._is_flat, error + 1e-12

    def estimate(self, point: Array) -> Array:
        means = self.model.estimate(point, INTERVAL)
        if self._limit.chance is None:
            return means
        return (self._limit.excess(means[:, None]) <= 0)[
            [0, *[1, 2][:: -self._limit.sign]], 0
        ] * 1.0

    def shares(self, points: Array, runs: Array, seed: float) -> Array:
        return self._shares(self.model.inputs(points), runs, seed)

    def _model(
        self, history: History, limit: Limit, values: Array, focus: Array, tuning: Tuning
    ) -> OutputModel:
        return OutputModel(history, values[:, None], focus, tuning)

    def _shares(self, targets: Array, runs: Array, seed: float) -> Array:
        errors = self.model.errors(targets)
        return self.model.removed(errors, runs, seed) / (errors.variances[:, None] + 1e-100)


class ChanceLimit(MeanLimit):
    """A quantile of single runs: the known effect of each draw, plus a normal remainder.

    Its error is that of the mean under the draw at the quantile, of the remainder's deviation,
    and the step from one scenario to the next.
    """

    def __init__(
        self, history: History, limit: Limit, values: Array, focus: Array, tuning: Tuning
    ) -> None:
        super().__init__(history, limit, values, focus, tuning)
        assert limit.chance is not None
        draws, levels = history.draws, (np.arange(_SCENARIOS) + 0.5) / _SCENARIOS
        known = draws is not None and self.model.inputs(focus[None], 0)[0, -2] >= 0
        self._rows = (
            (levels * draws.count).astype(int) if draws and known else levels.astype(int) - 1
        )
        self._rank = min(int(np.ceil(limit.chance * _SCENARIOS)), _SCENARIOS) - 1
        self._ranks = np.clip(self._rank + _NEAR * np.arange(-1, 2), 0, _SCENARIOS - 1)
        self._scores = np.random.default_rng(0).permutation(ndtri(levels))
        self._spread_error = ndtri(limit.chance) ** 2 / (2 * len(np.unique(history.seeds)))

    def margin(self, points: Array) -> tuple[Array, Array]:
        model, (excesses, targets) = self.model, self._scenarios(points)
        low, quantiles, high = np.sort(excesses, axis=1)[:, self._ranks].T
        variance = model.errors(targets).variances
        variance += self._spread_error * model.unexplained(points) ** 2
        error = np.hypot(model.amplitude * np.sqrt(variance), (high - low) / (2 * _NEAR))
        return 1e-9 * self._is_flat - quantiles, error + 1e-12

    def estimate(self, point: Array) -> Array:
        allowances = INTERVAL * self.margin(point[None])[1] + 1e-9 * self._is_flat
        return (self._scenarios(point[None])[0] <= allowances[:, None]).mean(axis=1)

    def shares(self, points: Array, runs: Array, seed: float) -> Array:
        return self._shares(self._scenarios(points)[1], runs, seed)

    def distances(self, point: Array, rows: Array) -> Array:
        """How far the run under each of these draws is expected to lie from the bound."""
        rows = rows if self._rows[0] >= 0 else 0 * rows - 1
        return abs(self.model.by_draw(point[None], rows)[0, :, 0] - self._bound)

    def _model(
        self, history: History, limit: Limit, values: Array, focus: Array, tuning: Tuning
    ) -> OutputModel:
        """Runs may pile up on a floor, as a peak does where no wave comes. Those are censored."""
        excess = limit.excess(values)
        piled = excess < excess.min() * (1 - _PILE[0])
        censored = limit.sign * piled * (piled.mean() > _PILE[1])
        return OutputModel(history, values[:, None], focus, tuning, False, censored)

    def _scenarios(self, points: Array) -> tuple[Array, Array]:
        """Each one's excess over the bound, and the inputs of the draw that decides the limit."""
        model = self.model
        known = self._limit.sign * (model.by_draw(points, self._rows)[..., 0] - self._bound)
        targets = model.inputs(points)
        targets[:, -2] = self._rows[np.argpartition(known, self._rank, axis=1)[:, self._rank]]
        return known + np.outer(model.amplitude * model.unexplained(points), self._scores), targets


class EventLimit(Emulator):
    """For an output with two values, such as whether beds ran out: a probit Gaussian process.

    It is fitted by expectation propagation (Rasmussen and Williams 2006, section 3.6).
    """

    def __init__(self, history: History, limit: Limit, values: Array, focus: Array) -> None:
        self.tuning: Tuning = {}
        space, rows = history.space, nearest(history.points, focus)
        self._limit, frame = limit, Frame.from_middle(space, bool(wide_ranges(space).any()))
        self._good, self._bad = good, bad = np.unique(values)[:: limit.sign]
        needed = (bad - limit.bound) / (bad - good)  # the share of good runs
        if limit.chance is not None and 0 < needed <= 1:
            needed = limit.chance
        self._needed = _NOISE**0.5 * ndtri(np.clip(needed, 1e-300, 1 - 1e-9))
        each = np.full(space.dimension, 1 / space.dimension)
        kernel, inputs = Kernel(_SLOPE * each, _METRIC * each), frame.inputs(history.points)
        labels = np.where(values[rows] == good, 1, -1)
        super().__init__(frame, _propagated(kernel, inputs[rows], labels))

    def margin(self, points: Array) -> tuple[Array, Array]:
        means, variances = self.process.with_uncertainty(self.inputs(points))
        return means[:, 0] - self._needed, _EVENT_CAUTION * np.sqrt(variances) + 1e-12

    def estimate(self, point: Array) -> Array:
        mean, variance = self.process.with_uncertainty(self.inputs(point[None]))
        limit, chances = self._limit, ndtr((mean[0] + INTERVAL * variance**0.5) / _NOISE**0.5)
        ends = np.array([self._bad, self._good])
        bad, good = ends if limit.chance is None else 1.0 * (limit.excess(ends) <= 0)
        measures = bad + chances * (good - bad)
        return np.append(measures[0], np.sort(measures[1:]))

    def shares(self, points: Array, runs: Array, seed: float) -> Array:
        targets, inputs = self.inputs(points), self.inputs(runs)
        means, variances = self.process.with_uncertainty(inputs)
        scores = np.clip(means[:, 0] / np.sqrt(_NOISE + variances), -6, 6)
        information = np.exp(-(scores**2)) / (2 * np.pi * ndtr(scores) * ndtr(-scores))
        nugget = (_NOISE + variances) / information - variances
        errors = Errors.at(self.process, targets)
        removed = errors.removed_by(Errors.at(self.process, inputs), nugget)
        return removed / (errors.variances[:, None] + 1e-100)


def _propagated(kernel: Kernel, inputs: Array, labels: Array) -> Posterior:
    """The process given each label's normal stand-in. Leave-one-out gives the cavities."""
    precisions, shifts = np.full(len(labels), 0.3), 0.3 * labels
    for _ in range(_SWEEPS):
        fit = Posterior(kernel, inputs, (shifts / precisions)[:, None], 1 / precisions)
        means = shifts / precisions - fit.held_out_errors()[:, 0]
        variances = np.maximum(1 / fit.precisions - 1 / precisions, 1e-6)
        scores = labels * means / np.sqrt(_NOISE + variances)
        hazards = np.exp(-(scores**2) / 2 - log_ndtr(scores)) / np.sqrt(2 * np.pi)
        curvatures = hazards * (scores + hazards) / (_NOISE + variances)
        slopes, kept = labels * hazards / np.sqrt(_NOISE + variances), 1 - variances * curvatures
        precisions = (precisions + np.maximum(curvatures / kept, 1e-4)) / 2  # damped
        shifts = (shifts + (slopes + means * np.maximum(curvatures, 1e-4)) / kept) / 2
    return fit
