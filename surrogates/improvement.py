"""Expected improvement of a normal prediction on the lowest value seen so far."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

# Past this many standard deviations the normal density underflows.
_FAR = 40.0


def expected_improvement(mean: ArrayLike, std: ArrayLike, best: ArrayLike) -> NDArray[np.float64]:
    """Return `E[max(best - y, 0)]` for `y ~ N(mean, std^2)`; the arguments broadcast.

    With `z = (best - mean) / std` this is `std * (z * Phi(z) + phi(z))`, equations 4 and 5 of
    Kuzmanovski and Hollmen (2021). Where `std` is zero it is the limit, `max(best - mean, 0)`.
    """
    gain = np.asarray(best, dtype=float) - np.asarray(mean, dtype=float)
    spread = np.asarray(std, dtype=float)
    if (spread < 0).any():
        raise ValueError(f"A standard deviation of {spread.min()} was given; expected 0 or more.")
    certain = np.abs(gain) >= _FAR * spread
    z = gain / np.where(certain, np.inf, spread)
    density = np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)
    return np.maximum(np.where(certain, gain, gain * ndtr(z) + spread * density), 0.0)
