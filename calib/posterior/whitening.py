"""A linear map under which the noise of all outputs is about independent and of variance one."""

import numpy as np
from scipy.linalg import eigh

from calib.arrays import Array
from calib.posterior.groups import Groups

_SHRINKAGES = np.array([0, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99, 0.998])


class Whitening:
    """Each entry's own size, then autoregression along each output, then whatever else is shared.

    The last step uses the sample covariance, shrunk as far as held-out runs ask.

    Args:
        errors: (n, m) samples of the simulator's noise, or None if it has none.
        known: (m,) the variance of further, independent noise.

    Attributes:
        optimism: (n,) how much larger each whitened error would be had it been held out.
    """

    def __init__(self, errors: Array | None, weights: Array, known: Array, groups: Groups) -> None:
        self.groups = groups
        self.optimism = np.ones(len(weights))
        self._serial = np.zeros(len(known) - 1)
        self._axes, self._stretches, self._rest = np.zeros((0, len(known))), np.zeros(0), 1.0
        shares = weights / weights.sum()
        self.spread = np.sqrt(known if errors is None else known + shares @ errors**2)
        if errors is not None:
            serial = groups.lagged(errors / self.spread, weights).clip(-0.95, 0.95)
            self._serial = (groups.spread(serial) * groups.follows)[1:]
            self._learn_shared(self.serially(errors), shares)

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

    def _learn_shared(self, errors: Array, shares: Array) -> None:
        size = errors.shape[1]
        variances, axes = principal_axes(errors * np.sqrt(shares)[:, None], len(errors))
        squares = (errors @ axes.T) ** 2
        known = max(1 - variances.sum() / size, 0)
        best = np.inf
        for shrinkage in _SHRINKAGES:
            rest = 1 - shrinkage * (1 - known)
            totals = rest + shrinkage * variances
            distances = squares @ (1 / totals)
            # Sherman-Morrison takes each run out of the covariance.
            optimism = 1 / np.maximum(1 - shrinkage * shares * distances, 1e-6)
            spare = size - len(totals)
            cost = shares @ (distances * optimism - np.log(optimism))
            cost += (np.log(totals) + known / totals).sum() + spare * (np.log(rest) + known / rest)
            if cost < best:
                best, self.optimism, self._rest = cost, optimism, rest**-0.5
                self._axes = axes if shrinkage else axes[:0]
                self._stretches = totals**-0.5 - self._rest


def principal_axes(rows: Array, most: int) -> tuple[Array, Array]:
    """The largest eigenvalues of `rows.T @ rows`, and their eigenvectors as rows."""
    wide = rows.shape[1] > len(rows)
    squares, vectors = eigh(rows @ rows.T if wide else rows.T @ rows, driver="evd")
    kept = np.flatnonzero(squares > 1e-13 * squares[-1])[::-1][:most]
    squares, vectors = squares[kept], vectors[:, kept]
    return squares, (vectors / np.sqrt(squares)).T @ rows if wide else vectors.T
