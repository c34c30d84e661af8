"""Quantiles in the hubverse's format for model output.

A row has the task's ids, which each hub chooses, and then `output_type`, `output_type_id` and
`value`. The ids here have the names that the FluSight and COVID-19 hubs use.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from calib.analysis.forecasting.paths import Paths
from calib.problem.goals.outputs import TIMES, name_key
from calib.support.arrays import Array

LAST_COLUMNS = ["output_type", "output_type_id", "value"]


def rows(paths: Paths, levels: Array, ids: Mapping[str, Any], reference: Any) -> pd.DataFrame:
    """`reference` is the time of horizon zero; by default that of the latest fitted observation."""
    tasks = pd.DataFrame(dict(ids), range(len(paths.index)))
    clock, times = time_of(paths)
    for at, name in enumerate(paths.index.names if paths.shape else ()):
        if at != clock:
            tasks[str(name or "index")] = list(paths.index.get_level_values(at))
    if times is not None:
        tasks = tasks.assign(**_horizons(times, reference))
    quantiles = paths.quantiles(levels)
    return (
        tasks.loc[tasks.index.repeat(len(levels))]
        .assign(output_type="quantile", output_type_id=np.tile(levels, len(tasks)))
        .assign(value=quantiles.T.ravel())
        .dropna(subset="value")
    )


def time_of(paths: Paths) -> tuple[int | None, pd.Index | None]:
    """Which level of the labels is time, and its values as numbers or as end dates."""
    index = paths.index
    for at in range(index.nlevels if len(paths.shape) == 1 else 0):
        level = index.get_level_values(at)
        iso = level.inferred_type == "string" and re.fullmatch(r"\d{4}-\d\d-\d\d", level[0])
        if iso or level.dtype.kind == "M" or level.inferred_type == "date":
            return at, _ends(pd.to_datetime(level).tz_localize(None), paths.period)
        named = name_key(level.name) in TIMES or (level.name is None and index.nlevels == 1)
        if named and level.dtype.kind in "iuf":
            return at, level
    return None, None


def _ends(times: pd.DatetimeIndex, period: str | None) -> pd.Index:
    """If the times start such periods, the last day of each. A part of a day keeps its start."""
    if period is None or not ((periods := times.to_period(period)).start_time == times).all():
        return times
    ends = periods.end_time.normalize()
    return times.where(times > ends, ends)


def latest_observed(paths: Mapping[str, Paths], dated: bool) -> Any:
    """Among the outputs that are labelled by dates, or else by numbers. None if there is none."""
    found = [(time_of(one)[1], np.isfinite(one.data)) for one in paths.values()]
    ends = [
        times[seen].max()
        for times, seen in found
        if times is not None and seen.any() and (times.dtype.kind == "M") == dated
    ]
    return max(ends, default=None)


def _horizons(times: pd.Index, reference: Any) -> dict[str, Any]:
    """Horizons count the output's own usual step."""
    dated = times.dtype.kind == "M"
    if reference is None and dated:
        raise ValueError("No fitted observation has a date, so pass reference_date.")
    offsets = (times - reference) / pd.Timedelta(days=1) if dated else times - (reference or 0.0)
    gaps = np.diff(np.unique(offsets))
    steps = np.asarray(offsets, float) / (np.median(gaps) if len(gaps) else 1)
    whole = np.floor(steps + 0.5).astype(int)
    horizon = whole if len(np.unique(whole)) == len(gaps) + 1 else steps
    if not dated:
        return {"horizon": horizon}
    ends = times.date if (times == times.normalize()).all() else times
    return {"horizon": horizon, "target_end_date": ends}
