"""The form in which each output's noise is most nearly normal, and of one size everywhere."""

from dataclasses import dataclass
from functools import cached_property
from statistics import mode
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from calib.inference.neighbourhood import Neighbourhood
from calib.problem.goals.groups import Groups
from calib.problem.goals.noise import Noise
from calib.problem.goals.observations import Observations, root_mean_square
from calib.support.arrays import Array

_MOST_JUDGED = 200  # outputs, and entries of each, by which powers are chosen
_LARGEST = 1e30
_FINEST = 1e-4  # of the scale: no output is believed more exactly than this
_GRAIN = 0.4  # of the step between counts: nor is a count, though every run gave the same
_LEVELS = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)  # of a series' total
_SHIFTING = 0.3  # serial correlation of the noise, above which chance may be shifting a series
# How much better timing must read the parameters, in the log determinant of their error. A shift
# is far from normal noise in the entries, which this measure hardly sees, so there it may be worse.
_GAIN_IF_SHIFTING, _GAIN_OTHERWISE = -1.0, 0.5
_EARLIEST = 0.1  # of a step: added to each time, so that one of zero has a logarithm
# A shift moves a series' times together, so their differences seem very exact. They are its shape,
# which no model has quite right, so each time is given this share of its noise once more, alone.
_TIMING_BLUR = 0.3


class _Form(NamedTuple):
    deviations: Array  # (n, *)
    grain: Array  # (*,)
    blur: float = 0.0


