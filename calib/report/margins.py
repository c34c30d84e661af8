"""What draws from the posterior say of each parameter and each pair, beside the prior."""

import numpy as np
import pandas as pd

from calib.support.arrays import Array

_ENDS = 0.05, 0.95
_WIDE = 0.7  # of the prior's width: the data have not even halved the variance
_AS_WIDE = 0.9  # whatever the shape
_ALIKE = 0.7  # the probability that the posterior shares with the prior
_VALLEY = 0.05  # of the prior's density
_LEAST_MODE = 0.1  # of the posterior
_BINS = 10
_MOST_PAIRS = 100


def margins(draws: pd.DataFrame, prior: pd.DataFrame) -> pd.DataFrame:
    """A row for each parameter: the `median`, and the 90% interval from `low` to `high`.

    `start` and `end` are the shares of the prior below those ends, and `width` is their distance
    beside that of the prior's own interval. A posterior is `undetermined` if it is wide and
    resembles the prior, and `split` if a gap parts it.
    """
    rows = [_margin(draws[name].to_numpy(float), prior[name].to_numpy(float)) for name in draws]
    return pd.DataFrame(rows, pd.Index(draws.columns, name="parameter"))


def pairs(draws: pd.DataFrame) -> pd.DataFrame:
    """The pairs `first` and `second` with the strongest rank `correlation`, strongest first."""
    ranks = draws.loc[:, draws.nunique() > 1].rank()
    scores = ((ranks - ranks.mean()) / ranks.std(ddof=0)).to_numpy()
    first, second = np.triu_indices(scores.shape[1], 1)
    correlation = (scores.T @ scores)[first, second] / len(scores)
    top = np.argsort(-abs(correlation), kind="stable")[:_MOST_PAIRS]
    names = {"first": ranks.columns[first[top]], "second": ranks.columns[second[top]]}
    return pd.DataFrame(names | {"correlation": correlation[top]})


def _margin(values: Array, prior: Array) -> dict[str, float | bool]:
    low, median, high = np.quantile(values, [_ENDS[0], 0.5, _ENDS[1]], method="inverted_cdf")
    levels, counts = np.unique(prior, return_counts=True)
    below = (counts.cumsum() - counts / 2) / len(prior)
    places, usual = np.interp(values, levels, below), np.interp(prior, levels, below)
    start, end = np.quantile(places, _ENDS)
    width = (end - start) / (np.ptp(np.quantile(usual, _ENDS)) or 1.0)
    now, before = (np.histogram(one, _BINS, (0, 1))[0] / len(one) for one in (places, usual))
    alike = width >= _WIDE and np.minimum(now, before).sum() >= _ALIKE
    gaps = (now < _VALLEY * before) & (abs(now.cumsum() - 0.5) < 0.5 - _LEAST_MODE)
    split = bool(gaps.any() and not alike)
    undetermined = bool(alike or (width >= _AS_WIDE and not split))
    interval = {"median": median, "low": low, "high": high, "start": start, "end": end}
    return interval | {"width": width, "undetermined": undetermined, "split": split}
