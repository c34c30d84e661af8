"""The scale on which each output's noise is most nearly normal, and of one size everywhere."""

from dataclasses import dataclass

import numpy as np

from calib.arrays import Array
from calib.goals.observations import Observations, root_mean_square
from surrogates.component_process import Basis

_MOST_JUDGED = 200  # entries of an output by which its warp is chosen
_LARGEST = 1e30
_FINEST = 1e-4  # of the scale: no output is believed more exactly than this
_GRAIN = 0.4  # of the step between counts: nor is a count, though every run gave the same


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


class Warping:
    """Outputs as deviations from the observations, which lie at zero.

    Stated noise gives its own deviates, of variance one. A deterministic output keeps its scaled
    residuals. A noisy one gets the power under which held-out runs are likeliest.

    Attributes:
        deviations: (n, m)
        slopes: (m,) of the deviations in the outputs, at the observations.
        grain: (m,) the least standard deviation that a deviation is given.
    """

    def __init__(self, goal: Observations, scale: Array, outputs: Array, noisy: bool) -> None:
        self._goal, self._scale, self._outputs = goal, scale, outputs
        self.deviations = np.empty_like(outputs)
        self.slopes, self.grain = 1 / scale, np.full(len(scale), _FINEST)
        self._options: dict[str, list[_Power]] = {}
        self._steps: dict[str, float] = {}
        self._chosen: dict[str, _Power] = {}
        for name, part in goal.slices.items():
            values, observed = outputs[:, part], goal.offset[part]
            if name in goal.noise:
                deviates = goal.noise[name].deviates(values.clip(-_LARGEST, _LARGEST), observed)
                self.deviations[:, part] = deviates.clip(-_LARGEST, _LARGEST)
                self.slopes[part] = 1 / goal.noise[name].scale(observed)
                continue
            self._steps[name] = _step(values) if noisy else 0.0
            options = _options(values, observed, self._steps[name]) if noisy else [_Power()]
            self._options[name] = options
            self._apply(name, options[-1])

    def choose(self, rows: Array, basis: Basis, weights: Array) -> None:
        """Choose each output's power anew, for the runs `rows` of the basis."""
        for name, options in self._options.items():
            if len(options) > 1:
                part = self._goal.slices[name]
                judged = np.arange(part.start, part.stop)[
                    :: 1 + (part.stop - part.start) // _MOST_JUDGED
                ]
                values = self._outputs[np.ix_(rows, judged)]
                least = _GRAIN * self._steps[name] + _FINEST * self._scale[judged] * 1e-4
                scores = [_score(power, values, least, basis, weights) for power in options]
                self._apply(name, options[int(np.argmax(scores))])

    def _apply(self, name: str, power: _Power) -> None:
        if self._chosen.get(name) == power:
            return
        self._chosen[name], part = power, self._goal.slices[name]
        observed, scale = self._goal.offset[part], self._scale[part]
        unit = scale * power.slope(root_mean_square(observed) or scale)
        deviations = (power(self._outputs[:, part]) - power(observed)) / unit
        self.deviations[:, part] = deviations.clip(-_LARGEST, _LARGEST)
        self.slopes[part] = power.slope(observed) / unit
        self.grain[part] = np.maximum(_GRAIN * self._steps[name] * self.slopes[part], _FINEST)


def _step(values: Array) -> float:
    """The step between possible values, if they are counts or multiples of counts."""
    if (values == np.rint(values)).all():
        return 1.0
    sizes = abs(values[values != 0])
    multiples = sizes / sizes.min()
    return float(sizes.min()) if np.allclose(multiples % 1 * (-multiples % 1), 0) else 0.0


def _options(values: Array, observed: Array, step: float) -> list[_Power]:
    """The powers to try. The last serves until one is chosen."""
    lowest, size = min(values.min(), observed.min()), float(root_mean_square(observed))
    if lowest < 0 or not size + step:
        return [_Power()]
    shift = step or (0.0 if lowest > 0 else 1e-3 * size)
    logarithms = [_Power(0, shift), _Power(0, shift + 0.1 * size)]
    return [_Power(), _Power(0.5, 0.375 * shift), *logarithms]


def _score(power: _Power, values: Array, least: Array, basis: Basis, weights: Array) -> float:
    """The log likelihood of held-out runs, in the outputs' own units."""
    warped = power(values)
    errors = basis.held_out_errors(warped - np.average(warped, axis=0, weights=weights), weights)
    log_slopes = np.average(np.log(power.slope(values)), axis=0, weights=weights)
    spread = np.sqrt(np.average(errors**2, axis=0, weights=weights)) / np.exp(log_slopes)
    return float(-np.log(np.hypot(spread, least)).sum())
