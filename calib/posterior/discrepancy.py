"""What is left between the best fit and the observations, beyond the noise that is known."""

import numpy as np
from scipy import special

from calib.arrays import Array
from calib.posterior.groups import Groups
from calib.posterior.whitening import Whitening

_FALSE_ALARM = 0.002
_SLACK = 0.05  # the relative error of the simulator's estimated noise, however many its outputs
_POOLED = 2.0  # observations' worth of the other outputs' residuals that each output borrows


def unmatched(
    residuals: Array,
    errors: Array | None,
    weights: Array,
    known: Array,
    whiten: Whitening,
    groups: Groups,
) -> Array:
    """Which outputs lie further from the best fit than held-out runs and stated noise do."""
    found = groups.mean(whiten(residuals[None])[0] ** 2)
    probes = np.sqrt(known) * np.random.default_rng(0).choice([-1, 1], (8, len(known)))
    expected = groups.mean(whiten(probes) ** 2).mean(axis=0)
    variance = 2 * expected**2 / groups.sizes
    if errors is not None:
        sizes = groups.mean(whiten(errors) ** 2) * whiten.optimism[:, None] ** 2
        usual = np.average(sizes, axis=0, weights=weights)
        variance += np.average((sizes - usual) ** 2, axis=0, weights=weights)
        variance += 4 * usual * expected / groups.sizes
        variance += (_SLACK * usual) ** 2
        expected += usual
    freedom = 2 * expected**2 / variance  # of the chi-square with that mean and variance
    return special.chdtrc(freedom, freedom * found / expected) < _FALSE_ALARM / len(found)


def estimate(
    residuals: Array, spread: Array, determined: float, groups: Groups, which: Array
) -> Array:
    """The variance (m,) of independent noise that stands for the residuals of `which` outputs.

    It is larger than theirs where neighbouring residuals are alike, since a model that is wrong
    in the same way for ten days has been wrong once, and where few are left to measure it.
    """
    shape = spread**2 + groups.spread(groups.mean(spread**2))
    scaled, sizes = residuals / np.sqrt(shape), groups.sizes
    squares, total = groups.mean(scaled**2), sizes[which].sum()
    left = max(1 - determined / sizes.sum(), 1 / total)  # the share that fitting did not absorb
    pooled = (squares * sizes)[which].sum() / total
    borrowed = (squares * sizes + _POOLED * pooled) / (sizes + _POOLED)
    variances = np.maximum(squares, borrowed) / left
    serial = groups.lagged(scaled[None], np.ones(1)) / (squares + 1e-300)
    serial = (serial + (1 - left) * (1 + serial)).clip(0, 0.999)  # fitting hides some of it
    serial *= serial**2 / (serial**2 + (1 - serial) / sizes)
    repeats = np.minimum((1 + serial) / (1 - serial), np.maximum(sizes / 2, 1))
    freedom = max((sizes / repeats)[which].sum() * left, 2)
    return shape * groups.spread(which * variances * repeats) * small_sample_factor(freedom)


def small_sample_factor(freedom: float) -> float:
    """What a variance from few samples is multiplied by for a 90% interval to be Student's."""
    return float(special.stdtrit(freedom, 0.95) / special.ndtri(0.95)) ** 2
