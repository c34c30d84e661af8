"""Outputs on scales where their noise is nearly normal, and of one size everywhere."""

from functools import cached_property
from statistics import mode
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from calib.emulation.neighbourhood import LocalEmulator
from calib.emulation.transform import Transform
from calib.inference.target import LEAST_ERROR, Target
from calib.problem.goals.groups import Groups, Parts
from calib.problem.goals.observations import root_mean_square
from calib.support.arrays import Array
from surrogates.gaussian_process.posterior import principal_scores

_POWERS = 0.5, 1.0, 0.0  # the root, which suits counts, serves until the runs have chosen
_MOST_JUDGED = 200  # outputs, and entries of each, by which powers are chosen
_LARGEST = 1e30
_FLOOR = 0.4  # of the step between counts: the least error of one, though all runs agree
_LEVELS = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)  # of a series' total
_SHIFTING = 0.3  # serial correlation of the noise, above which chance may be shifting a series
# How much better timing must predict the parameters, in the log determinant of their error. A shift
# is far from normal noise in the entries, which this measure hardly sees, so there it may be worse.
_GAIN_IF_SHIFTING, _GAIN_OTHERWISE = -1.0, 0.5
_EARLIEST = 0.1  # of a step: added to each time, so that one of zero has a logarithm


class _Block(NamedTuple):
    values: Array  # (n, *)
    floor: Array  # (*,)


