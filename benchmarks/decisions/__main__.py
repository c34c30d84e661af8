"""python -m benchmarks.decisions [plain] [limits] [fronts] [information]

Every search is kept, so the command can be stopped and continued. The tables show all that is
kept, with the number of seeds behind each figure.
"""

import argparse
import hashlib
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from moocore import hypervolume

from benchmarks.common import RESULTS, cached
from benchmarks.decisions import information
from benchmarks.decisions.contestants import CONTESTANTS, quietly
from benchmarks.decisions.problems import FRESH, LIMITED, PLAIN, TRADEOFFS, Problem
from calib.support.arrays import Array

PROBLEMS = {"plain": PLAIN, "limits": LIMITED, "fronts": TRADEOFFS}
_SEEDS = 9
_LEAST_REGRET = 0.5
_GENERATIONS = 40  # of the reference search
_BATCHES = 20  # its runs at one point, as a share of those behind a true mean


def truth(name: str, problem: Problem, x: Any) -> Array:
    key = hashlib.sha256(np.array(x).tobytes()).hexdigest()[:16]
    return np.array(
        cached(f"decisions/truth/{name} {key}", lambda: problem.truth(np.array(x)).tolist())
    )


def at_random(problem: Problem) -> float:
    """The mean objective of a point drawn at random."""
    points = np.random.default_rng(0).random((4 * problem.judging, len(problem.low)))
    runs = (problem.run(problem.at(x), FRESH + n % problem.judging) for n, x in enumerate(points))
    return float(np.mean([run[0] for run in runs]))


def reference(problem: Problem) -> list[list[float]]:
    """Late means of a long CMA-ES, which ranks by any breach of a limit and then by objective."""
    import cma

    dimension, means = len(problem.low), []
    options = {"bounds": [0, 1], "seed": 1, "verbose": -9, "popsize": 10}
    search = cma.CMAEvolutionStrategy([0.5] * max(dimension, 2), 0.25, options)
    size = max(problem.judging // _BATCHES, 1)
    for generation in range(_GENERATIONS):
        points, seeds = (
            search.ask(),
            range(2 * FRESH + generation * size, 2 * FRESH + (generation + 1) * size),
        )
        plans = [problem.at(point[:dimension]) for point in points]
        found = np.array(
            [
                problem.truth(x)
                if problem.chance
                else np.mean([problem.run(x, s) for s in seeds], 0)
                for x in plans
            ]
        )
        order = np.lexsort((found[:, 0], found[:, 1:].clip(0).sum(axis=1)))
        search.tell(points, order.argsort().tolist())
        means.append(search.result.xfavorite[:dimension])
    return [problem.at(np.mean(means[-last:], axis=0)).tolist() for last in (1, 3, 10)]


def score(suite: str, name: str, problem: Any, found: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """Hypervolume in per cent of the most; or regret in per cent of a random point's."""
    if suite == "fronts":
        point, most = problem.source.ref_point.numpy(), problem.source.max_hv
        return [
            {"by": by, "score": 100 * hypervolume(problem.truth(np.array(plans)), ref=point) / most}
            for by, searches in found.items()
            for plans in searches
        ]
    means = [(by, truth(name, problem, plans[0])) for by, all_ in found.items() for plans in all_]
    others = cached(f"decisions/{name} reference", partial(reference, problem))
    known = [mean for _, mean in means] + [truth(name, problem, x) for x in others]
    lowest = min(mean[0] for mean in known if (mean[1:] <= 0).all())
    unit = abs(cached(f"decisions/{name} at random", partial(at_random, problem)) - lowest) / 100
    if problem.limits:
        print(f"{name}: the lowest feasible objective known is {lowest:.4g}")
    return [
        {
            "by": by,
            "score": max((mean[0] - lowest) / unit, _LEAST_REGRET),
            "objective": mean[0],
            "feasible": (mean[1:] <= 0).all(),
        }
        for by, mean in means
    ]


def contest(suite: str, given: argparse.Namespace) -> pd.DataFrame:
    rows = []
    for name, problem in PROBLEMS[suite].items():
        found: dict[str, list[Any]] = {}
        for by, contestant in CONTESTANTS[suite].items():
            wanted = by in (given.by or [by]) and name in (given.problem or [name])
            for seed in range(max(given.seeds, _SEEDS)):
                key = f"decisions/{by}/{name} {seed}"
                if (wanted and seed < given.seeds) or (RESULTS / f"{key}.json").exists():
                    plans = cached(key, partial(quietly, contestant, problem, seed))
                    found.setdefault(by, []).append(plans)
        if found:
            rows += [row | {"problem": name} for row in score(suite, name, problem, found)]
    return pd.DataFrame(rows)


def show(suite: str, rows: pd.DataFrame) -> None:
    groups = rows.groupby(["problem", "by"], sort=False)
    table = groups["score"].agg(["size", "mean", "median"]).rename(columns={"size": "seeds"})
    if suite == "limits":
        table["feasible"] = groups["feasible"].sum()
        table["objective"] = groups["objective"].median()
    print(f"\n{suite}\n{table.round(1).to_string()}")
    means = table["mean"].unstack()
    if suite == "plain" and "calib" in means and means.shape[1] > 1:
        ratios = (means.drop(columns="calib").min(axis=1) / means["calib"]).dropna()
        print(f"The best peer's mean regret over calib's: {np.exp(np.log(ratios).mean()):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("suites", nargs="*", default=[*PROBLEMS, "information"])
    parser.add_argument("--seeds", type=int, default=_SEEDS, help="0 only shows what is kept")
    parser.add_argument("--by", action="append", help="run only this contestant; may be repeated")
    parser.add_argument("--problem", action="append", help="likewise")
    given = parser.parse_args()
    for suite in given.suites:
        if suite != "information" and len(rows := contest(suite, given)):
            show(suite, rows)
    if "information" in given.suites:
        table = {"nested": cached("decisions/information nested", information.nested)}
        for seed in range(given.seeds):
            search = partial(information.by_emulator, seed)
            table[f"seed {seed}"] = cached(f"decisions/calib/information {seed}", search)
        print(f"\ninformation\n{pd.DataFrame(table).T.round(4)}")


if __name__ == "__main__":
    main()
