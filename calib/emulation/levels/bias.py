"""How a cheap level's outputs differ from the real model's (Kennedy and O'Hagan 2000).

    T(real(x)) = T(gain * cheap(x)) + delta(x)

Each output has its own gain and transform T, and delta is a Gaussian process through the real runs.
After one of them it is a constant, and each further one teaches it a slope.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from calib.emulation.frame import Frame, wide_ranges
from calib.emulation.levels.smoothing import mean_outcomes
from calib.emulation.regression import Regression
from calib.emulation.transform import Transform
from calib.problem.goals.groups import Groups
from calib.problem.goals.objective import Objective
from calib.problem.goals.observations import Observations
from calib.records.history import History
from calib.support.arrays import Array
from surrogates.gaussian_process.likelihood import Hyperprior
from surrogates.gaussian_process.posterior import Posterior

# By whether there is noise, the prior on the nugget's logarithm in a calibration, whose real runs
# lie within the noise of each other, and in a minimisation, whose runs are spread to show slopes.
_NUGGETS = {True: [(0.0, 3.0), (-4.0, 3.0)], False: [(-14.0, 4.0), (-14.0, 4.0)]}
_UNEVEN = -5.0, 3.0  # and on a further nugget for the poorest runs
# The share of an output's size above which its bias is a ratio. Noise must stay under it.
_KNEES = {True: 0.3, False: 0.02}
_STRAIGHT = 1e6  # a knee that no output reaches
_CLEARLY = 0.5  # of the usual form's held-out error, for another to replace it
_NEIGHBOURS = 5  # noisy runs that stand for a level's size at a point
_SETTLED = 0.6  # the share of the real runs, the latest, that lie where the answer does


@dataclass(frozen=True)
class _Form:
    """(m,) each. A knee is a share of the output's size."""

    gains: Array
    knees: Array


