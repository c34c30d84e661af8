"""What draws from the posterior say of each parameter and each pair, beside the prior."""

import numpy as np
import pandas as pd

from calib.problem.space.priors import MultivariateNormal
from calib.problem.space.space import Space
from calib.support.arrays import Array

_ENDS = 0.05, 0.95
_WIDE = 0.7  # of the prior's width: the data have not even halved the variance
_AS_WIDE = 0.9  # whatever the shape
_ALIKE = 0.7  # the probability that the posterior shares with the prior
_VALLEY = 0.05  # of the prior's density
_LEAST_MODE = 0.1  # of the posterior
_UNTOUCHED = 1.3  # times the prior's precision of an entry, given the others
_CARRIED = 0.2  # of the prior's width; under that, the neighbours determine an entry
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


def inherited(space: Space, draws: pd.DataFrame, widths: pd.Series) -> pd.Series:
    """Which entries of a correlated normal prior the data narrow only through the other entries.

    Given those, such an entry is as free as it was: a knot of a random walk past the last datum.
    """
    found, labels = pd.Series(False, draws.columns), space.labels()
    for block in space.blocks:
        prior, entries = block.parameter, labels[block.columns]
        if isinstance(prior, MultivariateNormal) and 1 < len(entries) <= len(draws) // 5:
            unbiased = (len(draws) - len(entries) - 2) / (len(draws) - 1)
            precision = np.linalg.pinv(draws[entries].cov()).diagonal() * unbiased
            found[entries] = precision < _UNTOUCHED * np.linalg.inv(prior.covariance).diagonal()
    return found & (widths > _CARRIED)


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
