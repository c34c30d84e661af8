"""The named outputs, as stretches of one vector."""

import numpy as np

from calib.arrays import Array
from calib.goals.observations import Observations


class Groups:
    """Averages over each named output, and which entries follow one another in a series."""

    def __init__(self, goal: Observations) -> None:
        self.starts = np.array([part.start for part in goal.slices.values()])
        self.sizes = np.diff(self.starts, append=len(goal.offset))
        self.stated = np.array([name in goal.noise for name in goal.slices])
        self.follows = np.ones(len(goal.offset), bool)
        self.follows[self.starts] = False

    def mean(self, values: Array) -> Array:
        """Along the last axis, from entries to outputs."""
        return np.add.reduceat(values, self.starts, axis=-1) / self.sizes

    def spread(self, values: Array) -> Array:
        """From outputs to entries."""
        return np.repeat(values, self.sizes)

    def lagged(self, rows: Array, weights: Array) -> Array:
        """For each output, the mean product of neighbouring entries of `rows`."""
        products = np.einsum("i,ij,ij->j", weights / weights.sum(), rows[:, 1:], rows[:, :-1])
        return self.mean(np.append(0, products) * self.follows)
