"""What is left between the best fit and the observations, beyond the noise that is known."""

import numpy as np
from scipy import fft, special

from calib.inference.neighbourhood import Neighbourhood, small_sample_factor
from calib.inference.whitening import Whitening
from calib.problem.goals.groups import Groups
from calib.support.arrays import Array

FALSE_ALARM = 0.002  # the p-value below which an output is said to be unmatched

_SUSPECT = 0.1  # the p-value below which intervals begin to widen
_SLACK = 0.05  # the relative error of the simulator's estimated noise, however many the runs
_SLACK_OF_ONE_RUN = 2.0  # and what is added to that, over the number of spare runs
_PROBES = 8
_WAVES = 4, 12  # the fewest and the most in an output's shape
_POOLED = 2.0  # observations' worth of the other outputs' residuals that each output borrows


def p_values(
    residuals: Array, errors: Array, known: Array, whiten: Whitening, near: Neighbourhood
) -> Array:
    """For each output, the chance of residuals as large, allowing for the number of outputs.

    The whitened residuals are tested whole, and then their slowest waves, where a wrong shape
    gathers. `errors` (n, m) are samples of the simulator's noise and the surrogate's error, and
    `known` (m,) is the variance of the rest.
    """
    groups = whiten.groups
    probes = np.sqrt(known) * np.random.default_rng(0).choice([-1, 1], (_PROBES, len(known)))
    from_known = groups.mean(whiten(probes) ** 2).mean(axis=0)
    rows = whiten(np.vstack([residuals, errors * whiten.optimism[:, None]]))
    waves = np.minimum((groups.sizes // 4).clip(*_WAVES), groups.sizes)
    slow = [
        (fft.dct(part, norm="ortho")[:, :count] ** 2).mean(axis=1)
        for part, count in zip(groups.split(rows), waves, strict=True)
    ]
    size = _upper_tail(groups.mean(rows**2), groups.sizes, from_known, near)
    shape = _upper_tail(np.transpose(slow), waves, from_known, near)
    return np.minimum(size, shape) * len(waves)


def _upper_tail(squares: Array, terms: Array, from_known: Array, near: Neighbourhood) -> Array:
    """Of the first row of mean `squares`, under a chi-square with the moments of the others."""
    found, samples = squares[0], squares[1:]
    usual = near.average(samples)
    expected = usual + from_known
    variance = 2 * expected**2 / terms
    variance += np.maximum(near.average((samples - usual) ** 2) - 2 * usual**2 / terms, 0)
    variance += (_SLACK**2 + (_SLACK_OF_ONE_RUN / max(near.spare - 1, 1)) ** 2) * usual**2
    freedom = 2 * expected**2 / variance
    return special.chdtrc(freedom, freedom * found / expected)


def suspicion(p_values: Array) -> Array:
    """How much of `estimate` to add, from none to all, so that no misfit falls just short of it."""
    return (np.log(_SUSPECT / (p_values + 1e-300)) / np.log(_SUSPECT / FALSE_ALARM)).clip(0, 1)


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
    left = max(share_left(determined, sizes.sum()), 1 / total)
    pooled = (squares * sizes)[which].sum() / total
    borrowed = (squares * sizes + _POOLED * pooled) / (sizes + _POOLED)
    variances = np.maximum(squares, borrowed) / left
    serial = groups.lagged(scaled[None], np.ones(1)) / (squares + 1e-300)
    serial = (serial + (1 - left) * (1 + serial)).clip(0, 0.999)  # fitting hides some of it
    serial *= serial**2 / (serial**2 + (1 - serial) / sizes)
    repeats = np.minimum((1 + serial) / (1 - serial), np.maximum(sizes / 2, 1))
    freedom = max((sizes / repeats)[which].sum() * left, 2)
    return shape * groups.spread(which * variances * repeats) * small_sample_factor(freedom)


def share_left(determined: float, observations: int) -> float:
    """The share of the noise that stays in the residuals, where fitting absorbs the rest."""
    return max(observations - determined, 1) / observations
