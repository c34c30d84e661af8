"""Where further runs would serve the posterior."""

import numpy as np

from calib.arrays import Array
from calib.posterior.emulator import Emulator
from calib.posterior.likelihood import hints
from calib.posterior.sampling import Population

# Shares of the runs, each with a further factor on the temperature. The first look for other
# modes, and the second for the way there.
_LAYERS = ((0.07, np.inf), (0.1, 8.0), (0.83, 1.0))


def place(emulator: Emulator, count: int, rng: np.random.Generator) -> Array:
    """Draws from flattened posteriors, in random order."""
    counts = rng.multinomial(count, [share for share, _ in _LAYERS])
    clouds = hints(emulator, rng)
    layers = [
        _draw(emulator, factor * emulator.temperature, wanted, clouds, rng)
        for wanted, (_, factor) in zip(counts, _LAYERS, strict=True)
        if wanted
    ]
    return rng.permutation(np.vstack(layers))


def _draw(
    emulator: Emulator,
    temperature: float,
    count: int,
    clouds: list[Array],
    rng: np.random.Generator,
) -> Array:
    """The surrogate's error is left out: flattened, its heavy tails would take every run."""

    def log_likelihood(points: Array) -> Array:
        misfit = emulator.summaries.expected_chi_square(points)
        return emulator.log_chance(points) - misfit / (2 * temperature)

    space = emulator.space
    size = max(200, 3 * count, 20 * space.dimension)
    clouds = clouds if np.isfinite(temperature) else []
    points = np.unique(Population(space, log_likelihood, size, rng, clouds).points, axis=0)
    return space.snap(rng.permutation(points)[:count])