class Warping:
    """Outputs as deviations from the observations, which lie at zero.

    Stated noise gives its own deviates, of variance one. A deterministic output keeps its scaled
    residuals. A noisy one gets the power under which held-out runs are likeliest. Series that
    chance shifts in time, as it does epidemics, become their totals and their timing.

    Attributes:
        deviations: (n, m)
        grain: (m,) the least standard deviation that a deviation is given.
        blur: (m,) independent noise to be added, as a share of the simulator's.
    """

    def __init__(self, goal: Observations, scale: Array, outputs: Array, noisy: Array) -> None:
        self._outputs = [
            _Output(outputs[:, part], goal.offset[part], scale[part], goal.noise.get(name), varies)
            for (name, part), varies in zip(goal.slices.items(), noisy, strict=True)
        ]
        self._timed = False
        self._take([output.form for output in self._outputs])

    def choose(self, near: Neighbourhood) -> None:
        """Choose anew, for the runs near the posterior."""
        free = [output for output in self._outputs if len(output.powers) > 1]
        if not free:
            return
        choices = [output.likeliest(near) for output in free[:: 1 + len(free) // _MOST_JUDGED]]
        if len(choices) < len(free):  # too many to judge one by one
            choices = [mode(choices)] * len(free)
        for output, choice in zip(free, choices, strict=True):
            output.apply(output.powers[choice])
        self._take([output.form for output in self._outputs])
        series = np.array([output.timing is not None for output in self._outputs])
        if not series.any():
            return
        forms = [output.timing or output.form for output in self._outputs]
        shifting = self._serial_correlations(near)[series].max() > _SHIFTING
        # A shifting series keeps its timing: the runs that this finds near flatter the other form.
        if not (shifting and self._timed):
            timed = np.hstack([form.deviations for form in forms])
            gain = _reading_error(self.deviations, near) - _reading_error(timed, near)
            self._timed = gain > (_GAIN_IF_SHIFTING if shifting else _GAIN_OTHERWISE)
        if self._timed:
            self._take(forms)
            self.blur *= shifting

    def _serial_correlations(self, near: Neighbourhood) -> Array:
        """For each output, of its noise in neighbouring entries."""
        errors = near.held_out_errors(self.deviations[near.rows])
        errors /= np.sqrt(near.average(errors**2) + self.grain**2)
        variances = self.groups.mean(near.average(errors**2))
        return self.groups.lagged(errors, near.weights) / (variances + 1e-100)

    def _take(self, forms: list[_Form]) -> None:
        self.deviations = np.hstack([form.deviations for form in forms]).clip(-_LARGEST, _LARGEST)
        self.grain = np.concatenate([form.grain for form in forms])
        self.groups = Groups([len(form.grain) for form in forms])
        self.blur = self.groups.spread(np.array([form.blur for form in forms]))


@dataclass(frozen=True)
class _Power:
    """(y + shift)^power / power, which is the logarithm at power zero."""

    power: float = 1.0
    shift: float = 0.0

    def __call__(self, values: Array) -> Array:
        if self.power == 1:
            return values
        moved = values + self.shift
        return moved**self.power / self.power if self.power else np.log(moved)

    def slope(self, values: Array) -> Array:
        return (values + self.shift) ** (self.power - 1)


class _Output:
    """One named output, and the forms that it may take."""

    def __init__(
        self, values: Array, observed: Array, scale: Array, noise: Noise | None, noisy: bool
    ) -> None:
        self._values, self._observed, self._scale = values, observed, scale
        free = noisy and noise is None
        self._step = count_step(values) if free else 0.0
        self.powers = _powers(values, observed, self._step) if free else [_Power()]
        if noise is None:
            self.power: _Power | None = None
            self.apply(self.powers[-1])
        else:
            deviates = noise.deviates(values.clip(-_LARGEST, _LARGEST), observed)
            self.form = _Form(deviates, np.zeros(len(observed)))

    def likeliest(self, near: Neighbourhood) -> int:
        """Which of the powers."""
        judged = slice(None, None, 1 + len(self._scale) // _MOST_JUDGED)
        values = self._values[near.rows, judged]
        least = _GRAIN * self._step + 1e-12 * self._scale[judged]
        return int(np.argmax([_score(power, values, least, near) for power in self.powers]))

    @cached_property
    def timing(self) -> _Form | None:
        """The total, and when each of some shares of it was reached, as logarithms.

        What happens later varies more, and a rate scales every time alike.
        """
        size = len(self._observed)
        if len(self.powers) == 1 or size <= len(_LEVELS):
            return None
        rows = np.vstack([self._observed, self._values])
        rows += (self._step or 1e-6 * self._observed.sum()) / size
        totals = rows.sum(axis=1)
        shares = rows / totals[:, None]
        before = np.cumsum(shares, axis=1) - shares
        times = [((level - before) / shares).clip(0, 1).mean(axis=1) for level in _LEVELS]
        columns = np.log(np.column_stack([totals, np.transpose(times) + _EARLIEST / size]))
        grain = np.full(columns.shape[1], max(_GRAIN * self._step / totals[0], _FINEST))
        return _Form(columns[1:] - columns[0], grain, _TIMING_BLUR)

    def apply(self, power: _Power) -> None:
        if power == self.power:
            return
        self.power, observed = power, self._observed
        unit = self._scale * power.slope(root_mean_square(observed) or self._scale)
        grain = np.maximum(_GRAIN * self._step * power.slope(observed) / unit, _FINEST)
        self.form = _Form((power(self._values) - power(observed)) / unit, grain)


def count_step(values: Array) -> float:
    """The step between possible values, if they are counts or multiples of counts."""
    if (values == np.rint(values)).all():
        return 1.0
    sizes = abs(values[values != 0])
    multiples = sizes[:: 1 + len(sizes) // 1000] / sizes.min()
    whole = multiples.max() < 1e6 and np.allclose(multiples, np.rint(multiples), rtol=1e-9)
    return float(sizes.min()) if whole else 0.0


def _powers(values: Array, observed: Array, step: float) -> list[_Power]:
    """The powers to try. The last serves until one is chosen."""
    lowest, size = min(values.min(), observed.min()), float(root_mean_square(observed))
    if lowest < 0 or not size + step:
        return [_Power()]
    shift = step or (0.0 if lowest > 0 else 1e-3 * size)
    logarithms = [_Power(0, shift), _Power(0, shift + 0.1 * size)]
    return [_Power(), _Power(0.5, 0.375 * shift), *logarithms]


def _score(power: _Power, values: Array, least: Array, near: Neighbourhood) -> float:
    """The log likelihood of held-out runs, in the outputs' own units."""
    errors = near.held_out_errors(power(values))
    log_slopes = near.average(np.log(power.slope(values)))
    spread = np.sqrt(near.average(errors**2)) / np.exp(log_slopes)
    return float(-np.log(np.hypot(spread, least)).sum())


def _reading_error(deviations: Array, near: Neighbourhood) -> float:
    """How badly ridge regression on `deviations` reads the points of held-out runs."""
    close = near.weights >= min(0.2, np.median(near.weights))
    features, targets = deviations[near.rows[close]], near.basis.inputs[close]
    features = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-100)
    targets = targets - targets.mean(axis=0)
    spectrum, modes = eigh(features @ features.T / features.shape[1] + 100, driver="evd")
    scores = []
    for ridge in 10.0 ** np.arange(-3, 2):
        gains = modes / (spectrum + ridge)
        errors = gains @ (modes.T @ targets) / (gains * modes).sum(axis=1)[:, None]
        covariance = errors.T @ errors / len(errors) + 1e-6 * np.eye(errors.shape[1])
        scores.append(np.linalg.slogdet(covariance)[1])
    return float(min(scores))
