"""Observations that stand apart and dominate the misfit, as codes for missing values do."""

import numpy as np
import pandas as pd

from calib.problem.goals.error_model import ErrorModel
from calib.support.arrays import Array

_LEAST_ENTRIES = 5  # among which one can stand apart; shorter outputs are searched together
_MOST_OUTPUTS = 20  # the worst fitted
_GAP = 5  # times the next largest
_BEYOND_NOISE = 5  # standard deviations
_BEYOND_DATA = 3  # standard deviations of the other data, where no noise is stated
_SMALL_COUNT = 10  # up to which a count among zeros is no surprise
_MOST_APART = 0.2  # of an output's entries, or up to half if they all hold one value


def dominating(errors: ErrorModel, outcome: Array, settings: Array) -> pd.DataFrame:
    """A row for each: its `output`, `index`, what was `observed`, and its `share` of the misfit.

    Shares are of its own output's squared residuals, and together they exceed a half.
    """
    goal, groups = errors.goal, errors.goal.groups
    with np.errstate(all="ignore"):
        sizes = np.nan_to_num(abs(errors.deviates(outcome[None], settings)[0])).clip(max=1e100)
    long, stated = groups.sizes >= _LEAST_ENTRIES, ~errors.unstated
    worst = np.argsort(-groups.mean(outcome**2) * long)[: min(_MOST_OUTPUTS, long.sum())]
    parts = [(groups.starts[at] + np.arange(groups.sizes[at]), True) for at in worst if long[at]]
    parts.append((np.flatnonzero(groups.spread(~long) & stated), False))
    shares = np.zeros(len(sizes))
    for entries, same_units in parts:
        if len(entries) < _LEAST_ENTRIES:
            continue
        size, observed = sizes[entries], goal.offset[entries]
        missed = abs(outcome * errors.scale)[entries]
        apart = _above_a_gap(size, observed)
        if same_units:  # a fit that was dragged towards them leaves no gap in its residuals
            distance = abs(observed - np.median(observed))
            apart |= _above_a_gap(distance, observed) & (missed > distance / 2)
        if stated[entries[0]]:
            apart &= size > _BEYOND_NOISE
        else:
            counts = (observed == observed.round()).all()
            apart &= missed > max(_BEYOND_DATA * observed[~apart].std(), counts * _SMALL_COUNT)
        if (size[apart] ** 2).sum() > (size**2).sum() / 2:
            shares[entries] = apart * size**2 / (size**2).sum()
    if not shares.any():
        return pd.DataFrame(columns=["output", "index", "observed", "share"])
    return goal.table().assign(share=shares)[shares > 0].reset_index(drop=True)


def _above_a_gap(sizes: Array, observed: Array) -> Array:
    order = np.argsort(-sizes, kind="stable")
    ranked, counts = sizes[order], np.arange(1, len(sizes))
    one_value = np.logical_and.accumulate(observed[order] == observed[order[0]])[:-1]
    few = counts <= np.where(one_value, (len(sizes) - 1) // 2, _MOST_APART * len(sizes))
    gaps = few & (ranked[:-1] > _GAP * ranked[1:])
    apart = np.zeros(len(sizes), bool)
    apart[order[: counts[gaps].max(initial=0)]] = True
    return apart
