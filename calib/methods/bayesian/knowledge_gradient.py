"""Which run would teach most, and under which seed: the knowledge gradient (Frazier et al. 2009).

A run counts for how much it may improve the choice between the best point and its rivals, so under
noise it may well be made far from them.
"""

import numpy as np
from scipy.special import exprel

from calib.emulation.policy.emulator import PolicyEmulator
from calib.emulation.policy.kernel import UNUSED_SEED
from calib.methods.bayesian.search import anywhere
from calib.methods.neighbours import neighbours
from calib.records.history import History
from calib.support.arrays import Array
from surrogates.improvement import expected_improvement

_RIVALS = 48
_SHARING_MARGIN = 1.1  # where it makes no odds, a new seed may show something new
_SETTLED = 0.003  # in usual excesses


class KnowledgeGradient:
    def __init__(
        self, history: History, emulator: PolicyEmulator, best: Array, rng: np.random.Generator
    ) -> None:
        self._model, self._feasibility = emulator.objectives[0], emulator.feasibility
        self._best, self._base, space = best, self._model.inputs(best[None]), history.space
        self._new = history.draws.seed(history.asked) if history.draws else UNUSED_SEED
        spread = anywhere(space, self._model.frame, 192, rng)
        points = self._allowed(spread, neighbours(space, best[None], 192, 0.7, rng))
        self.at_random = points[rng.permutation(len(points))[:96]]
        for largest in (0.3, 0.1):
            points = self._most_promising(points)
            points = self._allowed(points, neighbours(space, points[:12], 128, largest, rng))
        rivals = self._most_promising(points)
        self._rivals, self._runs = (
            self._model.inputs(rivals),
            np.vstack([rivals, self.at_random, best]),
        )
        self._gaps, self._spreads = self._differences(rivals)

    def ranked(self, seed: float) -> Array:
        """Points to run under `seed`, the most instructive first."""
        return self._by_gain(self._revealed(seed))

    def ranked_to_open(self) -> Array:
        """Points for a new seed's first run, which may tell much only once the best is run too."""
        alone, pair = self._revealed(self._new), self._revealed(self._new, partner=-1)
        return self._by_gain(alone if self._share(alone) > self._share(pair) / 2 else pair)

    def sharing_pays(self, seed: float) -> bool:
        """Whether one more run under `seed` tells more than a new seed's first, or first two, do.

        It does while seeds differ in level but agree about differences.
        """
        alone = self._revealed(self._new)
        pair = self._revealed(self._new, partner=int(self._gains(alone).argmax()))
        new = max(self._share(alone), self._share(pair) / 2)
        return self._share(self._revealed(seed)) > _SHARING_MARGIN * new

    def is_settled(self) -> bool:
        """Whether no rival is expected to gain much, if all seeds are like those seen."""
        (scale,) = self._model.mean_and_scale(self._best[None])[1]
        return bool(scale * expected_improvement(self._gaps, self._spreads, 0).max() < _SETTLED)

    def _revealed(self, seed: float, partner: int | None = None) -> Array:
        return self._model.revealed(self._rivals, self._base, self._runs, seed, partner)

    def _gains(self, revealed: Array) -> Array:
        return expected_improvement(self._gaps[:, None], revealed, 0).mean(axis=0)

    def _by_gain(self, revealed: Array) -> Array:
        return self._runs[np.argsort(-self._gains(revealed), kind="stable")]

    def _share(self, revealed: Array) -> float:
        """The largest share of the rivals' variance that a run removes. Unlike gains, these add."""
        return float(((revealed / (self._spreads[:, None] + 1e-100)) ** 2).mean(axis=0).max())

    def _most_promising(self, points: Array) -> Array:
        gaps, spreads = self._differences(points)
        promise = expected_improvement(gaps, spreads, 0)  # all zero, once the model is sure
        return points[np.lexsort((gaps, -promise))[:_RIVALS]]

    def _differences(self, points: Array) -> tuple[Array, Array]:
        """How far each mean is from the best's, and its error, in units of the amplitude."""
        means, scales = self._model.mean_and_scale(np.vstack([self._best, points]))
        # Dividing by the logarithmic mean of the two scales undoes the transform.
        between = scales[0] * exprel(np.log(scales[1:] / scales[0]))
        spreads = self._model.variance.of_differences(self._model.inputs(points), self._base)
        return abs(means[1:] - means[0]) / between, spreads[:, 0]

    def _allowed(self, *groups: Array) -> Array:
        points = np.unique(np.vstack(groups), axis=0)
        return np.vstack([self._best, points[self._feasibility.shortfall(points) == 0]])
