"""The expected value of perfect information about the unknowns of `given`, from the emulator.

With f(x, t) the objective of plan x under draw t, knowing the part u of t is worth

    min_x E f(x, t) - E min_x E[f(x, t) | u]

The inner mean is a regression on u (Strong, Oakley and Brennan 2014), so nothing is nested.
"""

import numpy as np
import pandas as pd

from calib.emulation.policy.chaos import basis
from calib.emulation.policy.output import OutputModel
from calib.emulation.policy.parts import parts_of
from calib.methods.bayesian.repeats import modelled
from calib.methods.bayesian.search import anywhere
from calib.methods.neighbours import neighbours
from calib.problem.goals.objective import Objective
from calib.records.history import History
from calib.support.arrays import Array

_MOST_DRAWS = 1000
_DEGREE = 4  # of the regression on one unknown
_DRAWS_A_TERM = 50  # with fewer, the regression would fit the other unknowns
_PLANS = 256  # in each round
_REACHES = 0.5, 0.2, 0.1, 0.05
_CHANCE = 3.5  # standard errors of a correlation
_TUNINGS = 4


def value_of_information(history: History, best: Array) -> pd.DataFrame:
    """The table of `Result.value_of_information`."""
    _check(history)
    assert history.draws is not None
    table, history, rng = history.draws.table, modelled(history)[1], np.random.default_rng(0)
    rows = np.sort(rng.permutation(len(table))[:_MOST_DRAWS])
    tuning: dict[str, object] = {}
    for _ in range(_TUNINGS):
        model = OutputModel(history, parts_of(history), best, tuning | {"due": 0}, of_mean=False)
        tuning = model.tuning

    def losses_of(plans: Array) -> Array:
        by_plan = (model.transform.inverse(model.by_draw(plan[None], rows))[0] for plan in plans)
        return model.unit * np.array([parts.sum(axis=1) for parts in by_plan])

    plans = np.vstack([best, anywhere(history.space, model.frame, _PLANS, rng)])
    losses = losses_of(plans)
    for reach in _REACHES:  # the best plans for single draws, and those between them and `best`
        winners = plans[losses[:, rng.integers(len(rows), size=_PLANS)].argmin(axis=0)]
        between = history.space.snap(best + rng.random((_PLANS, 1)) * (winners - best))
        new = np.vstack([between, neighbours(history.space, winners, _PLANS, reach, rng)])
        plans, losses = np.vstack([plans, new]), np.vstack([losses, losses_of(new)])
    degree, now = int(np.clip(len(rows) // _DRAWS_A_TERM, 1, _DEGREE)), losses.mean(axis=1).min()
    bases = {
        name: basis(column, degree if column.nunique() > _DEGREE + 1 else _DEGREE)
        for name, column in table.iloc[rows].items()
    }
    values = {name: now - _knowing(name, bases, losses).min(axis=0).mean() for name in bases}
    found = pd.Series(values).sort_values(ascending=False)
    found = pd.concat([found, pd.Series({"all": now - losses.min(axis=0).mean()})]).clip(lower=0)
    shares = found / (found.iloc[-1] or 1)
    return pd.DataFrame({"value": found, "share": shares}).rename_axis("unknown")


def _knowing(name: str, bases: dict[str, Array], losses: Array) -> Array:
    """Each plan's mean loss, given one unknown's value in each draw.

    Unknowns that seem independent of it are control variates, or their chance correlation with it
    would pass for information.
    """
    own, count = bases[name], losses.shape[1]
    others = [one[:, 1:3] for other, one in bases.items() if other != name]
    controls = [
        one for one in others if abs(own[:, :3].T @ one).max(initial=0) < _CHANCE * count**0.5
    ]
    terms = np.hstack([own, *controls])[:, : max(own.shape[1], count // 10)]
    return losses @ np.linalg.pinv(terms)[: own.shape[1]].T @ own.T


def _check(history: History) -> None:
    goal, draws = history.goal, history.draws
    if not isinstance(goal, Objective) or draws is None or draws.table.empty:
        raise ValueError("The study has no unknowns. Pass minimize given=, with draws that differ.")
    if goal.width > 1:
        raise ValueError(
            "Information has a value only in the units of one objective, without limits. Weigh "
            "the aims, and a penalty for each breach, into one objective."
        )
    seen, unknowns = len(np.unique(draws.rows(history.seeds))), draws.table.shape[1]
    if seen < min(unknowns + 2, draws.count) or history.deterministic is None:
        raise ValueError(
            f"The runs saw {seen} draws, too few to tell {unknowns} unknowns apart. Raise the "
            "budget, or pass given as a table of the unknowns that matter."
        )
