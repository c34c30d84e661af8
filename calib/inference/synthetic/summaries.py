"""A few summary statistics that carry what the outputs say about the parameters."""

import numpy as np
from scipy.linalg import eigh

from calib.emulation.frame import wide_ranges
from calib.emulation.neighbourhood import LocalEmulator
from calib.inference.mode import lowest
from calib.inference.synthetic.dispersion import Dispersion
from calib.inference.synthetic.whitening import Whitening
from calib.problem.space.space import Space
from calib.support.arrays import Array
from surrogates.gaussian_process.posterior import principal_axes

# The weight of a plain range's normal score in the mode. Noisy runs cannot tell a bound from a
# point just inside it, and a mode on the bound would lie outside every central interval.
_OFF_THE_BOUNDS = 0.5
_LEAST_SIGNAL = 0.02  # the variance of a summary's mean over the runs, where its noise has one
_LEAST_SKILL = 0.2  # the share of a minor summary's variance that held-out runs must explain


class Summaries:
    """The principal components of the whitened features that vary with the parameters.

    The `Dispersion` of the outputs that have only their `own` noise may join them. The observed
    summaries are zero.

    Args:
        known: (m,) the variance of each feature's noise, other than the simulator's.
        varies: For each output, whether the simulator's noise is in its observations.

    Attributes:
        axes: (*, m) the linear ones, on whitened features.
        emulator: Of their mean.
        errors: (n, k) samples of the simulator's noise in them, which whitening made independent.
        known: (k, k) the covariance of all other noise.
    """

    def __init__(
        self,
        local: LocalEmulator,
        features: Array,
        whiten: Whitening,
        known: Array,
        own: Array,
        varies: Array,
    ) -> None:
        self.whiten, dimension = whiten, local.near.points.shape[1]
        axes = leading_axes(whiten(features), local.trust, 3 * dimension + 20)
        projection = whiten.pull_back(axes)
        kept = _informative(local, features @ projection.T, features.shape[1] > len(features))
        self.axes, self._projection = axes[kept], projection[kept]
        self._dispersion = Dispersion(local, features, features @ self._projection.T, whiten, own)
        self.emulator = noisy = local.given(self.of(features), own_noise=True)
        if not varies.all():
            noisy = local.given(self.of(features * whiten.groups.spread(varies)), own_noise=True)
        self.errors = noisy.process.noise(local.nugget * whiten.inflation)
        self.variances = local.near.average(self.errors**2)
        self.known = np.zeros((len(self.variances),) * 2)
        self.add_noise((self._projection * known) @ self._projection.T)

    def of(self, features: Array) -> Array:
        linear = features @ self._projection.T
        return np.hstack([linear, self._dispersion.of(features, linear)])

    def add_noise(self, covariance: Array) -> None:
        """To the linear summaries."""
        self.known[: len(covariance), : len(covariance)] += covariance
        self.covariance = self.known + np.diag(self.variances)
        self.whitener = inverse_root(self.covariance)

    def predict(self, points: Array) -> tuple[Array, Array]:
        """The mean summaries at `points`, and the variance of the emulator's error in them."""
        mean, errors = self.emulator.predict(points)
        return mean, errors * self.whiten.inflation

    def chi_square(self, summaries: Array) -> Array:
        return ((summaries @ self.whitener.T) ** 2).sum(axis=-1)

    def expected_chi_square(self, points: Array) -> Array:
        return self.chi_square(self.emulator.mean(points))

    def mode(self, space: Space, starts: Array) -> Array:
        """Of the prior times the likelihood of the mean summaries, under the usual noise."""
        frame, rng = self.emulator.frame, np.random.default_rng(0)
        starts = frame.inputs(starts.clip(1e-3 * ~wide_ranges(space), 1 - 1e-3))
        at = lowest(_Squares(self, space), space, frame, starts, rng)
        return space.snap(frame.points(at)[None])[0]


class _Squares:
    """What the mode minimises, as a function of the emulator's inputs."""

    def __init__(self, summaries: Summaries, space: Space) -> None:
        self._summaries, self._space, self._frame = summaries, space, summaries.emulator.frame
        self._weights = np.where(space.flat, _OFF_THE_BOUNDS, 1.0)

    def __call__(self, inputs: Array) -> Array:
        points = self._frame.points(inputs)
        scores = self._space.scores(points, self._weights > 0)[0] * self._weights
        return self._summaries.expected_chi_square(points) + (scores**2).sum(axis=1)

    def linearise(self, at: Array) -> tuple[Array, Array, Array]:
        point, whitener = self._frame.points(at), self._summaries.whitener
        stretch = self._frame.stretch(point)
        mean, jacobian = self._summaries.emulator.linearise(point)
        residuals, jacobian = whitener @ mean, whitener @ jacobian * stretch
        scores, slopes = (self._weights * a for a in self._space.scores(point, self._weights > 0))
        return residuals @ jacobian + scores * slopes * stretch, jacobian, (slopes * stretch) ** 2


def _informative(local: LocalEmulator, scores: Array, wide: bool) -> Array:
    """Which principal components vary with the parameters. At least one is taken to.

    In a `wide` table, of more features than runs, those after the first d may be single runs'
    noise. The process can follow that but never predict it, and the fit would be drawn to where
    the simulator is quiet.
    """
    near, process = local.near, local.process.given(scores, own_noise=True)
    signal, dimension = near.variance(process.covariance @ process.weights), near.points.shape[1]
    kept = signal >= _LEAST_SIGNAL
    if wide:
        unexplained = near.average(process.held_out_errors() ** 2)
        kept[dimension:] &= (unexplained < (1 - _LEAST_SKILL) * near.variance(scores))[dimension:]
    kept[signal.argmax()] |= not kept.any()
    return kept


def leading_axes(rows: Array, weights: Array, most: int) -> Array:
    """The weighted principal axes of the rows."""
    centred = (rows - weights @ rows / weights.sum()) * np.sqrt(weights)[:, None]
    axes = principal_axes(centred, most)[1]
    return axes if len(axes) else np.eye(1, rows.shape[1])


def inverse_root(covariance: Array) -> Array:
    """W such that W' W is the inverse of `covariance`."""
    variances, axes = eigh(covariance)
    return (axes / np.sqrt(np.maximum(variances, 1e-14 * variances[-1] + 1e-100))).T
