"""One problem of each size, written to check the finished method and never used to shape it."""

from collections.abc import Callable

import numba
import numpy as np

from benchmarks.runs_saved.problem import Outputs, Problem, poisson
from calib import Real
from calib.support.arrays import Array


@numba.njit(cache=True)
def _infect_cells(x: Array) -> Array:
    infectivity, maturing, death, production, clearance, virus = x
    healthy, latent, productive, step = 1.0, 0.0, 0.0, 0.005
    path = np.empty((2, 18))
    for sample in range(18):
        for _ in range(100):
            infected = -healthy * np.expm1(-infectivity * virus * step)
            matured = maturing * latent * step
            virus += (production * productive - clearance * virus) * step
            productive += matured - death * productive * step
            latent += infected - matured
            healthy -= infected
        path[0, sample], path[1, sample] = np.log10(1 + 1e6 * virus), 1 - healthy
    return path


def viral_load() -> Problem:
    """Influenza within a host, limited by its target cells: the titre and the damage done."""

    def mean(x: Array) -> Outputs:
        return dict(zip(("titre", "damage"), _infect_cells(x), strict=True))

    ranges = [Real(4, 20), Real(2, 6), Real(1, 4), Real(5, 20), Real(3, 10)]
    return Problem(
        "viral load", [*ranges, Real(1e-6, 1e-3, log=True)], mean, error=0.04, held_out=True
    )


def cancer_cohort() -> Problem:
    """50,000 lives through four hidden stages: diagnoses by age and stage, and one screening."""

    def follow(x: Array, share: Callable[..., Array]) -> Outputs:
        onset, progression, symptoms = x[:6], np.append(x[6:9], 0), x[9:]
        well, hidden, diagnosed = np.array(50_000), np.zeros(4, int), np.zeros((12, 4))
        screened = []
        for year in range(60):
            found = share(hidden, symptoms)
            moved, new = share(hidden - found, progression), share(well, onset[year // 10])
            hidden, well = hidden - found - moved + np.append(new, moved[:-1]), well - new
            diagnosed[year // 5] += found
            if year % 10 == 5:
                screened.append(share(hidden, 0.5))
        return {"diagnosed": diagnosed, "screened": np.array(screened)}

    symptoms = Real([0.02, 0.1, 0.2, 0.4], [0.2, 0.4, 0.7, 0.9])
    return Problem(
        "cancer cohort",
        [Real(2e-4, 5e-3, log=True, size=6), Real(0.1, 0.6, size=3), symptoms],
        mean=lambda x: follow(x, np.multiply),
        simulate=lambda x, rng: follow(x, rng.binomial),
        held_out=True,
    )


@numba.njit(cache=True)
def _transmit(demand: Array, exits: Array) -> Array:
    """Daganzo's (1994) cell transmission, with a ramp pair at every third of 30 cells."""
    capacity, jam, wave = 30.0, 150.0, 0.25
    cars, queues, records = np.zeros(30), np.zeros(10), np.zeros((2, 20, 15))
    for step in range(600):
        room = np.minimum(capacity, wave * (jam - cars))
        queues += demand[:, step // 60]
        entering = np.minimum(queues, 0.5 * room[::3])
        queues -= entering
        room[::3] -= entering
        staying = np.ones(30)
        staying[2::3] -= exits
        leaving = np.minimum(0.9 * cars, capacity)
        leaving[:-1] = np.minimum(leaving[:-1], room[1:] / staying[:-1])
        cars -= leaving
        cars[1:] += (leaving * staying)[:-1]
        cars[::3] += entering
        records[0, step // 30] += leaving[::2]
        records[1, step // 30] += 10 * cars[::2]
    return records


def motorway() -> Problem:
    """Demand at ten ramps in ten periods, and each exit's share, from 15 loop detectors."""

    def mean(x: Array) -> Outputs:
        records = _transmit(x[:100].reshape(10, 10), x[100:])
        return dict(zip(("flow", "occupancy"), records, strict=True))

    ranges = [Real(1, 10, size=100), Real(0.1, 0.35, size=10)]
    return Problem("motorway", ranges, held_out=True, **poisson(mean))


PROBLEMS = [viral_load, cancer_cohort, motorway]
