"""The scale on which each part is modelled."""

from dataclasses import dataclass

import numpy as np

from calib.arrays import Array


@dataclass(frozen=True)
class Link:
    """z = size * log((excess + depth) / size), for a part's excess over its lowest run.

    A floor at a great `depth` below the runs makes that a straight line, and a near one suits a
    part that changes by factors. `size` gives slope one at the median, so parts keep their weight.
    """

    depth: Array
    size: Array

    @classmethod
    def of(cls, excess: Array, depth: Array) -> "Link":
        return cls(depth, depth + np.median(excess, axis=0))

    def forward(self, excess: Array) -> Array:
        return self.size * np.log(self.slope(excess))

    def inverse(self, linked: Array) -> Array:
        return self.size * np.exp(np.clip(linked / self.size, -30, 30)) - self.depth

    def slope(self, excess: Array) -> Array:
        """d excess / d z."""
        return (excess + self.depth) / self.size