class Features:
    """Each run's outputs, as differences from the observations.

    Stated noise gives its deviance residuals. A deterministic output keeps its scaled residuals.
    A noisy amount gets a variance-stabilising power. Series that chance shifts in time, as it does
    epidemics, become their totals and the quantiles of their timing.

    Attributes:
        values: (n, m)
        floor: (m,) the least standard deviation that a feature is given.
        groups: Which of the `parts` each belongs to, and `outputs` which named output.
    """

    def __init__(self, target: Target, outputs: Array, parts: Parts, noisy: Array) -> None:
        goal, scale = target.errors.goal, target.errors.scale
        outcomes = ((outputs - goal.offset) / scale).clip(-_LARGEST, _LARGEST)
        stated = target.residuals(outcomes)
        self._blocks: list[_Block] = []
        self._amounts: dict[int, _Amount] = {}  # by the part's place
        self._owners = parts.owners
        for at, (part, owner) in enumerate(zip(parts.entries(), parts.owners, strict=True)):
            values, observed = outputs.take(part, axis=1), goal.offset[part]
            given = goal.noise_given[owner]
            free = noisy[at] and not given
            step = _count_step(values) if free else 0.0
            if free and min(values.min(), observed.min()) >= 0 and (step or observed.any()):
                self._amounts[at] = _Amount(values, observed, scale[part], step)
            floor = np.maximum(_FLOOR * step / scale[part], LEAST_ERROR) * (not given)
            self._blocks.append(_Block((stated if given else outcomes).take(part, axis=1), floor))
        self._take({at: amount.powered(_POWERS[0]) for at, amount in self._amounts.items()})

    def choose(self, emulator: LocalEmulator) -> None:
        """The powers, and whether to time series, by how well held-out runs are predicted."""
        amounts, near = self._amounts, emulator.near
        judged = list(amounts.values())[:: 1 + len(amounts) // _MOST_JUDGED]
        powers = [amount.likeliest_power(emulator) for amount in judged]
        if len(judged) < len(amounts):
            powers = [mode(powers)] * len(amounts)
        blocks = {at: amounts[at].powered(power) for at, power in zip(amounts, powers, strict=True)}
        self._take(blocks)
        if timed := {at: amount.timing for at, amount in amounts.items() if amount.timing}:
            errors = emulator.errors(self.values[near.rows])
            errors /= np.sqrt(near.average(errors**2) + self.floor**2)
            shifting = self.groups.lagged(errors, near.weights)[list(timed)].max() > _SHIFTING
            untimed = _regression_error(self.values, emulator)
            self._take(blocks | timed)
            gain = untimed - _regression_error(self.values, emulator)
            if gain < (_GAIN_IF_SHIFTING if shifting else _GAIN_OTHERWISE):
                self._take(blocks)

    def _take(self, chosen: dict[int, _Block]) -> None:
        blocks = [chosen.get(at, block) for at, block in enumerate(self._blocks)]
        self.values = np.hstack([block.values for block in blocks]).clip(-_LARGEST, _LARGEST)
        self.floor = np.concatenate([block.floor for block in blocks])
        self.groups = Groups([len(block.floor) for block in blocks])
        self.outputs = Groups(np.bincount(self._owners, self.groups.sizes).astype(int).tolist())


class _Amount:
    """A noisy output that is never negative. Its values are multiples of any `step`."""

    def __init__(self, values: Array, observed: Array, scale: Array, step: float) -> None:
        self._values, self._observed, self._scale, self._step = values, observed, scale, step
        self._size = size = root_mean_square(observed)
        has_zeros = not (values.all() and observed.all())
        self._knee = 1.5 * (step or float(size) * (1e-3 if has_zeros else 1e-12))

    def powered(self, power: float) -> _Block:
        transform, observed = Transform(power, self._knee, self._size), self._observed - self._size
        floor = _FLOOR * self._step / transform.slope(observed) / self._scale
        values = transform.forward(self._values - self._size) - transform.forward(observed)
        return _Block(values / self._scale, np.maximum(floor, LEAST_ERROR))

    def likeliest_power(self, emulator: LocalEmulator) -> float:
        """As by Box and Cox, but with the likelihood of held-out runs."""
        near, judged = emulator.near, slice(None, None, 1 + len(self._scale) // _MOST_JUDGED)
        values = self._values[near.rows, judged]
        least = _FLOOR * self._step + 1e-12 * self._scale[judged]

        def cost(power: float) -> float:
            transform = Transform(power, self._knee, np.zeros(1))
            spread = np.sqrt(near.average(emulator.errors(transform.forward(values)) ** 2))
            spread *= np.exp(near.average(np.log(transform.slope(values))))
            return float(np.log(np.hypot(spread, least)).sum())

        return min(_POWERS, key=cost)

    @cached_property
    def timing(self) -> _Block | None:
        """The total, and when each of some shares of it was reached, as logarithms.

        What happens later varies more, and a rate scales every time alike.
        """
        size = len(self._observed)
        if size <= len(_LEVELS):
            return None
        rows = np.vstack([self._observed, self._values])
        rows += (self._step or 1e-6 * self._observed.sum()) / size
        totals = rows.sum(axis=1)
        shares = rows / totals[:, None]
        before = np.cumsum(shares, axis=1) - shares
        times = [((level - before) / shares).clip(0, 1).mean(axis=1) for level in _LEVELS]
        columns = np.log(np.column_stack([totals, np.transpose(times) + _EARLIEST / size]))
        floor = np.full(columns.shape[1], max(_FLOOR * self._step / totals[0], LEAST_ERROR))
        return _Block(columns[1:] - columns[0], floor)


def _count_step(values: Array) -> float:
    """The step between possible values, if they are counts or multiples of counts."""
    if (values == np.rint(values)).all():
        return 1.0
    sizes = abs(values[values != 0])
    multiples = sizes[:: 1 + len(sizes) // 1000] / sizes.min()
    whole = multiples.max() < 1e6 and np.allclose(multiples, np.rint(multiples), rtol=1e-9)
    return float(sizes.min()) if whole else 0.0


def _regression_error(features: Array, emulator: LocalEmulator) -> float:
    """How badly ridge regression on `features` predicts the points of held-out close runs."""
    near = emulator.near
    features, points = features[near.rows[near.close]], emulator.process.inputs[near.close]
    points = points - points.mean(axis=0)
    features = (features - features.mean(axis=0)) / (features.std(axis=0) + 1e-100)
    if points.shape[1] > len(points):  # the other directions hold no error
        points = principal_scores(points)
    spectrum, modes = eigh(features @ features.T / features.shape[1] + 100, driver="evd")
    scores = []
    for ridge in 10.0 ** np.arange(-3, 2):
        gains = modes / (spectrum + ridge)
        errors = gains @ (modes.T @ points) / (gains * modes).sum(axis=1)[:, None]
        covariance = errors.T @ errors / len(errors) + 1e-6 * np.eye(errors.shape[1])
        scores.append(np.linalg.slogdet(covariance)[1])
    return float(min(scores))
