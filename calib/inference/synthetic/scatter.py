"""What the size of an output's noise says, for parameters that set it and leave the mean alone."""

import numpy as np

from calib.emulation.neighbourhood import Neighbourhood
from calib.inference.synthetic.whitening import Whitening
from calib.support.arrays import Array

_LEAST_ENTRIES = 8


class Scatter:
    """The log mean square of what the linear summaries leave of an output, less the observed one.

    It is kept for an output only if it clearly varies with the parameters, and the runs bracket
    the observed value: data that were smoothed or averaged have too little scatter for any point.

    Attributes:
        needed: For each output, the variance that the data ask of its noise, beside the runs'.
    """

    def __init__(
        self, near: Neighbourhood, deviations: Array, scores: Array, whiten: Whitening, own: Array
    ) -> None:
        self._whiten = whiten
        self._kept = own & (whiten.groups.sizes >= _LEAST_ENTRIES)
        self.needed = np.ones(len(own))
        if self._kept.any():
            # The observations join the regression as one more run, so that they are treated alike.
            terms = _with_constant(np.vstack([scores, 0 * scores[0]]))
            root = np.sqrt(np.append(near.weights, 1))[:, None]
            self._loadings = (np.linalg.pinv(terms * root) * root.T)[:, :-1] @ deviations
            sizes = self.of(deviations, scores)
            process = near.given(sizes)
            varies = near.signal(process) > near.average(process.held_out_errors() ** 2)
            kept = varies & (sizes.min(axis=0) < 0) & (sizes.max(axis=0) > 0)
            self._kept[self._kept] = kept
            self.needed[self._kept] = 1 / near.average(np.exp(sizes[:, kept]))
        # The runs helped to set each entry's spread, and the observations did not.
        self.variance = np.full(self._kept.sum(), (4 / near.count) ** 2)

    def of(self, deviations: Array, scores: Array) -> Array:
        if not self._kept.any():
            return scores[:, :0]
        left = np.vstack([deviations - _with_constant(scores) @ self._loadings, -self._loadings[0]])
        squares = self._whiten.groups.mean(self._whiten.serially(left) ** 2)[:, self._kept]
        sizes = np.log(squares + 1e-3)
        return sizes[:-1] - sizes[-1]


def _with_constant(scores: Array) -> Array:
    return np.column_stack([np.ones(len(scores)), scores])
