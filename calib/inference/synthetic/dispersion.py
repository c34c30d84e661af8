"""What the size of an output's noise says, for parameters that set it and leave the mean alone."""

import numpy as np

from calib.emulation.neighbourhood import LocalEmulator
from calib.inference.synthetic.whitening import Whitening
from calib.support.arrays import Array

_LEAST_ENTRIES = 8  # of an output: fewer show no spread
_LEAST_VARIANCE = 1e-3  # of whitened residuals, so that a silent run has a logarithm


class Dispersion:
    """The log variance of what the linear summaries leave of an output, less the observed one.

    Of the `eligible` outputs, it is kept where it clearly varies with the parameters and the runs
    bracket the observed value: data that were smoothed or averaged are too even for any point.
    """

    def __init__(
        self,
        emulator: LocalEmulator,
        features: Array,
        linear: Array,
        whiten: Whitening,
        eligible: Array,
    ) -> None:
        self._whiten, near = whiten, emulator.near
        self._kept = eligible & (whiten.groups.sizes >= _LEAST_ENTRIES)
        if self._kept.any():
            # The observations join the regression as one more run, so that they are treated alike.
            terms = _with_constant(np.vstack([linear, 0 * linear[0]]))
            root = np.sqrt(np.append(near.weights, 1))[:, None]
            self._loadings = (np.linalg.pinv(terms * root) * root.T)[:, :-1] @ features
            sizes = self.of(features, linear)
            process = emulator.process.given(sizes, own_noise=True)
            signal = near.variance(process.covariance @ process.weights)
            kept = signal > near.average(process.held_out_errors() ** 2)
            kept &= (sizes.min(axis=0) < 0) & (sizes.max(axis=0) > 0)
            self._kept[self._kept] = kept

    def of(self, features: Array, linear: Array) -> Array:
        if not self._kept.any():
            return linear[:, :0]
        left = np.vstack([features - _with_constant(linear) @ self._loadings, -self._loadings[0]])
        squares = self._whiten.groups.mean(self._whiten.serially(left) ** 2)[:, self._kept]
        sizes = np.log(squares + _LEAST_VARIANCE)
        return sizes[:-1] - sizes[-1]


def _with_constant(linear: Array) -> Array:
    return np.column_stack([np.ones(len(linear)), linear])