class Bias:
    """Learned from at least one real run. All arrays are outputs in their own units.

    Attributes:
        groups: The outputs that are corrected: the observed ones, or the objectives and limits.
        real: (k, m) the real runs.
        twins: (k,) the row of the cheap run at the same point as each, or -1.
        settled: The rows of the real runs that show the errors where the answer lies.
        held_out_errors: (k, m) each real run less its prediction from the others.
    """

    def __init__(self, history: History, cheap: History) -> None:
        goal, space = history.goal, history.space
        self._history, self._cheap, self.noisy = history, cheap, history.noisy or cheap.noisy
        if isinstance(goal, Observations):
            self.groups = goal.groups
        else:
            assert isinstance(goal, Objective)
            self.groups = Groups([1] * goal.width)
        self.real, self._outputs = self.outputs_of(history), self.outputs_of(cheap)
        self._sizes = self._root_mean_square(self.real)
        self.settled = np.arange(len(history))[-int(np.ceil(_SETTLED * len(history))) :]
        gaps = cdist(history.points, cheap.points)
        nearest = (gaps + 1e-12 * (history.seeds[:, None] != cheap.seeds)).argsort(axis=1)
        self.twins = np.where(gaps.min(axis=1) < 1e-9, nearest[:, 0], -1)
        around = self._outputs[nearest[:, : _NEIGHBOURS if cheap.noisy else 1]].mean(axis=1)
        least = np.minimum(self.real.min(axis=0), self._outputs.min(axis=0))
        self._amounts = self.groups.spread(self.groups.sum(least < 0) == 0)
        self._rough_gains = self._ratios(around)
        self._frame = Frame.of(space, wide_ranges(space))
        misfits = np.argsort(np.argsort(history.losses)) / max(len(history) - 1, 1)
        self._patterns = np.array([np.ones(len(history)), misfits**8])
        self._choose(self._references())

    def outputs_of(self, history: History) -> Array:
        return history.goal.restore(history.outcomes, history.scale)[:, : len(self.groups.follows)]

    def corrected(self, points: Array, outputs: Array) -> Array:
        """What the real model is expected to give, where the cheap level gave `outputs`."""
        responses = self._transform.forward(self._form.gains * outputs - self.real[-1])
        responses = responses + self._process.mean(self._frame.inputs(points))
        return self._restored(self._transform, responses)

    def mean(self, points: Array) -> Array:
        """The real model's mean outputs."""
        return self.corrected(points, self._cheap_means(points))

    def error(self, points: Array) -> Array:
        """(q, m) the standard error of a correction."""
        return np.sqrt(self._process.predict(self._frame.inputs(points))[1])

    @property
    def unexplained(self) -> float:
        """The share of the differences between real runs that the cheap level did not foresee."""
        paired = self.twins >= 0
        if len(np.unique(self._history.sites[paired])) < 2:
            return np.nan
        real = self._transform.forward(self.real - self.real[-1])[paired]
        totals = [
            self.groups.sum(rows.var(axis=0) / self._units**2)
            for rows in (self._process.centred[paired], real)
        ]
        if isinstance(self._history.goal, Objective):  # a limit cannot vouch for an objective
            totals = [total[:1] for total in totals]
        return float(totals[0].sum() / (totals[1].sum() + 1e-300))

    @property
    def size(self) -> Array:
        """For each output, the root mean square of the bias, as a share of the real output's."""
        gaps = self._root_mean_square((self.real - self._reference)[self.settled])
        return (gaps / self._sizes)[self.groups.starts]

    @cached_property
    def _units(self) -> Array:
        calibrating = isinstance(self._history.goal, Observations)
        return np.asarray(self._history.scale) if calibrating else self._sizes

    @cached_property
    def _cheap_means(self) -> Callable[[Array], Array]:
        """An emulator weighs runs by their fit, so it must see them at the real model's size."""
        history, cheap, gains = self._history, self._cheap, self._rough_gains
        focus = history.points[-1].clip(0, 1)
        if isinstance(history.goal, Objective):
            return mean_outcomes(cheap, focus)
        outcomes = (gains * self._outputs - history.goal.offset) / history.scale
        means = mean_outcomes(cheap.with_outcomes(outcomes, history.scale), focus)
        return lambda points: (means(points) * history.scale + history.goal.offset) / gains

    def _references(self) -> list[Array]:
        """The cheap level at each real run. A twin's noise helps only if the seed is shared."""
        paired, twins = self.twins[:, None] >= 0, self._outputs[self.twins]
        if (paired.all() and not self._cheap.noisy) or len(self._cheap) < _NEIGHBOURS:
            return [twins]
        means = self._cheap_means(self._history.points)
        with_twins = np.where(paired, twins, means)
        if not self._cheap.noisy:
            return [with_twins]
        return [with_twins, means] if self._history.draws is not None else [means, with_twins]

    def _choose(self, references: list[Array]) -> None:
        """For each output, the first of the forms, unless another predicts clearly better."""
        options = [(one, form) for one in references for form in self._forms(one)]
        self._fit(*options[0])
        if len(self.real) > 2:
            errors = np.array([self._held_out_squares(*option) for option in options])
            errors[0] *= _CLEARLY
            chosen = self.groups.spread(errors.argmin(axis=0))
            if chosen.any():
                reference, gains, knees = (
                    np.choose(chosen, rows)
                    for rows in zip(*((r, f.gains, f.knees) for r, f in options), strict=True)
                )
                self._fit(reference, _Form(gains, knees))
        self.held_out_errors = self._held_out_errors(self._transform, self._process)

    def _forms(self, reference: Array) -> list[_Form]:
        """A ratio, for amounts; a shift; and a shift after the regression of real on cheap."""
        straight = np.full(reference.shape[1], _STRAIGHT)
        knees = np.where(self._amounts, _KNEES[self.noisy], _STRAIGHT)
        real, cheap = self.real - self.real.mean(axis=0), reference - reference.mean(axis=0)
        cross, square = (self.groups.sum((cheap * one).sum(axis=0)) for one in (real, cheap))
        slopes = self.groups.spread(np.where(cross > 0, cross / (square + 1e-300), 1))
        forms = [_Form(self._ratios(reference), knees), _Form(straight**0, straight)]
        return [*forms, _Form(slopes, straight)] if len(real) > 3 else forms

    def _ratios(self, reference: Array) -> Array:
        """Of the sizes of amounts, which a smaller population scales down."""
        sizes = self._root_mean_square(reference)
        return np.where(self._amounts & (sizes > 1e-100), self._sizes / sizes, 1)

    def _fit(self, reference: Array, form: _Form) -> None:
        self._reference, self._form = reference, form
        self._transform, deltas = self._deltas(reference, form)
        inputs = self._frame.inputs(self._history.points)
        minimising = isinstance(self._history.goal, Objective)
        prior = Hyperprior.of(inputs.shape[1], [_NUGGETS[self.noisy][minimising], _UNEVEN])
        regression = Regression(prior, inputs, self._patterns)
        self._process = regression.condition(deltas, regression.tune(deltas / self._units))

    def _deltas(self, reference: Array, form: _Form) -> tuple[Transform, Array]:
        last = self.real[-1]
        transform = Transform(0, form.knees * self._sizes, last)
        real, cheap = (transform.forward(v - last) for v in (self.real, form.gains * reference))
        return transform, real - cheap

    def _held_out_squares(self, reference: Array, form: _Form) -> Array:
        transform, deltas = self._deltas(reference, form)
        errors = self._held_out_errors(transform, self._process.given(deltas))[self.settled]
        return self.groups.sum(((errors / self._units) ** 2).sum(axis=0))

    def _held_out_errors(self, transform: Transform, process: Posterior) -> Array:
        if len(self.real) < 2:
            return 0 * self.real
        predicted = transform.forward(self.real - self.real[-1]) - process.held_out_errors()
        return self.real - self._restored(transform, predicted)

    def _restored(self, transform: Transform, responses: Array) -> Array:
        outputs = transform.inverse(responses) + self.real[-1]
        return np.where(self._amounts, outputs.clip(0), outputs)

    def _root_mean_square(self, rows: Array) -> Array:
        return self.groups.spread(np.sqrt(self.groups.mean((rows**2).mean(axis=0)))) + 1e-100
