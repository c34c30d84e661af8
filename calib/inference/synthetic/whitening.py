"""A linear map under which the noise of all outputs is about independent and of variance one."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from calib.emulation.neighbourhood import Neighbourhood
from calib.problem.goals.groups import Groups
from calib.support.arrays import Array
from surrogates.gaussian_process.posterior import principal_axes

_WINDOWS = 1, 5, 21
_SHRINKAGES = np.array([0, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 0.998])


class Whitening:
    """Each entry's own size, then autoregression along each output, then whatever else is shared.

    The last step uses the sample covariance, shrunk as far as held-out runs ask.

    Args:
        errors: (n, m) samples of the simulator's noise.
        known: (m,) the variance of further, independent noise.

    Attributes:
        optimism: (n,) how much larger each whitened error would be had it been held out.
    """

    def __init__(self, errors: Array, near: Neighbourhood, known: Array, groups: Groups) -> None:
        self.groups, shares = groups, near.weights / near.weights.sum()
        variances = known + shares @ errors**2
        serial = groups.lagged(errors / np.sqrt(variances), shares).clip(-0.95, 0.95)
        variances, overfit = _smoothed(variances, serial, shares @ shares, groups)
        self.spread = np.sqrt(np.maximum(variances, known))
        self._serial = (groups.spread(serial) * groups.follows)[1:]
        self._learn_shared(self.serially(errors), shares, near.unfitted)
        self.optimism: Array = self.optimism * np.sqrt(1 + overfit)

    def __call__(self, rows: Array) -> Array:
        return self._unshare(self.serially(rows))

    def serially(self, rows: Array) -> Array:
        """The first two steps alone."""
        rows = rows / self.spread
        if self._serial.any():
            rows[:, 1:] -= self._serial * rows[:, :-1]
            rows[:, 1:] /= np.sqrt(1 - self._serial**2)
        return rows

    def pull_back(self, axes: Array) -> Array:
        """P such that `rows @ P.T` is `self(rows) @ axes.T`."""
        axes = self._unshare(axes) / np.append(1, np.sqrt(1 - self._serial**2))
        axes[:, :-1] -= self._serial * axes[:, 1:]
        return axes / self.spread

    def _unshare(self, rows: Array) -> Array:
        if not len(self._axes):
            return rows
        return rows * self._rest + (rows @ self._axes.T * self._stretches) @ self._axes

    def _learn_shared(self, errors: Array, shares: Array, unfitted: float) -> None:
        size = errors.shape[1]
        variances, axes = principal_axes(errors * np.sqrt(shares)[:, None], len(errors))
        squares = (errors @ axes.T) ** 2
        known = max(1 - variances.sum() / size, 0)
        best = np.inf
        for shrinkage in _SHRINKAGES:
            rest = 1 - shrinkage * (1 - known)
            totals = rest + shrinkage * variances
            distances = squares @ (1 / totals)
            # Sherman-Morrison takes each run out of the covariance. Fitting the mean has tied the
            # errors together, so that each counts for more.
            optimism = 1 / np.maximum(1 - shrinkage * shares * distances / unfitted, 1e-6)
            spare = size - len(totals)
            cost = shares @ (distances * optimism - np.log(optimism))
            cost += (np.log(totals) + known / totals).sum() + spare * (np.log(rest) + known / rest)
            if cost < best:
                best, self.optimism, self._rest = cost, optimism, rest**-0.5
                self._axes = axes if shrinkage else axes[:0]
                self._stretches = totals**-0.5 - self._rest


def _smoothed(variances: Array, serial: Array, share: float, groups: Groups) -> tuple[Array, float]:
    """Variances averaged along each output over the window that Akaike's criterion prefers.

    Also by how much new errors will exceed them, given that each run is a `share` of the sample.
    """
    parts, overfits = [], []
    for part, rho in zip(groups.split(variances), serial, strict=True):
        options = []
        for window in [w for w in _WINDOWS if w < len(part)] + [len(part)]:
            whole = window == len(part)
            logs = np.log(part)
            smooth = np.exp(logs.mean() + 0 * logs if whole else uniform_filter1d(logs, window))
            smooth *= np.mean(part / smooth)
            overfit = 2 * share * min((1 + rho**2) / (1 - rho**2) / window, 1)
            # Under autoregression, a ragged spread costs that many times more.
            options.append((np.log(smooth).mean() + overfit / (1 - rho**2), overfit, smooth))
        _, overfit, smooth = min(options, key=lambda option: option[0])
        parts.append(smooth)
        overfits.append(overfit)
    return np.concatenate(parts), float(np.average(overfits, weights=groups.sizes))
