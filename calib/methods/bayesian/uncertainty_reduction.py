"""Which run tells most, and under which seed.

Rivals are points that may beat a champion of the front, each weighted by its expected improvement
and its chance of meeting the limits. A run counts for the share of their predictive variance that
it removes, in whichever objective or limit leaves them in doubt: stepwise uncertainty reduction.
It stands in for the knowledge gradient (Frazier et al. 2009), whose strict one-step value all but
vanishes when one noisy run cannot overturn a choice.
"""

import numpy as np
from scipy.special import exprel, log_ndtr, ndtr, ndtri

from calib.emulation.policy.emulator import PolicyEmulator
from calib.methods.bayesian.front import Front
from calib.methods.bayesian.search import anywhere
from calib.methods.neighbours import neighbours
from calib.records.history import History
from calib.support.arrays import Array
from surrogates.improvement import expected_improvement

_RIVALS = 48
_CANDIDATES = 128  # in each round
_REACHES = 0.5, 0.2, 0.05  # of the rounds that close in on the rivals
_SETTLED = 0.001  # in usual excesses: no rival anywhere is expected to gain more
_SURE = 6.0  # standard errors; beyond them all weights would vanish together


class UncertaintyReduction:
    """Rivals and runs come from the points of a trust `region`, or else from anywhere."""

    def __init__(
        self,
        history: History,
        emulator: PolicyEmulator,
        front: Front,
        region: Array | None,
        rng: np.random.Generator,
    ) -> None:
        self._emulator, self._front, space = emulator, front, history.space
        self._has_plan = emulator.shortfall(front.points[:1])[0] == 0
        at_front = [model.with_errors(front.points) for model in emulator.objectives]
        means, self._scales = np.transpose([one[:2] for one in at_front], (1, 2, 0))
        self._bases = [one[2] for one in at_front]
        self._records = front.reaches(means).min(axis=2).diagonal()
        frame = emulator.objectives[0].frame
        spread = anywhere(space, frame, _CANDIDATES, rng) if region is None else region
        self._rivals = np.vstack([front.points, spread])
        if region is not None:
            self._choose_rivals(self._rivals)
        for largest in _REACHES if region is None else ():
            centres = self._rivals[: max(len(front.points), _RIVALS // 4)]
            near = neighbours(space, centres, _CANDIDATES, largest, rng)
            self._choose_rivals(np.unique(np.vstack([self._rivals, near]), axis=0))
        self.is_settled = region is None and self._weights.max() < _SETTLED
        runs = np.unique(np.vstack([self._rivals, front.points, spread[:_RIVALS]]), axis=0)
        shortfall = emulator.feasibility.shortfall(runs)
        self.runs = runs[shortfall == shortfall.min()]
        self.at_random = spread[np.argsort(emulator.feasibility.shortfall(spread), kind="stable")]

    def gains(self, seed: float) -> Array:
        """Of each of the `runs`, under `seed`."""
        emulator, shares = self._emulator, np.zeros((len(self._rivals), len(self.runs)))
        for at, model in enumerate(emulator.objectives):
            if (own := self._binding == at).any():
                rivals, champions = (errors[own] for errors in self._errors[at])
                removed = model.removed(rivals, self.runs, seed, champions)
                removed = np.minimum(removed / self._spreads[own, None] ** 2, 1)
                shares[own] = self._doubts[own, :1] * removed
        for at, limit in enumerate(emulator.limits, 1):
            shares += self._doubts[:, [at]] * limit.shares(self._rivals, self.runs, seed)
        return self._weights @ shares

    def _choose_rivals(self, points: Array) -> None:
        emulator, front, count = self._emulator, self._front, len(self._front.points)
        predictions = [model.with_errors(points) for model in emulator.objectives]
        means, scales = np.transpose([prediction[:2] for prediction in predictions], (1, 2, 0))
        both = [(one[2], bases) for one, bases in zip(predictions, self._bases, strict=True)]
        spreads = np.dstack([own.of_differences(bases) for own, bases in both])
        reaches = front.reaches(means)
        binding = reaches.argmin(axis=2)
        # Errors are normal on a model's own scale, where the champion's slope sizes them.
        # Dividing a lead by the logarithmic mean of the two slopes takes it there.
        leads = reaches.min(axis=2) - self._records
        leads /= _along(exprel(np.log(scales[:, None] / self._scales)), binding)
        errors = _along(spreads * self._scales / front.directions, binding) + 1e-100
        gains = expected_improvement(-leads, errors, 0) * abs(self._records) ** (means.shape[1] - 1)
        margins = emulator.margins(points)[1].clip(-_SURE, _SURE) - ndtri(emulator.confidence)
        chances = np.exp(
            log_ndtr(margins).sum(axis=1) - emulator.feasibility.shortfall(points) * 99
        )
        weights = chances[:, None] * (gains if self._has_plan else 1 + 0 * gains)
        rows = np.argsort(-weights, axis=0, kind="stable")[: max(_RIVALS // count, 1)]
        pairs = rows.ravel(), np.tile(np.arange(count), len(rows))
        self._rivals = points[pairs[0]]
        self._errors = [(own[pairs[0]], bases[pairs[1]]) for own, bases in both]
        self._weights, self._binding = weights[pairs], binding[pairs]
        self._spreads = _along(spreads, binding)[pairs] + 1e-100
        scores = np.column_stack([(leads / errors)[pairs].clip(-_SURE, _SURE), margins[pairs[0]]])
        doubts = ndtr(scores) * ndtr(-scores)
        doubts[:, 0] *= self._has_plan
        self._doubts = doubts / doubts.sum(axis=1, keepdims=True)


def _along(values: Array, objective: Array) -> Array:
    return np.take_along_axis(values, objective[..., None], axis=2)[..., 0]
