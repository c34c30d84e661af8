"""What the sampler asks of a likelihood."""

from abc import ABC, abstractmethod

import numpy as np

from calib.support.arrays import Array

# An emulator's error, in standard deviations of the noise, past which a good fit may be its guess.
MOST_SURE_ERROR = 2.0


class Likelihood(ABC):
    """Of points in the cube. Each row has its own values of the s learned settings, (q, s).

    Attributes:
        mode: Where it is highest, with the prior.
        starts: Runs that fit well, so that no mode which they have met is missed.
    """

    mode: Array
    starts: Array

    @abstractmethod
    def log_density(self, points: Array, settings: Array) -> Array:
        """(q,) up to a constant."""

    def gradient(self, points: Array, settings: Array) -> Array:
        """(q, d) of that. Any approximation leaves the draws right, and only slows them."""
        return np.zeros_like(points)

    def jacobian(self, point: Array) -> Array:
        """(*, d) of whitened residuals, per standard deviation of the prior."""
        return np.zeros((1, len(point)))

    def settings(self, count: int, rng: np.random.Generator) -> Array:
        return np.empty((count, 0))

    def is_sure(self, points: Array) -> Array:
        """At which rows the density is known well, however far they are from the mode."""
        return np.zeros(len(points), bool)
