"""One-dimensional Gaussian mixtures, one for each row of a matrix of samples.

Shapes: `n` rows, `m` samples in a row, `k` components.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import gen_batches

from .improvement import expected_improvement

Array = NDArray[np.float64]

# These three are the defaults of scikit-learn's GaussianMixture.
_VARIANCE_FLOOR = 1e-6
_TOLERANCE = 1e-3
_MAX_ITERATIONS = 100

_K_MEANS_STEPS = 10
_BLOCK = 64  # rows fitted together; few enough to stay in the processor's cache
_GRID_POINTS = 2048
_GRID_MARGIN = 8.0


class Mixture(NamedTuple):
    """Gaussian mixtures, as three arrays of one shape whose last axis is the component."""

    weights: Array
    means: Array
    stds: Array

    def mean(self) -> Array:
        """Each mixture's mean."""
        return (self.weights * self.means).sum(axis=-1)

    def std(self) -> Array:
        """Each mixture's standard deviation."""
        between = (self.means - self.mean()[..., None]) ** 2
        return np.sqrt((self.weights * (self.stds**2 + between)).sum(axis=-1))

    def expected_improvement(self, best: float) -> Array:
        """The weighted sum over components: equation 9 of Kuzmanovski and Hollmen (2021)."""
        return (self.weights * expected_improvement(self.means, self.stds, best)).sum(axis=-1)

    def draws(self, uniforms: Array, normals: Array) -> Array:
        """A draw from each mixture for each row of `uniforms`, which pick the components.

        The rows of both arguments broadcast against the mixtures, so that these can share them.
        """
        shape = len(uniforms), *[1] * (self.means.ndim - uniforms.ndim), *uniforms.shape[1:], 1
        passed = self.weights.cumsum(axis=-1)[..., :-1] <= uniforms.reshape(shape)
        component = passed.sum(axis=-1, keepdims=True)
        mean, std = (np.take_along_axis(p[None], component, -1) for p in (self.means, self.stds))
        return (mean + std * normals.reshape(shape))[..., 0]


def fit_mixtures(samples: Array, n_components: int) -> Mixture:
    """Fit a mixture to every row of `samples` at once, by expectation-maximisation."""

    def fit_blocks(z: Array) -> Mixture:
        fits = [_maximise_likelihood(z[rows], n_components) for rows in gen_batches(len(z), _BLOCK)]
        return Mixture(*np.concatenate(fits, axis=1))

    return _in_standard_units(samples, fit_blocks)


def fit_densities(samples: Array, estimator: Any) -> Mixture:
    """Fit a copy of a scikit-learn density estimator to each standardised row of `samples`."""

    def fit_each(z: Array) -> Mixture:
        fits = [_as_components(clone(estimator, safe=False), row) for row in z]
        # An estimator may choose its own number of components; the padding has no weight.
        padded = np.zeros((3, len(fits), max(fit.shape[1] for fit in fits)))
        for row, fit in enumerate(fits):
            padded[:, row, : fit.shape[1]] = fit
        return Mixture(*padded)

    return _in_standard_units(samples, fit_each)


def _in_standard_units(samples: Array, fit: Callable[[Array], Mixture]) -> Mixture:
    """Fit rows of mean 0 and variance 1, so that no floor or bandwidth depends on the units.

    A row of identical values becomes a point mass, and `fit` never sees it.
    """
    varies = np.ptp(samples, axis=1) > 0
    centre = np.where(varies, samples.mean(axis=1), samples[:, 0])[:, None]
    if not varies.any():
        return Mixture(np.ones_like(centre), centre, np.zeros_like(centre))
    spread = samples[varies].std(axis=1, keepdims=True)
    fitted = fit((samples[varies] - centre[varies]) / spread)
    weights, offsets, stds = np.zeros((3, len(samples), fitted.weights.shape[1]))
    weights[~varies, 0] = 1.0
    weights[varies] = fitted.weights
    offsets[varies] = fitted.means * spread
    stds[varies] = fitted.stds * spread
    return Mixture(weights, centre + offsets, stds)


