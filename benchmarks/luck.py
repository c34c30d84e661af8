"""python -m benchmarks.luck: regret of `minimize` where seeds disagree, beside a plain process.

Each problem is a function of a point in the unit cube and of six uniform numbers, which are the
seed's luck, so its true mean is an integral that needs no search.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, lambertw, ndtri
from scipy.stats import qmc, t

import calib
from benchmarks.common import cached
from calib.report.policy import is_struck
from calib.support.arrays import Array
from surrogates import GaussianProcess
from surrogates.improvement import expected_improvement

BUDGET, STUDIES = 60, 20
_LEAST = 0.5  # a smaller difference in regret does not count
_LUCK = qmc.Sobol(6, seed=0).random(4096).T


def _attack_rate(reproduction: Array) -> Array:
    above = np.maximum(reproduction, 1.001)
    return 1 + lambertw(-above * np.exp(-above)).real / above


def die_out(x: Array, u: Array) -> Array:
    """One case starts an outbreak with probability 1 - 1/R, and distancing lowers R at a cost."""
    reproduction = 3 * np.exp(0.15 * ndtri(u[1])) * (1 - 0.6 * x[0])
    return 1e5 * (0.9 * x[0] ** 2 + (u[0] > 1 / reproduction) * _attack_rate(reproduction))


def regions(x: Array, u: Array) -> Array:
    """Each of three regions has an outbreak on half the seeds."""
    sizes = enumerate((4, 8, 12))
    return np.sum([3 * x[i] + (u[i] < 0.5) * size * np.exp(-4 * x[i]) for i, size in sizes], axis=0)


def flood(x: Array, u: Array) -> Array:
    """One seed in eight floods, and two defences share the work."""
    damage = 60 * np.exp(0.4 * ndtri(u[1])) * expit(2 - 5 * x[0] - 3 * x[1])
    return 3 * x[0] ** 2 + 2 * x[1] ** 2 + (u[0] < 0.125) * damage


def recall(x: Array, u: Array) -> Array:
    """One seed in six has a fault, whose cost three checks each reduce."""
    return x**3 @ [2, 3, 4] + (u[0] < 1 / 6) * 80 * u[1] * np.prod(1 - 0.8 * x)


def controls(x: Array, u: Array) -> Array:
    """Six measures against an outbreak that dies out on half the seeds."""
    reproduction = 3.5 * np.exp(0.1 * ndtri(u[1]) - x @ np.linspace(0.1, 0.5, 6))
    return 0.25 * x @ x + (u[0] < 0.5) * 2 * _attack_rate(reproduction) * np.sqrt(reproduction)


def targets(x: Array, u: Array) -> Array:
    """Four targets are uncertain, and falling short of one costs more than overshooting."""
    gaps = x[:, None] - 0.4 - 0.2 * ndtri(u[:4].reshape(4, -1))
    return np.squeeze((np.exp(-3 * gaps) + 3 * gaps).sum(axis=0))


def common_shift(x: Array, u: Array) -> Array:
    return np.cosh(3 * (x - np.linspace(0.2, 0.7, 5))).sum() + 2 * ndtri(u[0])


def common_factor(x: Array, u: Array) -> Array:
    return (np.exp(-4 * x).sum() + x @ [0.6, 1, 1.8]) * np.exp(0.3 * ndtri(u[0]))


def own_noise(x: Array, u: Array) -> Array:
    return 6 * (x[0] - 0.35) ** 2 + 8 * (x[1] - x[0] ** 2 - 0.4) ** 2 + 0 * u[0]


@dataclass(frozen=True)
class Problem:
    function: Callable[[Array, Array], Array]
    dimension: int
    scatter: float = 0.0  # the deviation of each run's own noise
    given: bool = False  # whether the luck comes as a posterior draw

    def run(self, params: dict[str, Array], seed: int) -> float:
        x, luck = params["x"], params.get("luck", np.random.default_rng(seed).random(6))
        own = np.random.default_rng([seed, int(1e9 * x.sum())]).normal(0, self.scatter)
        return float(self.function(x, luck) + own)

    def mean(self, x: Array) -> float:
        return float(self.function(x, _LUCK).mean())

    def regrets(self, points: list[list[float]]) -> Array:
        """In per cent of the regret of a point drawn at random."""
        mean, anywhere = self.mean, qmc.Sobol(self.dimension, seed=0).random(256)
        means, bounds = [mean(x) for x in anywhere], [(0, 1)] * self.dimension
        lowest = minimize(mean, anywhere[np.argmin(means)], method="Powell", bounds=bounds).fun
        excess = np.array([mean(np.array(x)) for x in points]) - lowest
        return 100 * excess / (np.mean(means) - lowest)


PROBLEMS = {
    "Die-out": Problem(die_out, 1),
    "Flood": Problem(flood, 2),
    "Recall": Problem(recall, 3, 0.02),
    "Regions": Problem(regions, 3),
    "Targets, given": Problem(targets, 4, given=True),
    "Controls": Problem(controls, 6, 0.01),
    "Own noise": Problem(own_noise, 2, 0.3),
    "Common factor": Problem(common_factor, 3, 0.02),
    "Common shift": Problem(common_shift, 5, 0.1),
}


def default(problem: Problem, seed: int) -> dict[str, Any]:
    """The plan, whether Student's 95% interval holds its true mean, and whether it is doubted."""
    plan = calib.minimize(
        problem.run,
        {"x": calib.Real(0, 1, size=problem.dimension)},
        budget=BUDGET,
        given=pd.DataFrame({"luck": list(_LUCK.T)}) if problem.given else None,
        seed=seed,
        store=":memory:",
        progress=False,
    )
    verdict, miss = plan.verdict, abs(plan.loss - problem.mean(plan.best["x"]))
    assert verdict is not None
    covered = miss <= t.ppf(0.975, len(verdict.runs) - 1) * (verdict.error or 0)
    return {"x": plan.best["x"].tolist(), "covered": bool(covered), "doubted": is_struck(plan)}


