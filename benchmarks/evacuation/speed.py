"""The time for one log-likelihood with its gradient on a 100 x 100 grid over 100 steps."""

import time

import numpy as np
import pandas as pd

from simulators.evacuation import Likelihood, Network, RecursiveLogit, grid_links

COEFFICIENTS = {"link_cost": -2.0, "origin_stay": -0.5, "family_stay": 0.2, "shelter_stay": 3.0}
SHELTER = 5050  # the centre, which every node can reach within 100 steps
CASES = {
    "pooled": (None, {}),
    "weighted": (None, {"estimator": "weighted"}),
    "conditioned": (None, {"survived_by": 100}),
    "with a deadline": (100, {}),
}


def town(deadline: int | None) -> RecursiveLogit:
    rng = np.random.default_rng(0)
    links = grid_links(100, 100)
    links["link_cost"] = rng.uniform(0.5, 1.5, len(links))
    homes, families = rng.choice(10_000, (2, 1000), replace=False)
    stays = {"origin_stay": homes, "family_stay": families, "shelter_stay": SHELTER}
    network = Network(links, stays=stays)
    return RecursiveLogit(
        network, list(COEFFICIENTS), steps=100, shelters=SHELTER, deadline=deadline, discount=0.9
    )


def seconds(likelihood: Likelihood) -> float:
    """The median of seven calls, which leaves out the one that loads the compiled code."""
    times = []
    for _ in range(7):
        began = time.process_time()
        likelihood(COEFFICIENTS)
        times.append(time.process_time() - began)
    return float(np.median(times))


def run() -> pd.DataFrame:
    rows = {}
    survivors = town(deadline=100).solve(COEFFICIENTS)
    for count in (100, 10_000, 100_000):
        origins = pd.Series(np.random.default_rng(1).integers(10_000, size=count)).value_counts()
        paths = survivors.sample(origins, seed=2)
        for case, (deadline, options) in CASES.items():
            began = time.process_time()
            likelihood = Likelihood(town(deadline), paths, **options)
            once = time.process_time() - began
            rows[count, case] = {"seconds a call": seconds(likelihood), "seconds to set up": once}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["paths", "case"])