def _maximise_likelihood(z: Array, n_components: int) -> Mixture:
    """Iterate each row until its own log-likelihood settles, whatever the other rows do."""
    powers = np.stack([np.ones_like(z), z, z**2], axis=1)  # (n, 3, m)
    fitted = _maximisation(powers, _k_means(z, n_components))
    unsettled = np.arange(len(z))
    previous = np.full(len(z), -np.inf)
    for _ in range(_MAX_ITERATIONS):
        shares, log_likelihood = _expectation(powers, *fitted[:, unsettled])
        fitted[:, unsettled] = _maximisation(powers, shares)
        moving = np.abs(log_likelihood - previous) >= _TOLERANCE
        if not moving.any():
            break
        unsettled, powers, previous = unsettled[moving], powers[moving], log_likelihood[moving]
    weights, means, variances = fitted
    return Mixture(weights, means, np.sqrt(variances))


def _k_means(z: Array, n_components: int) -> Array:
    """Memberships (n, k, m) after Lloyd's steps from centres spread evenly over each row."""
    low, high = z.min(axis=1, keepdims=True), z.max(axis=1, keepdims=True)
    centres = low + (high - low) * (np.arange(n_components) + 0.5) / n_components
    for _ in range(_K_MEANS_STEPS):
        borders = (centres[:, 1:] + centres[:, :-1]) / 2
        labels = (z[:, None, :] > borders[:, :, None]).sum(axis=1, keepdims=True)
        members = (labels == np.arange(n_components)[:, None]).astype(float)
        sizes, sums = members.sum(axis=2), (members @ z[:, :, None])[:, :, 0]
        centres = np.divide(sums, sizes, out=centres, where=sizes > 0)
    return members


def _expectation(powers: Array, weights: Array, means: Array, variances: Array) -> tuple[Any, Any]:
    """Each component's share of each sample (n, k, m), and each row's mean log-likelihood."""
    # A normal log-density is a quadratic in z, so one matrix product evaluates all of them.
    constant = np.log(weights) - 0.5 * (np.log(2 * np.pi * variances) + means**2 / variances)
    shares = np.stack([constant, means / variances, -0.5 / variances], axis=2) @ powers
    peak = shares.max(axis=1, keepdims=True)
    shares -= peak
    total = np.exp(shares, out=shares).sum(axis=1, keepdims=True)
    shares /= total
    return shares, (peak + np.log(total)).mean(axis=(1, 2))


def _maximisation(powers: Array, shares: Array) -> Array:
    """Weights, means and variances (3, n, k) from the components' weighted moments."""
    sizes, sums, squares = np.moveaxis(shares @ powers.transpose(0, 2, 1), 2, 0)
    sizes = sizes + 10 * np.finfo(float).eps  # a component may be empty
    means = sums / sizes
    variances = squares / sizes - means**2 + _VARIANCE_FLOOR
    return np.stack([sizes / sizes.sum(axis=1, keepdims=True), means, variances])


def _as_components(estimator: Any, z: Array) -> Array:
    """Fit `estimator` to one row, and return its weights, means and standard deviations (3, k)."""
    estimator.fit(z[:, None])
    if all(hasattr(estimator, name) for name in ("weights_", "means_", "covariances_")):
        stds = np.sqrt(np.ravel(estimator.covariances_))
        return np.stack(np.broadcast_arrays(estimator.weights_, np.ravel(estimator.means_), stds))
    # Any other density is integrated numerically, as point masses on a grid.
    grid = np.linspace(z.min() - _GRID_MARGIN, z.max() + _GRID_MARGIN, _GRID_POINTS)
    log_density = estimator.score_samples(grid[:, None])
    mass = np.exp(log_density - log_density.max())
    return np.stack([mass / mass.sum(), grid, np.zeros_like(grid)])