def plain_process(problem: Problem, seed: int) -> dict[str, Any]:
    """Expected improvement with a new seed for each run, and no runs spent on confirmation."""
    rng, dimension = np.random.default_rng(seed), problem.dimension
    points = qmc.LatinHypercube(dimension, seed=seed).random(10)
    values: list[float] = []
    while True:
        values += [problem.run({"x": x}, int(rng.integers(2**31))) for x in points[len(values) :]]
        model = GaussianProcess().fit(points, values)
        fitted = model.predict(points)
        near = points[fitted.argmin()] + rng.normal(0, 0.1, (256, dimension))
        candidates = np.vstack([points, near.clip(0, 1), rng.random((256, dimension))])
        means, spreads = model.predict(candidates, return_std=True)
        if len(points) == BUDGET:
            return {"x": candidates[means.argmin()].tolist()}
        doubts = np.sqrt(np.maximum(spreads**2 - model.noise_std_**2, 0))
        gains = expected_improvement(means, doubts, fitted.min())
        points = np.vstack([points, candidates[gains.argmax()]])


def main() -> None:
    print(f"Mean (median) regret over {STUDIES} studies of {BUDGET} runs, in % of a random point's")
    for name, problem in PROBLEMS.items():
        (start,) = problem.regrets([[0.5] * problem.dimension])
        print(f"{name:15} d={problem.dimension}  start {start:6.2f}", end="")
        for search in (default, plain_process):
            key = f"luck/{search.__name__}/{name}"
            found = [cached(f"{key} {n}", partial(search, problem, n)) for n in range(STUDIES)]
            regrets = problem.regrets([one["x"] for one in found])
            print(f"  {search.__name__} {regrets.mean():6.2f} ({np.median(regrets):5.2f})", end="")
            print(f"  above the start {(regrets > start + _LEAST).sum():2}", end="")
            for what in sorted(found[0].keys() - {"x"}):
                print(f"  {what} {sum(one[what] for one in found):2}", end="")
        print(flush=True)


if __name__ == "__main__":
    main()
