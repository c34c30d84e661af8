"""Scores and box plots of held-out predictions, as `compare` returns them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PREDICTION_COLUMNS = [
    "model",
    "fold",
    "row",
    "output",
    "actual",
    "predicted",
    "std",
    "relative_error",
]
SCORES = [
    "spearman",
    "kendall",
    "spearman_best_tenth",
    "mean_abs_error",
    "max_abs_error",
    "mean_error",
    "sd_error",
    "q1_error",
    "median_error",
    "q3_error",
    "iqr_error",
    "rmse",
    "coverage",
]
_Z95 = stats.norm.ppf(0.975)
_FEWEST_TO_RANK = 3


def score_predictions(predictions: pd.DataFrame, *, maximize: bool = False) -> pd.DataFrame:
    """A row of scores for each model in `predictions`, or in any selection of its rows.

    The `*_error` columns describe the relative error in per cent, as in Jian et al. (2017), and
    skip runs whose true value is zero; `rmse` is in the units of y. `coverage` is the share of
    runs inside the 95% normal interval. With several outputs, rank correlations are averaged
    over those that vary, and the rest are pooled. A score that is not defined is NaN.
    """
    _check(predictions, "model", "output", "actual", "predicted", "std", "relative_error")
    scores = {
        name: _score(rows, maximize) for name, rows in predictions.groupby("model", sort=False)
    }
    return pd.DataFrame(list(scores.values()), pd.Index(scores, name="model"), SCORES, dtype=float)


def plot_errors(predictions: pd.DataFrame, ax: "Axes | None" = None) -> "Axes":
    """A box plot of each model's `relative_error`, like Figures 9 and 10 of Jian et al. (2017)."""
    import matplotlib.pyplot as plt

    _check(predictions, "model", "relative_error")
    errors = predictions.dropna(subset="relative_error").groupby("model", sort=False)
    if not errors.ngroups:
        raise ValueError(
            "There are no relative errors to plot: every model failed, or all y are 0."
        )
    if ax is None:
        ax = plt.subplots(layout="constrained")[1]
    ax.axhline(0, color="0.8", linewidth=1)
    ax.boxplot([rows["relative_error"] for _, rows in errors], flierprops={"marker": "."})
    ax.set_xticklabels([str(name) for name, _ in errors], parse_math=False)
    ax.set_ylabel("Relative error on held-out runs (%)")
    return ax


def _check(predictions: pd.DataFrame, *columns: str) -> None:
    if missing := [name for name in columns if name not in getattr(predictions, "columns", ())]:
        raise ValueError(
            f"The predictions lack the columns {missing}; give the second of the two tables from "
            "compare(..., return_predictions=True)."
        )


def _score(rows: pd.DataFrame, maximize: bool) -> list[float]:
    pairs = rows[["actual", "predicted"]].to_numpy(float).T
    outputs = [pairs[:, positions] for positions in rows.groupby("output").indices.values()]
    error, miss = rows["relative_error"], rows["predicted"] - rows["actual"]
    q1, median, q3 = error.quantile([0.25, 0.5, 0.75])
    return [
        _rank_correlation(stats.spearmanr, outputs),
        _rank_correlation(stats.kendalltau, outputs),
        _rank_correlation(stats.spearmanr, [_best_tenth(part, maximize) for part in outputs]),
        *(error.abs().mean(), error.abs().max(), error.mean(), error.std()),
        *(q1, median, q3, q3 - q1),
        np.sqrt((miss**2).mean()),
        (miss.abs() <= _Z95 * rows["std"])[rows["std"].notna()].mean(),
    ]


def _best_tenth(pairs: np.ndarray, maximize: bool) -> np.ndarray:
    """The (actual, predicted) pairs whose true values are best, with all that tie for last."""
    cost = -pairs[0] if maximize else pairs[0]
    return pairs[:, cost <= np.sort(cost)[(len(cost) - 1) // 10]]


def _rank_correlation(measure: Callable[..., Any], outputs: list[np.ndarray]) -> float:
    """A model that predicts one value for runs that differ has ranked nothing, and scores 0."""
    values = [
        measure(actual, predicted).statistic if np.ptp(predicted) else 0
        for actual, predicted in outputs
        if len(actual) >= _FEWEST_TO_RANK and np.ptp(actual)
    ]
    return float(np.mean(values)) if values else np.nan
