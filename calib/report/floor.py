"""How far each output's mean at the best point is from the data, beside what noise would give.

If the data were one more run at that point, with the stated noise on top, the mean of k runs would
differ from them with covariance C = S (1 + 1/k) + diag(v), where S is the simulator's and v the
stated noise's. The squared residuals over tr(C) are then nearly F-distributed, with the degrees of
freedom of Satterthwaite (1946). Taking tr(S^2) from the runs as it stands understates those, so
the test errs towards silence.
"""

from itertools import product

import numpy as np
import pandas as pd
from scipy import special

from calib.problem.goals.error_model import ErrorModel
from calib.problem.goals.groups import Groups
from calib.problem.goals.observations import Observations
from calib.records.history import History
from calib.records.verdict import Verdict
from calib.support.arrays import Array

EXACT = 1e-6  # a scaled residual that counts as none
NEAR = 1.5  # times the floor; a fit further off is never said to be at it

_FALSE_ALARM = 0.005  # for all outputs together
_LEAST_EXCESS = 1.1  # times the floor
_MOST_REPLICATES = 20
_NOISE_DRAWS = 50
_STREAK = 3.5  # standard errors of the correlation between neighbouring residuals
_LEAST_STREAKY = 0.01  # scaled residual


def judge(history: History, verdict: Verdict) -> pd.DataFrame:
    """A row for each output: its `observations`, its `loss`, the `floor`, and their `ratio`.

    `above` says that chance cannot explain the ratio. Where no noise is known the floor is NaN,
    and `streaky` says that neighbouring residuals are more alike than independent errors are.
    """
    goal = history.goal
    assert isinstance(goal, Observations)
    groups = goal.groups
    sizes = groups.sizes
    mean = np.full(len(goal.offset), np.nan) if verdict.outcome is None else verdict.outcome
    runs = history.outcomes[np.isin(history.ids, verdict.runs)]
    with np.errstate(all="ignore"):
        squares = groups.sum(mean**2)
        expected, chance = np.full((2, len(sizes)), np.nan)
        if len(runs) > 1 or (len(runs) and history.deterministic):
            stated = _stated_variance(goal, mean, np.asarray(history.scale))
            expected, chance = _test(squares, _spread(runs, history), stated, groups)
        serial = groups.lagged(mean[None], np.ones(1)) * sizes / squares
    loss, floor = np.sqrt(squares / sizes), np.sqrt(expected / sizes)
    floor[floor < 1e-3 * EXACT] = np.nan
    table = pd.DataFrame(
        {"observations": sizes, "loss": loss, "floor": floor, "ratio": loss / floor},
        pd.Index(goal.slices, name="output"),
    )
    return table.assign(
        above=(chance < _FALSE_ALARM / len(sizes)) & (table["ratio"] > _LEAST_EXCESS),
        streaky=np.isnan(floor) & (serial * np.sqrt(sizes) > _STREAK) & (loss > _LEAST_STREAKY),
    )


def pooled(outputs: pd.DataFrame, column: str) -> float:
    """The root mean square of a column of `judge`, over all observations."""
    return float(np.sqrt(np.average(outputs[column] ** 2, weights=outputs["observations"])))


def _spread(runs: Array, history: History) -> Array:
    """Rows whose products sum to the simulator's part of C."""
    if history.deterministic:
        return np.zeros((2, runs.shape[1]))
    used = runs[:_MOST_REPLICATES]
    return (used - used.mean(axis=0)) * np.sqrt((1 + 1 / len(runs)) / (len(used) - 1))


def _stated_variance(goal: Observations, mean: Array, scale: Array) -> Array:
    errors, count = ErrorModel(goal, scale), max(_NOISE_DRAWS, 20_000 // len(mean))
    fitted = np.tile(goal.restore(mean, scale), (count, 1))
    settings = errors.settings_at(np.zeros((1, len(errors.labels))))
    return (errors.observe(fitted, settings, np.random.default_rng(0)) / scale).var(axis=0, ddof=1)


def _test(squares: Array, spread: Array, stated: Array, groups: Groups) -> tuple[Array, Array]:
    """For each output tr(C), and the chance of `squares` or more."""
    own = (spread**2).sum(axis=0)
    trace = groups.sum(own + stated)
    estimated = sum(groups.sum(a * b) ** 2 for a, b in product(spread, spread))
    freedom = trace**2 / (estimated + groups.sum(stated * (stated + 2 * own)))
    certainty = np.minimum(trace**2 * (len(spread) - 1) / estimated, 1e9)
    return trace, special.fdtrc(freedom, certainty, squares / trace)
