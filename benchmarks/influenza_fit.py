"""Fit the influenza model's contact level to Jian et al.'s best plan, and show how it behaves."""

import numpy as np
import pandas as pd
from scipy.optimize import root_scalar

from simulators import Influenza

NATION, DOSES, PUBLISHED_CASES = 22_120_000, 2_500_000, 4_990_000
PUBLISHED_PLAN = np.array([0, 970_000, 790_000, 740_000, 0, 0, 0])


def cases(model: Influenza, seeds: range, **params: object) -> np.ndarray:
    return np.array([model(params, seed)["cases"] for seed in seeds])


def fit_contact_level() -> None:
    model = Influenza(NATION, doses=PUBLISHED_PLAN)
    fit = root_scalar(
        lambda level: cases(model, range(2), contact_level=level).mean() - PUBLISHED_CASES,
        x0=0.8,
        x1=0.83,
        xtol=5e-4,
    )
    print(f"Fitted contact level {fit.root:.4f}; the default is {model.defaults['contact_level']}")


def behaviour(people: int, seeds: range) -> dict[str, float]:
    """Attack rates and their spread in per cent of the mean, at one size of population."""
    model = Influenza(people)
    plan = np.rint(PUBLISHED_PLAN * people / NATION)
    moved = np.array([0, 1, -1, 0, 0, 0, 0]) * round(0.01 * plan.sum())
    planned = cases(model, seeds, doses=plan)
    difference = cases(model, seeds, doses=plan + moved) - planned
    return {
        "people": people,
        "seeds": len(seeds),
        "no vaccine %": 100 * cases(model, seeds).mean() / people,
        "published plan %": 100 * planned.mean() / people,
        "cases": planned.mean().round(),
        "sd of a run %": 100 * planned.std(ddof=1) / planned.mean(),
        "sd of a paired difference %": 100 * difference.std(ddof=1) / planned.mean(),
    }


def greedy_plan(people: int = 442_400, steps: int = 10) -> pd.Series:
    """Give each tenth of the doses to the group where it prevents most cases."""
    model = Influenza(people)
    caps = np.array(list(model.group_sizes.values()))
    doses = np.zeros(len(caps))
    for _ in range(steps):
        options = doses + np.eye(len(caps)) * DOSES * people / NATION / steps
        feasible = options[(options <= caps).all(axis=1)]
        doses = min(feasible, key=lambda option: cases(model, range(2), doses=option).mean())
    return pd.Series(doses * NATION / people, model.groups).round().astype(int)


def main() -> None:
    fit_contact_level()
    sizes = {20_000: 100, 200_000: 40, 2_000_000: 10, NATION: 3}
    rows = [behaviour(people, range(100, 100 + seeds)) for people, seeds in sizes.items()]
    print(pd.DataFrame(rows).round(2).to_string(index=False))
    print(f"A greedy plan, scaled to the nation:\n{greedy_plan().to_string()}")


if __name__ == "__main__":
    main()
