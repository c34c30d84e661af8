"""The named outputs, as stretches of one vector."""

from collections.abc import Sequence

import numpy as np

from calib.support.arrays import Array


class Groups:
    """Moves between the entries of the vector and the outputs that they belong to."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = np.array(sizes)
        self.starts = np.cumsum(sizes) - self.sizes
        self.follows = np.ones(self.sizes.sum(), bool)  # an entry of the same output
        self.follows[self.starts] = False

    def sum(self, values: Array) -> Array:
        """Along the last axis, from entries to outputs."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def mean(self, values: Array) -> Array:
        return self.sum(values) / self.sizes

    def spread(self, values: Array) -> Array:
        """From outputs to entries."""
        return np.repeat(values, self.sizes)

    def split(self, values: Array) -> list[Array]:
        """Along the last axis, an array for each output."""
        return np.split(values, self.starts[1:], axis=-1)

    def lagged(self, rows: Array, weights: Array) -> Array:
        """For each output, the mean product of neighbouring entries of `rows`."""
        products = np.einsum("i,ij,ij->j", weights / weights.sum(), rows[:, 1:], rows[:, :-1])
        return self.mean(np.append(0, products) * self.follows)
