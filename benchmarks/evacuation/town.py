"""The time for one evacuation of a large town, over 150 steps, in which shelters fill."""

import time

import numpy as np
import pandas as pd

from simulators import Evacuation
from simulators.evacuation import Network, RecursiveLogit, grid_links

COEFFICIENTS = {"minutes": -1.0, "sheltered": 2.0}


def town(side: int, people: int, shelters: int = 8) -> Evacuation:
    """A square grid whose links take one to three steps, with places for nine in ten."""
    rng = np.random.default_rng(0)
    links = grid_links(side, side)
    links["minutes"] = rng.integers(1, 4, len(links))
    sites = rng.choice(side**2, shelters, replace=False).tolist()
    network = Network(links, stays={"sheltered": sites})
    model = RecursiveLogit(
        network, list(COEFFICIENTS), steps=150, shelters=sites, travel_time="minutes"
    )
    origins = pd.Series(rng.integers(side**2, size=people)).value_counts()
    return Evacuation(origins, model=model, coefficients=COEFFICIENTS, places=people * 9 // 10)


def run() -> pd.DataFrame:
    town(3, 100)({})  # loads the compiled code
    rows = {}
    for side, people in [(10, 1000), (32, 10_000), (100, 100_000)]:
        simulator = town(side, people)
        began = time.process_time()
        admitted = simulator({})["admitted"]
        seconds = time.process_time() - began
        filled = (admitted == pd.Series(simulator.defaults["capacities"])[admitted.index]).sum()
        rows[side**2, people] = {"shelters filled": filled, "seconds": seconds}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["nodes", "people"])
