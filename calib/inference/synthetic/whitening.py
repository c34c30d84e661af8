"""A linear map under which the noise of all features is about independent and of variance one."""

import numpy as np

from calib.emulation.neighbourhood import LocalEmulator
from calib.problem.goals.groups import Groups
from calib.support.arrays import Array
from surrogates.gaussian_process.posterior import principal_axes

_MOST_SERIAL = 0.95  # an estimate nearer to one would make differences seem exact
_SAMPLE_SHARES = 1 - np.geomspace(1, 0.002, 10)  # tried, of the sample covariance beside I


class Whitening:
    """Each feature's own size, then AR(1) along each output, then a shrunk sample covariance.

    Args:
        errors: (n, m) samples of the simulator's noise.
        known: (m,) the variance of further, independent noise.

    Attributes:
        inflation: By how much a new run's whitened variance exceeds that of the runs it was fit to.
    """

    def __init__(
        self, errors: Array, emulator: LocalEmulator, known: Array, groups: Groups
    ) -> None:
        self.groups, near = groups, emulator.near
        variances = known + near.average(errors**2)
        serial = groups.lagged(errors / np.sqrt(variances), near.weights)
        serial = serial.clip(-_MOST_SERIAL, _MOST_SERIAL)
        # Akaike's criterion pools an output's variances. Under AR(1), ragged ones cost more.
        pooled = groups.mean(variances)
        even = np.log(pooled) - groups.mean(np.log(variances)) < 2 / near.count / (1 - serial**2)
        variances = np.where(groups.spread(even), groups.spread(pooled), variances)
        self._spread = np.sqrt(np.maximum(variances, known))
        self._serial = (groups.spread(serial) * groups.follows)[1:]
        weights = near.weights / near.weights.sum()
        self.inflation = self._shrink(self.serially(errors), weights, emulator.unfitted)
        self.inflation *= 1 + 2 / near.count * groups.spread(~even).mean()  # for unpooled variances

    def __call__(self, rows: Array) -> Array:
        return self._decorrelated(self.serially(rows))

    def serially(self, rows: Array) -> Array:
        """The first two steps alone."""
        rows = rows / self._spread
        rows[:, 1:] -= self._serial * rows[:, :-1]
        rows[:, 1:] /= np.sqrt(1 - self._serial**2)
        return rows

    def pull_back(self, axes: Array) -> Array:
        """P such that `rows @ P.T` is `self(rows) @ axes.T`."""
        axes = self._decorrelated(axes) / np.append(1, np.sqrt(1 - self._serial**2))
        axes[:, :-1] -= self._serial * axes[:, 1:]
        return axes / self._spread

    def _decorrelated(self, rows: Array) -> Array:
        return rows * self._rest + (rows @ self._axes.T * self._stretches) @ self._axes

    def _shrink(self, errors: Array, weights: Array, unfitted: float) -> float:
        """Mix the sample covariance with I, so that held-out runs are likeliest.

        Returns by how much their whitened variance exceeds the one that they have in the sample.
        """
        size = errors.shape[1]
        variances, axes = principal_axes(errors * np.sqrt(weights)[:, None], len(errors))
        squares, known = (errors @ axes.T) ** 2, max(1 - variances.sum() / size, 0)
        best = np.inf
        for share in _SAMPLE_SHARES:
            rest = 1 - share * (1 - known)
            totals = rest + share * variances
            distances = squares @ (1 / totals)
            # Sherman-Morrison takes each run out of the covariance. Fitting the mean has tied the
            # errors together, so that each counts for more.
            growth = 1 / np.maximum(1 - share * weights * distances / unfitted, 1e-6)
            cost = weights @ (distances * growth - np.log(growth))
            cost += (np.log(totals) + known / totals).sum()
            cost += (size - len(totals)) * (np.log(rest) + known / rest)
            if cost < best:
                best, inflation = cost, float(weights @ growth**2)
                self._rest, self._axes = rest**-0.5, axes if share else axes[:0]
                self._stretches = totals[: len(self._axes)] ** -0.5 - self._rest
        return inflation
