"""Standard units for the columns of an array."""

from typing import NamedTuple, Self

import numpy as np


class Scaling(NamedTuple):
    """A constant column has no spread: it maps to zero whatever it later holds."""

    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, columns: np.ndarray) -> Self:
        shifted = columns - columns[0]  # so that a constant column leaves no rounding error
        return cls(columns[0] + shifted.mean(axis=0), shifted.std(axis=0))

    @property
    def factor(self) -> np.ndarray:
        return 1 / np.where(self.spread > 0, self.spread, np.inf)

    def apply(self, columns: np.ndarray) -> np.ndarray:
        return (columns - self.mean) * self.factor

    def undo(self, standard: np.ndarray) -> np.ndarray:
        return self.mean + self.spread * standard
