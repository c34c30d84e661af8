"""Cheap runs, corrected so that whatever reads a history can take them for the real model's."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.signal import lfilter

from calib.emulation.levels import mapping
from calib.emulation.levels.bias import Bias
from calib.emulation.neighbourhood import small_sample_factor
from calib.problem.goals.groups import Groups
from calib.problem.goals.objective import Objective
from calib.problem.goals.observations import Observations
from calib.records.history import History
from calib.records.replicates import Replicates
from calib.support.arrays import Array

_USELESS = 0.5  # the share of the real runs' differences that a level leaves unexplained
_NEAR = 30  # cheap runs that show their level's noise where the real ones lie
_FIRST = 4  # cheap runs that show whether an output is far too small
_FAINT = 1e-3  # of an output's scale: the noise presumed until a second real run shows it
_CAUTION = 2.0  # standard errors of the bias, by which a limited output is taken to be worse


class Fusion:
    """The runs of the real model's `history`, with those of one cheap `level`.

    Attributes:
        bias: None until both levels have a usable run.
        shift: The level at a point plus this stands for the real model at that point.
    """

    def __init__(self, history: History, level: int) -> None:
        self._history, self.level = history, level
        self.shift = mapping.shift(history, history.cheap[level])
        self._cheap = self._placed(history.cheap[level])
        self.bias = Bias(history, self._cheap) if len(history) and len(self._cheap) else None

    def corrected(self, cheap: History) -> History:
        """The level's runs, which may have grown since, less their bias. They keep their noise."""
        cheap = self._placed(cheap)
        if self.bias is None:
            return self._scaled_up(cheap)
        outputs = self.bias.corrected(cheap.points, self.bias.outputs_of(cheap))
        failed = np.vstack([cheap.failed, self._history.failed])
        missed = np.vstack([cheap.missed, self._history.missed])
        return replace(self._with_outputs(cheap, outputs), failed=failed, missed=missed)

    def tethered(self, fused: History) -> History:
        """For a search, which must not stray far from where the bias is known."""
        history = self._history
        if self.bias is None:
            return fused
        row = history.best_row()
        return replace(fused, tether=(history.points[row], history.outcomes[row]))

    @cached_property
    def as_real(self) -> History:
        """Corrected runs that scatter as real ones do about their predictions, then the real ones.

        That scatter holds the correction's own error, so a posterior on these runs allows for it.
        """
        history, bias = self._history, self.bias
        cheap = self.corrected(history.cheap[self.level])
        if bias is None:
            return cheap if len(cheap) else history
        if isinstance(history.goal, Objective):
            return self._with_outputs(cheap, self._cautious(bias, cheap))
        if self.noisy or cheap.noisy:
            means = bias.mean(cheap.points)
            cheap = self._with_outputs(
                cheap, means + self.noisy * self._scatter(bias, cheap, means)
            )
        if not self.noisy:  # a real run replaces those at its point
            cheap = cheap.only(np.flatnonzero(~np.isin(cheap.sites, self._twin_sites(bias))))
        return replace(
            cheap.followed_by(history), pending=history.pending, replicates=self._replicates()
        )

    @property
    def noisy(self) -> bool:
        """Whether the real model is. Until replicates say, it is if either level looks it."""
        history = self._history
        return history.noisy or (history.deterministic is None and self._cheap.noisy)

    @property
    def presumed_noise(self) -> float:
        """The variance of what a real run's loss is made of, were it inverse to a level's cost.

        Draws of `given` differ as much at every level.
        """
        if self.bias is None or not self._cheap.noisy:
            return 0.0
        cheap = self.corrected(self._history.cheap[self.level])
        near = self._nearest(self.bias, cheap)
        scatter = self.bias.outputs_of(cheap)[near] - self.bias.mean(cheap.points[near])
        share = cheap.share if cheap.draws is None else 1.0
        return float(self._squares(scatter).mean() * share)

    @property
    def noise(self) -> float:
        """The standard deviation of a real run's loss, erring on the large side.

        Held-out errors hold the correction's error too. Their median is not swayed by a far run.
        """
        if self.bias is None or not self.noisy:
            return 0.0
        seen = np.median(self._squares(self.bias.held_out_errors))
        return float(np.sqrt(max(seen, self.presumed_noise)))

    @property
    def is_in_doubt(self) -> bool:
        """Whether the real runs so far speak against the level."""
        history = self._history
        if self.bias is None:
            return False
        if len(history) > 1:
            return self.bias.unexplained > _USELESS
        # The level's best, in the real model, is worse than its own start.
        worse = history.losses[0] > self._scaled_up(self._cheap).losses[0]
        return bool(worse and not self.shift.any())

    def held_out_errors(self, ids: Array) -> Array | float:
        """For the real runs with these ids, in order, the bias's held-out error in the outcome."""
        if self.bias is None:
            return 0.0
        return self.bias.held_out_errors[np.isin(self._history.ids, ids)] / self._history.scale

    def _squares(self, errors: Array) -> Array:
        """For each row of errors in the outputs, the mean square of those that the loss sees."""
        history = self._history
        seen = 1 if isinstance(history.goal, Objective) else None
        return ((errors / history.scale)[:, :seen] ** 2).mean(axis=1)

    def _placed(self, cheap: History) -> History:
        return replace(mapping.shifted(cheap, self.shift), draws=self._history.draws)

    def _scaled_up(self, cheap: History) -> History:
        """Before any real run. Outputs that are nearer the data for it grow with the level's value,
        as counts do with a population."""
        goal, (levels,) = cheap.goal, cheap.space.levels.values()
        if not len(cheap) or not isinstance(goal, Observations) or levels.ratio(self.level) == 1:
            return cheap
        outputs, ratio = goal.restore(cheap.outcomes, cheap.scale), levels.ratio(self.level)
        own, seen = (goal.groups.sum(abs(rows)) for rows in (outputs[:_FIRST], goal.offset))
        gains = goal.groups.spread(np.where(own.max(axis=0) * np.sqrt(ratio) < seen, ratio, 1))
        return self._with_outputs(cheap, gains * outputs)

    def _nearest(self, bias: Bias, cheap: History) -> Array:
        centre = self._history.points[bias.settled].mean(axis=0)
        order = np.linalg.norm(cheap.points - centre, axis=1).argsort()
        return order[: max(_NEAR, len(cheap) // 4)]

    def _twin_sites(self, bias: Bias) -> Array:
        return self._cheap.sites[bias.twins[bias.twins >= 0]]

    def _replicates(self) -> Replicates:
        if self._history.deterministic is not None:
            return self._history.replicates
        return Replicates.presumed(self.noisy)

    def _cautious(self, bias: Bias, cheap: History) -> Array:
        """Limited outputs are moved towards their bounds by what the bias may yet hide."""
        goal, outputs = self._history.goal, bias.outputs_of(cheap)
        assert isinstance(goal, Objective)
        if not goal.limits:
            return outputs
        signs = np.array([0] * len(goal.names) + [limit.sign for _, limit in goal.limits])
        if cheap.noisy:
            means = bias.mean(cheap.points)
            rescaled = means + self._scatter(bias, cheap, means, self._own_noise(bias))
            outputs = np.where(signs != 0, rescaled, outputs)
        return outputs + _CAUTION * signs * bias.error(cheap.points)

    def _own_noise(self, bias: Bias) -> Array:
        """Each settled real run less the mean, with the part that its twin shares left in."""
        points = self._history.points[bias.settled]
        return bias.real[bias.settled] - bias.mean(points)

    def _scatter(
        self, bias: Bias, cheap: History, means: Array, errors: Array | None = None
    ) -> Array:
        """Noise for each cheap run, shaped as its own and as large as the real `errors`."""
        groups, units = bias.groups, self._history.scale
        own = (bias.outputs_of(cheap) - means) / units * cheap.noisy
        errors = (bias.held_out_errors[bias.settled] if errors is None else errors) / units
        if len(bias.real) < 2:
            return own * units if cheap.noisy else _invented(groups, _FAINT + 0 * errors, len(own))
        wanted = groups.mean((errors**2).mean(axis=0))
        freedom = len(errors) * np.minimum(groups.sizes, 2)
        wanted *= [small_sample_factor(one) for one in freedom]
        near = self._nearest(bias, cheap)
        silent = groups.mean((own[near] ** 2).mean(axis=0)) <= 1e-6 * wanted
        if cheap.noisy and cheap.deterministic is False and not isinstance(cheap.goal, Objective):
            silent |= ~cheap.replicates.noisy(groups)
        if silent.any():
            own = np.where(groups.spread(silent), _invented(groups, errors, len(own)), own)
        present = groups.mean((own[near] ** 2).mean(axis=0))
        return own * groups.spread(np.sqrt(wanted / (present + 1e-300))) * units

    def _with_outputs(self, cheap: History, outputs: Array) -> History:
        goal, scale = cheap.goal, self._history.scale if self.bias else cheap.scale
        outcomes = (outputs - goal.offset) / scale
        if isinstance(goal, Objective):  # any parts of the objective still add up to it
            before = cheap.outcomes[:, :1]
            ratios = np.divide(outcomes[:, :1], before, np.ones_like(before), where=before != 0)
            outcomes = np.hstack([outcomes, cheap.outcomes[:, goal.width :] * ratios])
        return cheap.with_outcomes(outcomes, scale)


def _invented(groups: Groups, errors: Array, count: int) -> Array:
    """Noise for a level that has none: autoregressive, with the spread and memory of `errors`."""
    squares = (errors**2).mean(axis=0)
    # A few runs show each entry's spread only roughly, so it is drawn towards its output's.
    usual, weight = groups.spread(groups.mean(squares)), 1 / len(errors)
    spreads = np.sqrt((1 - weight) * squares + weight * usual) + 1e-100
    memories = groups.lagged(errors / spreads, np.ones(len(errors))).clip(0, 0.95)
    shocks = groups.split(np.random.default_rng(0).normal(size=(count, len(spreads))))
    series = []
    for part, memory in zip(shocks, memories, strict=True):
        part[:, 1:] *= np.sqrt(1 - memory**2)
        series.append(lfilter([1], [1, -memory], part))
    return np.hstack(series) * spreads
