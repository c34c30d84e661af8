"""A few summaries that carry what the outputs say about the parameters."""

from functools import cached_property

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve, eigh

from calib.inference.neighbourhood import MOST_SAMPLED, Neighbourhood
from calib.inference.scatter import Scatter
from calib.inference.whitening import Whitening, principal_axes
from calib.problem.space.space import Space
from calib.support.arrays import Array
from surrogates.component_process import ComponentProcess

_LEAST_SIGNAL = 0.02  # the variance of a summary's mean over the runs, where its noise has one
_RUNS_TO_PREDICT = 10  # for each parameter: with these, a real signal shows in held-out runs


class Summaries:
    """The principal components of the whitened deviations that vary with the parameters.

    The `Scatter` of the outputs that have only their `own` noise may join them. The observed
    summaries are zero.

    Attributes:
        process: Their mean as a function of the neighbourhood's inputs.
        errors: (n, k) samples of the simulator's noise in them.
        known: (k, k) the covariance of all other noise.
        covariance: (k, k) that of both together.
    """

    def __init__(
        self,
        space: Space,
        near: Neighbourhood,
        deviations: Array,
        whiten: Whitening,
        known: Array,
        own: Array,
    ) -> None:
        self.space, self.near, self.whiten = space, near, whiten
        most = 3 * space.dimension + 20
        # The observations count as one more run as far as their noise is that of the runs.
        alike = 1.0 if own.all() else max(1 - np.mean(known / whiten.spread**2), 0.0)
        projection = whiten.pull_back(leading_axes(whiten(deviations), near.trust, most, alike))
        scores = deviations @ projection.T
        kept = _varying(near, scores, space.dimension)
        self._projection, scores = projection[kept], scores[:, kept]
        self.scatter = Scatter(near, deviations, scores, whiten, own)
        self.process = ComponentProcess(near.basis, self.of(deviations))
        self.errors = self.process.noise(near.nugget) * whiten.optimism[:, None]
        self.optimism = float(near.average(whiten.optimism) ** 2)
        linear = (self._projection * known) @ self._projection.T
        self.known = block_diag(linear, np.diag(self.scatter.doubt))
        self.covariance = self.known + shrunk_covariance(self.errors, near.weights)

    def of(self, deviations: Array) -> Array:
        scores = deviations @ self._projection.T
        return np.hstack([scores, self.scatter.of(deviations, scores)])

    def predict(self, points: Array) -> tuple[Array, Array]:
        """The mean summaries at `points`, and the variance of the surrogate's error in them."""
        mean, doubt = self.process.predict(self.near.inputs(points))
        return mean, doubt * self.optimism

    def linearise(self, point: Array) -> tuple[Array, Array]:
        """The mean summaries and their Jacobian, in units of the noise."""
        mean, jacobian = self.process.linearise(self.near.inputs(point))
        return self._root @ mean, self._root @ self.near.by_coordinate(jacobian)

    def chi_square(self, summaries: Array) -> Array:
        return ((summaries @ self._root.T) ** 2).sum(axis=-1)

    def expected_chi_square(self, points: Array) -> Array:
        return self.chi_square(self.process.mean(self.near.inputs(points)))

    @cached_property
    def mode(self) -> Array:
        """The best fit in the cube, by Gauss-Newton steps under a normal stand-in for the prior."""
        space = self.space

        def cost(points: Array) -> Array:
            return self.expected_chi_square(points) + (((points - 0.5) / space.spread) ** 2).sum(1)

        starts = self.near.points.clip(0, 1)
        point, value = starts[cost(starts).argmin()], np.inf
        for _ in range(12 if space.dimension <= MOST_SAMPLED else 4):
            residuals, jacobian = self.linearise(point)
            jacobian *= space.spread
            gradient = residuals @ jacobian + (point - 0.5) / space.spread
            free = ~((point <= 0) & (gradient > 0) | (point >= 1) & (gradient < 0))
            step = np.zeros(len(point))
            step[free] = -_solve(jacobian[:, free], gradient[free])
            trials = (point + space.spread * step * np.array([[1], [0.4], [0.1], [0]])).clip(0, 1)
            values = cost(trials)
            point, gain, value = trials[values.argmin()], value - values.min(), values.min()
            if gain < 0.02:
                break
        return point

    @cached_property
    def determined(self) -> float:
        """How many directions the data determine, rather than the prior."""
        sizes = np.linalg.svd(self.linearise(self.mode)[1] * self.space.spread, compute_uv=False)
        return float((sizes**2 / (1 + sizes**2)).sum())

    @cached_property
    def _root(self) -> Array:
        variances, axes = eigh(self.covariance)
        return (axes / np.sqrt(np.maximum(variances, 1e-14 * variances[-1] + 1e-100))).T


def _varying(near: Neighbourhood, scores: Array, dimension: int) -> Array:
    """Which columns vary with the parameters. At least one is taken to."""
    process = ComponentProcess(near.basis, scores)
    signal = near.signal(process)
    if near.count > _RUNS_TO_PREDICT * (dimension + 1):
        # Where noise is far louder in places, the process can follow it, but never foretell it.
        variances = near.average((scores - near.average(scores)) ** 2)
        foretold = near.average(process.held_out_errors() ** 2) < 0.8 * variances
        signal[(signal > variances / 2) & ~foretold] = 0
    kept = signal >= _LEAST_SIGNAL
    kept[signal.argmax()] = True
    return kept


def leading_axes(rows: Array, weights: Array, most: int, observed: float = 0.0) -> Array:
    """Principal axes of the rows, and of the observations at zero with the weight `observed`."""
    centre = weights @ rows / (weights.sum() + observed)
    centred = np.vstack([rows - centre, -centre]) * np.sqrt(np.append(weights, observed))[:, None]
    axes = principal_axes(centred, most)[1]
    return axes if len(axes) else np.eye(1, rows.shape[1])


def shrunk_covariance(errors: Array, weights: Array) -> Array:
    """The weighted covariance, drawn towards its diagonal as far as it is chance (Ledoit-Wolf)."""
    shares = weights / weights.sum()
    covariance = (errors.T * shares) @ errors
    sizes = np.sqrt(covariance.diagonal()) + 1e-150
    off = ~np.eye(len(sizes), dtype=bool)
    seen = ((covariance / sizes / sizes[:, None])[off] ** 2).sum()
    chance = off.sum() * (shares @ shares)
    return covariance * (1 - off * min(chance / (seen + 1e-300), 1))


def _solve(jacobian: Array, right: Array) -> Array:
    """(J' J + I)^-1 right."""
    gram = jacobian.T @ jacobian
    gram.flat[:: len(gram) + 1] += 1 + 1e-14 * gram.trace()
    return cho_solve(cho_factor(gram), right) if len(gram) else right
