"""Where further runs would serve the posterior."""

import numpy as np
from scipy.spatial.distance import cdist

from calib.inference.emulator import Emulator
from calib.inference.likelihood import hints
from calib.inference.sampling import LogLikelihood, Population
from calib.support.arrays import Array

_UNEXPLORED = 0.06  # shares of a batch
_DOUBTFUL = 0.1


def place(emulator: Emulator, tried: Array, count: int, rng: np.random.Generator) -> Array:
    """Draws from a flattened posterior, and a few runs that look for other modes."""
    summaries, temperature = emulator.summaries, emulator.temperature

    def flattened(points: Array) -> Array:
        return -summaries.expected_chi_square(points) / (2 * temperature)

    def doubtful(points: Array) -> Array:
        """High where the surrogate knows too little to rule a fit out."""
        mean, doubt = summaries.predict(points)
        noise = summaries.covariance.diagonal()
        return np.log((doubt / noise).sum(axis=1) + 1e-9).clip(max=3) - 0.5 * (
            mean**2 / (temperature * noise + doubt)
        ).sum(axis=1)

    clouds = hints(emulator, rng)
    far, unsure = (int(np.ceil(share * count)) for share in (_UNEXPLORED, _DOUBTFUL))
    batch = [
        _spread_out(_draw(emulator, lambda points: 0 * points[:, 0], 0, [], rng), tried, far),
        _spread_out(_draw(emulator, doubtful, 0, clouds, rng)[: 4 * unsure], tried, unsure),
        _draw(emulator, flattened, count, clouds, rng)[: max(count - far - unsure, 0)],
    ]
    return rng.permutation(np.vstack(batch))


def _draw(
    emulator: Emulator,
    log_likelihood: LogLikelihood,
    count: int,
    clouds: list[Array],
    rng: np.random.Generator,
) -> Array:
    """Distinct draws in random order, which avoid the places where runs fail or die out."""
    space = emulator.space
    size = max(200, 3 * count, 20 * space.dimension)
    population = Population(
        space,
        lambda points: log_likelihood(points) + emulator.log_chance(points),
        size,
        rng,
        clouds,
    )
    return space.snap(rng.permutation(np.unique(population.points, axis=0)))


def _spread_out(candidates: Array, tried: Array, count: int) -> Array:
    """Each is the furthest from the runs so far and from those chosen before it."""
    candidates = candidates[: 10 * count]
    gaps, chosen = cdist(candidates, tried).min(axis=1), []
    for _ in range(count):
        chosen.append(candidates[gaps.argmax()])
        gaps = np.minimum(gaps, np.linalg.norm(candidates - chosen[-1], axis=1))
    return np.array(chosen)
