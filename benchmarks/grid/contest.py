"""One study for each simulator, job, method and seed, kept as it finishes."""

import time
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

import surrogates
from benchmarks.common import cached
from benchmarks.grid.problems import JOBS, SIMULATORS
from calib.methods import Hsaga, Method, Proposal

BUDGET = 50
GENERATIONS = 10
SURROGATES = {
    "linear": surrogates.Linear(),
    "table-1": surrogates.InterpolationTable(1),
    "table-2": surrogates.InterpolationTable(2),
    "process": surrogates.GaussianProcess(),
    "forest": surrogates.ForestMixture(30),
    "network": surrogates.EluNetwork((16, 16), learning_rate=0.02, max_steps=150, patience=50),
}


class RandomSearch(Method):
    """Draws from the ranges, and recommends the lowest run."""

    def propose(self, history: Any, state: Any, rng: np.random.Generator) -> Proposal:
        return Proposal(history.space.sample(rng, 1)[0])


METHODS = {
    "random": RandomSearch(),
    **{name: Hsaga(model, generations=GENERATIONS) for name, model in SURROGATES.items()},
    "default": "auto",
}


def study(simulator: str, job: str, method: str, seed: int) -> dict[str, Any]:
    began = time.process_time()
    problem = SIMULATORS[simulator](seed)[JOBS.index(job)]
    result = problem.solve(
        method=METHODS[method], budget=BUDGET, seed=seed, store=":memory:", progress=False
    )
    spearman = np.nan
    if method in SURROGATES:
        model = SURROGATES[method]
        if "random_state" in model.get_params():
            model = clone(model).set_params(random_state=seed)
        spearman = result.fidelity({method: model})["spearman"][method]
    score = problem.score(result.best)
    return {"score": score, "spearman": spearman, "seconds": time.process_time() - began}


def cell(simulator: str, job: str, method: str, seeds: range, fresh: bool) -> list[dict[str, Any]]:
    return [
        cached(
            f"grid/{simulator}-{job}-{method}-{seed}",
            partial(study, simulator, job, method, seed),
            fresh=fresh,
        )
        for seed in seeds
    ]
