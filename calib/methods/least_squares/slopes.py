"""Slopes along directions that no run has tried, where each output depends on few parameters.

Cases in a region follow its own transmission, and a link's count the few routes that use it. The
Gaussian process takes every slope for normal, and so needs d runs to learn d of them. Here its
gradient at one point gets a sparse prior instead, which amounts to giving the process a `Tilt`.
"""

import numpy as np
from scipy.linalg import eigh
from scipy.special import softmax

from calib.methods.least_squares.sparsity import normal_stand_in, tails_are_heavy
from calib.methods.least_squares.trend import Tilt
from calib.support.arrays import Array
from surrogates.gaussian_process.posterior import Posterior

_FEWEST_PARAMETERS = 9  # with fewer, d runs cost little
_MOST_OUTPUTS, _MOST_SLOPES = 10_000, 2_000_000  # beyond these it takes seconds
_MOST_PRECISION = 30.0  # of a measured slope; propagation is unstable with exact ones
_LOG_CLARITIES, _CLARITY_SPREAD = np.linspace(-4, 4, 9), 1.5


def tilt(fit: Posterior, centre: Array) -> Tilt | None:
    """A tilt at `centre`, with `fit` left to model the rest; or None if slopes are not sparse."""
    (runs, inputs), outputs = fit.inputs.shape, len(fit.amplitudes)
    affordable = outputs <= _MOST_OUTPUTS and inputs * outputs <= _MOST_SLOPES
    # Few outputs are matched within the span of about as many runs, with no need to guess.
    needed = inputs >= _FEWEST_PARAMETERS and outputs > min(2 * runs, inputs)
    if runs < 4 or not (needed and affordable):
        return None
    slope_sizes, sizes = np.sqrt(fit.kernel.gradient_variance()), np.sqrt(fit.amplitudes) + 1e-150
    design = fit.whitener @ (fit.kernel.with_gradient(centre, fit.inputs)[1] / slope_sizes)
    axes, shares = _axes(design)
    measured = (design @ axes).T @ fit.whitener @ fit.centred / sizes / shares
    if not measured.any() or not tails_are_heavy(axes, measured, shares):
        return None
    precision = shares / (1 - shares)
    clarity, typical = _clarity(measured, shares, runs)
    capped = 1 / (1 / (precision * clarity) + 1 / _MOST_PRECISION)
    means, variances = normal_stand_in(axes, measured / typical, capped)
    means, variances = means * typical, variances * clarity
    # The process's own prior has variance one, so this mean leads it to the stand-in's posterior.
    gains = precision * (variances - 1) / (1 + precision * variances)
    weights = means + axes @ (gains * (measured - axes.T @ means))
    found = Tilt(fit.kernel, centre, weights * sizes / slope_sizes[:, None])
    fit.condition_on(fit.level + fit.centred - found(fit.inputs))
    return found


def _axes(design: Array) -> tuple[Array, Array]:
    """The directions in which runs have measured the gradient, and the share (r, 1) explained."""
    wide = len(design) < design.shape[1]
    shares, vectors = eigh(design @ design.T if wide else design.T @ design, driver="evd")
    shares, vectors = shares[shares > 1e-6], vectors[:, shares > 1e-6]
    axes = design.T @ vectors / np.sqrt(shares) if wide else vectors
    return axes, np.minimum(shares, 1 - 1e-9)[:, None]


def _clarity(measured: Array, shares: Array, runs: int) -> tuple[Array, Array]:
    """For each output, how far its slopes stand out of its noise and bends, and their size.

    Both are relative to what the shared kernel assumes: a quiet link's count is mostly noise.
    """
    squares = measured**2 * shares
    rest = np.maximum(runs - 1 - squares.sum(axis=0), 1e-9)
    spreads = 1 - shares + shares * np.exp(_LOG_CLARITIES)
    costs = (runs - 1) * np.log((1 / spreads).T @ squares + rest)
    costs += (np.log(spreads).sum(axis=0) + (_LOG_CLARITIES / _CLARITY_SPREAD) ** 2)[:, None]
    clarity = np.exp(_LOG_CLARITIES @ softmax(-costs / 2, axis=0))
    misfit = (squares / (1 - shares + shares * clarity)).sum(axis=0) + rest
    return clarity, np.sqrt(clarity * misfit / (runs - 1))
