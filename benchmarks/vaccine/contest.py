"""Runs until a method's recommendation is within the target of the best known allocation."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import calib
from benchmarks.common import cached
from benchmarks.vaccine.scenarios import OTHERS, PAPER, SCALE, TARGET, Scenario
from calib.methods.hsaga.table_design import Box
from calib.support.arrays import Array

# After each run a search yields a function that gives its recommendation.
Search = Iterator[Callable[[], Any]]

SEEDS = 9
CHECKPOINTS = np.unique(np.rint(8 * 1.15 ** np.arange(25)).astype(int))
OUR_LIMIT = 100


def study(scenario: Scenario, seed: int, method: Any = "auto") -> Search:
    options = {"objective": scenario.objective, "method": method, "seed": seed}
    with calib.Study(scenario.parameters, **options, store=":memory:") as search:
        for trial in search:
            search.tell(trial, scenario.model(trial.params, trial.seed))
            yield lambda: search.result().best["doses"]


def doses_at(scenario: Scenario, shares: Array) -> Array:
    """Peers search a box of six shares, so that all their points are allowed."""
    return scenario.space.decode(Box(scenario.space).points(np.array([shares]))[0])["doses"]


def optuna_gp(scenario: Scenario, seed: int) -> Search:
    """On the logarithm of the objective under one seed, from pro rata; its best trial counts."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    names = [f"share {at}" for at in range(6)]
    box: Any = dict.fromkeys(names, optuna.distributions.FloatDistribution(0, 1))
    with warnings.catch_warnings(action="ignore"):
        search = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=seed))
    search.enqueue_trial(dict(zip(names, _start(scenario).tolist(), strict=True)))

    def doses(params: dict[str, float]) -> Array:
        return doses_at(scenario, np.array([params[name] for name in names]))

    while True:
        trial = search.ask(box)
        search.tell(trial, np.log(scenario.run(doses(trial.params), seed)))
        yield lambda: doses(search.best_params)


def cma_es(scenario: Scenario, seed: int, recommend_mean: bool) -> Search:
    """From pro rata, with one seed for each generation, or for all if its best run counts."""
    import cma

    options = {"bounds": [0, 1], "seed": seed + 1, "verbose": -9}
    search = cma.CMAEvolutionStrategy(_start(scenario), 0.3, options)
    runs: list[tuple[float, Any]] = []

    def recommendation() -> Array:
        best = min(runs, key=lambda run: run[0])[1]
        return doses_at(scenario, search.result.xfavorite if recommend_mean else best)

    while True:
        points = search.ask()
        shared = seed + SEEDS * search.countiter * recommend_mean
        for at, point in enumerate(points, start=1):
            runs.append((scenario.run(doses_at(scenario, point), shared), point))
            if at == len(points):
                search.tell(points, [value for value, _ in runs[-at:]])
            yield recommendation


PEERS: dict[str, Callable[[Scenario, int], Search]] = {
    "Optuna GP": optuna_gp,
    "CMA-ES, mean": partial(cma_es, recommend_mean=True),
    "CMA-ES, best run": partial(cma_es, recommend_mean=False),
    "HSAGA, 1 replicate": partial(study, method=calib.methods.Hsaga(replicates=1)),
}


def runs_needed(scenario: Scenario, search: Search, limit: int) -> float:
    """The first checkpoint at which the recommendation is within the target, if any is."""
    for runs, recommendation in zip(range(1, limit + 1), search, strict=False):
        if (runs in CHECKPOINTS or runs == limit) and scenario.regret(recommendation()) <= TARGET:
            return runs
    return np.inf


def median_runs(scenario: Scenario, name: str, method: Any, limit: int) -> str:
    """Once most seeds are past the limit, the others are not run."""
    counts: list[float] = []
    for seed in range(SEEDS):
        count = partial(runs_needed, scenario, method(scenario, seed), limit)
        counts.append(cached(f"vaccine/{scenario.name}/{name} {limit} {seed}", count))
        if np.isinf(counts).sum() > SEEDS // 2:
            break
    print(f"  {scenario.name}, {name}: {counts}", flush=True)
    median = np.median(counts)
    return f"> {limit}" if np.isinf(median) else f"{median:g}"


def race() -> pd.DataFrame:
    rows = {}
    for scenario in OTHERS:
        row = {"minimize": median_runs(scenario, "minimize", study, OUR_LIMIT)}
        for name, peer in PEERS.items():
            row[name] = median_runs(scenario, name, peer, scenario.peer_limit)
        rows[scenario.name] = row
    return pd.DataFrame(rows)


def sixty_runs() -> pd.DataFrame:
    """Each seed's plan for the paper's problem, in millions of the nation's doses."""

    def plan(seed: int) -> dict[str, float]:
        options: dict[str, Any] = {
            "budget": 60,
            "seed": seed,
            "store": ":memory:",
            "progress": False,
        }
        doses = calib.minimize(PAPER.model, PAPER.parameters, "cases", **options).best["doses"]
        return millions(doses) | {"above best known %": 100 * PAPER.regret(doses, in_full=True)}

    rows = [cached(f"vaccine/paper/sixty {seed}", partial(plan, seed)) for seed in range(SEEDS)]
    return pd.DataFrame(rows).rename_axis("seed")


def millions(doses: Any) -> dict[str, float]:
    return dict(zip(PAPER.model.groups, (np.array(doses) * SCALE / 1e6).tolist(), strict=True))


def _start(scenario: Scenario) -> Array:
    return Box(scenario.space).shares(scenario.space.origin[None])[0]
