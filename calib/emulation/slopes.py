"""Slopes along directions that no run has tried, where each output depends on few parameters.

Cases in a region follow its own transmission, and a link's count the few routes that use it. The
Gaussian process takes every slope for normal, and so needs d runs to learn d of them. Here its
gradient at one point gets a sparse prior instead, which amounts to giving the process a mean.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from calib.emulation.sparsity import normal_stand_in, tails_are_heavy
from calib.support.arrays import Array
from surrogates.gaussian_process.kernel import Kernel
from surrogates.gaussian_process.posterior import Posterior, principal_axes

_FEWEST_PARAMETERS = 5  # with fewer, d runs cost little
_MOST_OUTPUTS, _MOST_SLOPES = 10_000, 2_000_000  # beyond these it takes seconds
_MOST_PRECISION = 30.0  # of a measured slope; propagation is unstable with exact ones
_LOG_RATIOS, _RATIO_SPREAD = np.linspace(-4, 4, 9), 1.5


@dataclass(frozen=True)
class SparseMean:
    """(dk(centre, x) / d centre) @ weights: how a process follows its gradient at one point."""

    kernel: Kernel
    centre: Array
    weights: Array  # (d, m)

    def __call__(self, inputs: Array) -> Array:
        return self.kernel.with_gradient(self.centre, inputs)[1] @ self.weights

    def jacobian(self, at: Array) -> Array:
        diagonal, lean = self.kernel.gradient_covariance(self.centre, at)
        return self.weights.T * diagonal - np.outer(lean @ self.weights, lean)


def sparse_mean(fit: Posterior, centre: Array) -> tuple[Posterior, SparseMean] | None:
    """A mean at `centre`, after the process of what it leaves; or None if slopes are not sparse."""
    (runs, inputs), outputs = fit.inputs.shape, len(fit.amplitudes)
    affordable = outputs <= _MOST_OUTPUTS and inputs * outputs <= _MOST_SLOPES
    if runs < 4 or inputs < _FEWEST_PARAMETERS or not affordable:
        return None
    slope_sizes, sizes = np.sqrt(fit.kernel.gradient_variance()), np.sqrt(fit.amplitudes) + 1e-150
    design = fit.whitener @ (fit.kernel.with_gradient(centre, fit.inputs)[1] / slope_sizes)
    # The directions in which runs have measured the gradient, and the share of it explained.
    shares, axes = principal_axes(design)
    axes, shares = axes[shares > 1e-6].T, np.minimum(shares[shares > 1e-6], 1 - 1e-9)[:, None]
    measured = (design @ axes).T @ fit.whitener @ fit.centred / sizes / shares
    if not measured.any() or not tails_are_heavy(axes, measured, shares):
        return None
    precision = shares / (1 - shares)
    ratio, typical = _signal_to_noise(measured, shares, runs)
    capped = 1 / (1 / (precision * ratio) + 1 / _MOST_PRECISION)
    means, variances = normal_stand_in(axes, measured / typical, capped)
    means, variances = means * typical, variances * ratio
    # The process's own prior has variance one, so this mean leads it to the stand-in's posterior.
    gains = precision * (variances - 1) / (1 + precision * variances)
    weights = means + axes @ (gains * (measured - axes.T @ means))
    found = SparseMean(fit.kernel, centre, weights * sizes / slope_sizes[:, None])
    return fit.given(fit.level + fit.centred - found(fit.inputs)), found


def _signal_to_noise(measured: Array, shares: Array, runs: int) -> tuple[Array, Array]:
    """For each output, how far its slopes stand out of its noise and bends, and their size.

    Both are relative to what the shared kernel assumes: a quiet link's count is mostly noise.
    """
    squares = measured**2 * shares
    rest = np.maximum(runs - 1 - squares.sum(axis=0), 1e-9)
    spreads = 1 - shares + shares * np.exp(_LOG_RATIOS)
    costs = (runs - 1) * np.log((1 / spreads).T @ squares + rest)
    costs += (np.log(spreads).sum(axis=0) + (_LOG_RATIOS / _RATIO_SPREAD) ** 2)[:, None]
    ratio = np.exp(_LOG_RATIOS @ softmax(-costs / 2, axis=0))
    misfit = (squares / (1 - shares + shares * ratio)).sum(axis=0) + rest
    return ratio, np.sqrt(ratio * misfit / (runs - 1))
