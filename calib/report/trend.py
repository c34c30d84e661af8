"""Whether a search was still gaining when it ended."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from calib.records.history import History

_LEAST_RUNS = 9
_WORTHWHILE = 0.01  # of the loss, or of its spread over the runs if that is less
_NEGLIGIBLE = 1e-5  # of the spread; a loss that tends to zero gains one per cent for ever
_LUCK = 1.5  # standard deviations of one run


@dataclass(frozen=True)
class Trend:
    """The last `runs` took the lowest loss from `before` to `after`: `gaining` if not by luck."""

    runs: int
    before: float
    after: float
    gaining: bool


def trend(history: History, progress: pd.DataFrame) -> Trend | None:
    """The last third of the search and what followed it, against the rest. None if too short."""
    own = progress[progress["id"].isin(history.ids[history.inside])]
    own = own[own["run_kind"] != "baseline"]
    searched = int((own["run_kind"] != "confirmation").sum())
    if searched < _LEAST_RUNS:
        return None
    losses, split = own["loss"].to_numpy(), 2 * searched // 3
    before, after = losses[:split].min(), losses.min()
    spread = np.quantile(losses, 0.9) - after
    bar = max(_WORTHWHILE * min(abs(before), spread), _NEGLIGIBLE * spread, _LUCK * _noise(history))
    return Trend(len(losses) - split, before, after, bool(before - after > bar))


def _noise(history: History) -> float:
    """The standard deviation of the loss at the most often repeated point, the best among ties."""
    points = pd.Series(history.losses).groupby(history.sites).agg(["size", "mean", "std"])
    chosen = points.sort_values(["size", "mean"], ascending=[False, True]).iloc[0]
    return float(chosen["std"]) if chosen["size"] > 1 else 0.0
