"""Problems with 100 to 1,000 parameters."""

import numpy as np
from scipy.linalg import solveh_banded
from scipy.special import softmax

from benchmarks.runs_saved.problem import Outputs, Problem, poisson
from calib import Real
from calib.support.arrays import Array


def aquifer() -> Problem:
    """Transmissivity in 100 cells, from the drawdown at 50 wells in nine pumping tests."""
    side = 10
    pumps = np.eye(side**2)[:, [row * side + column for row in (1, 4, 8) for column in (1, 5, 8)]]
    wells = np.indices((side, side)).sum(axis=0).ravel() % 2 == 0

    def mean(x: Array) -> Outputs:
        field = np.pad(x.reshape(side, side), 1, mode="edge")
        east = 2 / (1 / field[1:-1, :-1] + 1 / field[1:-1, 1:])
        south = 2 / (1 / field[:-1, 1:-1] + 1 / field[1:, 1:-1])
        bands = np.zeros((side + 1, side**2))
        bands[0] = (east[:, :-1] + east[:, 1:] + south[:-1] + south[1:]).ravel()
        bands[1] = -np.pad(east[:, 1:-1], ((0, 0), (0, 1))).ravel()
        bands[side, :-side] = -south[1:-1].ravel()
        return {"drawdown": solveh_banded(bands, pumps, lower=True)[wells]}

    return Problem("aquifer", [Real(0.2, 5, log=True, size=side**2)], mean, error=0.05)


def travel_demand() -> Problem:
    """Trips for 150 origin-destination pairs, from counts on 600 links that congest."""
    rng = np.random.default_rng(3)
    pairs, links = 150, 600
    popularity = softmax(rng.normal(size=links))
    routes = rng.choice(links, (pairs, 3, 12), p=popularity)
    free_time = rng.uniform(0.5, 1.5, links)
    capacity = 100 + 250 * pairs * 12 * popularity

    def mean(x: Array) -> Outputs:
        flow = np.zeros(links)
        for done in range(4):
            minutes = free_time * (1 + 0.15 * (flow / capacity) ** 4)
            trips = x[:, None] * softmax(-0.5 * minutes[routes].sum(axis=2), axis=1)
            flow += (np.bincount(routes.ravel(), trips.repeat(12), links) - flow) / (done + 1)
        return {"counts": flow}

    return Problem("travel demand", [Real(20, 400, size=pairs)], **poisson(mean))


def regions() -> Problem:
    """Transmission and seeding in 60 regions that commuters link, from weekly cases."""
    rng = np.random.default_rng(4)
    places, people = rng.random((60, 2)), rng.lognormal(10, 0.6, 60)
    nearness = softmax(-12 * np.linalg.norm(places[:, None] - places, axis=2), axis=1)
    mixing = 0.6 * np.eye(60) + 0.4 * nearness

    def mean(x: Array) -> Outputs:
        transmission, ill = x[:60], x[60:]
        susceptible, weekly = 1 - ill, np.zeros((10, 60))
        for day in range(70):
            infected = -susceptible * np.expm1(-transmission * (mixing @ ill))
            susceptible, ill = susceptible - infected, 0.75 * ill + infected
            weekly[day // 7] += infected
        return {"cases": 0.03 * weekly * people}

    ranges = [Real(0.3, 0.55, size=60), Real(5e-4, 5e-3, log=True, size=60)]
    return Problem("regions", ranges, held_out=True, **poisson(mean))


def emissions() -> Problem:
    """The strength of 300 sources, from 40 monitors on 30 days of changing wind."""
    rng = np.random.default_rng(5)
    sources, monitors = rng.random((300, 2)), rng.random((40, 2))
    offsets = (monitors[:, None] - sources) @ np.array([1, 1j])
    turned = offsets * np.exp(2j * np.pi * rng.random((30, 1, 1)))
    width = 0.08 + 0.4 * abs(turned.real)
    plumes = np.exp(-0.5 * (turned.imag / width) ** 2) / width / (1 + np.exp(-30 * turned.real))
    plumes = plumes.reshape(-1, 300) / 300

    def mean(x: Array) -> Outputs:
        load = plumes @ x
        return {"concentration": load / (1 + 0.2 * load)}  # removal grows with the load

    return Problem(
        "emissions", [Real(0.1, 10, log=True, size=300)], mean, error=0.03, held_out=True
    )


PROBLEMS = [aquifer, regions, travel_demand, emissions]
