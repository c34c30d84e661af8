"""How far each output's mean at the best point is from the data, beside what noise would give.

If the data were one more run at that point, with the stated noise on top, the mean of k runs would
differ from them with variance S (1 + 1/k) + v, where S is the simulator's and v the stated noise's.
"""

import numpy as np
import pandas as pd
from scipy import special

from calib.problem.goals.error_model import ErrorModel
from calib.records.history import History
from calib.records.verdict import Verdict
from calib.support.arrays import Array

EXACT = 1e-6  # a scaled residual that counts as none
NEAR = 1.5  # times the floor; a fit further off is never said to be at it

_NOISE_DRAWS = 200_000  # for all observations together
_FAR_BELOW = 0.5  # of the stated noise
_BY_CHANCE = 0.001  # that errors of the stated size come out so small


def judge(history: History, verdict: Verdict, errors: ErrorModel, settings: Array) -> pd.DataFrame:
    """A row for each output: its `observations`, its `loss`, the `floor`, and their `ratio`.

    Where no noise is known the floor is NaN. `learned` says that the noise's size was taken from
    these very residuals. `settings` (1, s) are the learned ones, or NaN.
    """
    goal, groups = errors.goal, errors.goal.groups
    mean = np.full(len(goal.offset), np.nan) if verdict.outcome is None else verdict.outcome
    runs = history.outcomes[np.isin(history.ids, verdict.runs)]
    learned, variance = _is_sized_by_data(errors), np.full(len(mean), np.nan)
    with np.errstate(all="ignore"):
        if len(runs) > 1 or (len(runs) and history.deterministic):
            variance = _stated_variance(errors, mean, settings)
            if not history.deterministic:
                variance += runs.var(axis=0, ddof=1) * (1 + 1 / len(runs))
        measured = _measured(errors)
        loss, floor = np.sqrt(groups.sum(measured * [mean**2, variance]) / groups.sizes)
    floor[(floor < 1e-3 * EXACT) | (learned & np.isnan(settings).any())] = np.nan
    columns = {"observations": groups.sizes, "loss": loss, "floor": floor, "ratio": loss / floor}
    return pd.DataFrame(columns | {"learned": learned}, pd.Index(goal.slices, name="output"))


def pooled(outputs: pd.DataFrame, column: str) -> float:
    """The root mean square of a column of `judge`, over all observations."""
    return float(np.sqrt(np.average(outputs[column] ** 2, weights=outputs["observations"])))


def shortfall(errors: ErrorModel, outcome: Array, absorbed: float) -> float | None:
    """The residuals' size as a share of the stated noise, if the data's own errors cannot be so.

    Under a right prior, each direction that the data determine takes one degree of freedom from
    the residuals at the mode. `absorbed` counts those.
    """
    goal = errors.goal
    stated = goal.noise_given & ~goal.of_mean & ~_is_sized_by_data(errors)
    # A count of zero is often matched exactly.
    entries = goal.groups.spread(stated) & _measured(errors) & (goal.offset != 0)
    if not entries.any():
        return None
    settings = errors.settings_at(np.zeros((1, len(errors.labels))))
    residuals = errors.residuals(outcome[None], settings)[0]
    squares, count = float((residuals[entries] ** 2).sum()), int(entries.sum())
    free = count - absorbed
    if free < 3 or squares > _FAR_BELOW**2 * free or special.chdtr(free, squares) > _BY_CHANCE:
        return None
    return float(np.sqrt(squares / count))


def _is_sized_by_data(errors: ErrorModel) -> Array:
    parts = errors.parts.items()
    sized = {name for name, (error, _, _) in parts if error.learned.keys() - {"correlation"}}
    return np.array([name in sized for name in errors.goal.slices])


def _measured(errors: ErrorModel) -> Array:
    """Which observations are values, and not only known to be under a detection limit."""
    measured = np.ones(len(errors.scale), bool)
    for error, entries, _ in errors.parts.values():
        measured[entries] = ~error.censored
    return measured


def _stated_variance(errors: ErrorModel, mean: Array, settings: Array) -> Array:
    plain = np.nan_to_num(errors.goal.normal_sd / errors.scale) ** 2
    if not errors.parts:
        return plain
    if np.isnan(settings).any():
        settings = errors.settings_at(np.zeros_like(settings))
    count = int(np.clip(_NOISE_DRAWS // len(mean), 4, 2000))
    fitted = np.tile(errors.goal.restore(mean, errors.scale), (count, 1))
    drawn = errors.observe(fitted, settings, np.random.default_rng(0)) / errors.scale
    return np.where(plain > 0, plain, drawn.var(axis=0, ddof=1))
