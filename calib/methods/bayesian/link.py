"""The scale on which each part is modelled."""

from dataclasses import dataclass

import numpy as np

from calib.support.arrays import Array


@dataclass(frozen=True)
class Link:
    """z = size * log((excess + depth) / size), for a part's excess over its lowest run.

    A floor at a great `depth` below the runs makes that a straight line, and a near one suits a
    part that changes by factors. `size` gives slope one at the median, so parts keep their weight.
    """

    median: Array
    size: Array

    @classmethod
    def of(cls, excess: Array, depth: Array) -> "Link":
        median = np.median(excess, axis=0)
        return cls(median, median + depth)

    def forward(self, excess: Array) -> Array:
        return self.size * np.log1p((excess - self.median) / self.size)

    def inverse(self, linked: Array) -> Array:
        return self.median + self.size * np.expm1(np.clip(linked / self.size, -30, 30))

    def slope(self, excess: Array) -> Array:
        """d excess / d z."""
        return 1 + (excess - self.median) / self.size
