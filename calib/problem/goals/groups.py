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


class Parts:
    """The outputs, each followed by those of its entries that are set `apart`, if any are.

    Attributes:
        owners: The output of each part.
        is_rest: Whether a part is what is left of its output, and so the first of it.
    """

    def __init__(self, outputs: Groups, apart: Array) -> None:
        keys = 2 * outputs.spread(np.arange(len(outputs.sizes))) + apart
        kinds, self._labels, self._sizes = np.unique(keys, return_inverse=True, return_counts=True)
        self.owners, self.is_rest = kinds // 2, kinds % 2 == 0

    def entries(self) -> list[Array]:
        return Groups(self._sizes.tolist()).split(np.argsort(self._labels, kind="stable"))

    def mean(self, values: Array) -> Array:
        """From entries to parts."""
        return np.bincount(self._labels, values) / self._sizes

    def spread(self, values: Array) -> Array:
        """From parts to entries."""
        return values[self._labels]
