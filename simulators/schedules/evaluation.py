"""Compare fitted generators with the true days of people whom they have not seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.stats import wasserstein_distance

from .._checks import check_choice, unknown, whole_number
from . import plots
from .days import Days
from .diaries import Diaries, check_diaries
from .generator import Generator
from .levels import levels_in, read_levels
from .matching import Smoothed
from .plots import OBSERVED
from .scores import SCORES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

AGE_BANDWIDTH = 4.0  # years: the standard deviation of the Gaussian kernel


@dataclass(frozen=True, eq=False)
class Comparison:
    """`scores` has a row for each generator, best energy score first; lower is better throughout.

    | Column | Meaning |
    |---|---|
    | energy, l1, l2 | weighted mean over people, on minutes by activity |
    | energy_gap, gap_error | how far behind the best, and the standard error of that difference |
    | chain_length | Wasserstein distance between the distributions of episodes a day |
    | time_of_day | total variation between shares of activities, averaged over the day's minutes |
    | age_curves | root mean square distance between the curves by age and sex, in minutes |

    The other tables are tidy, with the true days as the generator "observed". Each has a plot,
    which takes the names of the generators to draw, and by default draws the best five.
    """

    scores: pd.DataFrame
    chain_lengths: pd.DataFrame
    time_of_day: pd.DataFrame
    age_curves: pd.DataFrame
    smoothing: pd.DataFrame

    def plot_scores(self, score: str = "energy", ax: "Axes | None" = None) -> "Axes":
        """A bar for each generator, of any column of `scores`."""
        check_choice("score", score, self.scores.columns)
        return plots.bars(self.scores[score].dropna(), ax)

    def plot_chain_lengths(self, *generators: str, ax: "Axes | None" = None) -> "Axes":
        """The share of people with each number of episodes in their day."""
        table = self._pick(self.chain_lengths, generators)
        ax = plots.lines(table, "episodes", "share", ax)
        ax.set(xlabel="Episodes in the day", ylabel="Share of people")
        ax.set_xlim(0, 1.25 * table["episodes"][table["share"] > 0.002].max())
        return ax

    def plot_time_of_day(self, activity: str, *generators: str, ax: "Axes | None" = None) -> "Axes":
        """The share of people doing `activity` at each minute."""
        table = self._pick(self.time_of_day, generators, activity)
        ax = plots.clock_axis(plots.lines(table, "elapsed", "share", ax))
        ax.set(ylabel="Share of people", title=activity)
        return ax

    def plot_age_curves(self, activity: str, *generators: str, ax: "Axes | None" = None) -> "Axes":
        """Mean minutes a day of `activity`, by age and sex."""
        table = self._pick(self.age_curves, generators, activity)
        ax = plots.lines(table, "age", "minutes", ax, style="sex")
        ax.set(xlabel="Age", ylabel="Minutes a day", title=activity)
        return ax

    def plot_smoothing(
        self, *generators: str, score: str = "energy", ax: "Axes | None" = None
    ) -> "Axes":
        """The cross-validated score at each number of neighbours or leaf size."""
        check_choice("score", score, SCORES)
        ax = plots.lines(self._pick(self.smoothing, generators), "smoothing", score, ax)
        ax.set(xscale="log", xlabel="Neighbours, or diaries in a leaf")
        ax.set_ylabel(f"Cross-validated {score} (minutes)")
        return ax

    def _pick(
        self, table: pd.DataFrame, generators: tuple[str, ...], activity: str | None = None
    ) -> pd.DataFrame:
        if table.empty:
            raise ValueError(
                "There is nothing to draw: curves by age need an `age` feature, and smoothing a "
                "generator that was cross-validated."
            )
        available = [name for name in self.scores.index if name in set(table["generator"].unique())]
        for name in set(generators) - set(available):
            raise ValueError(unknown("curve for", name, available, listed=30))
        if activity is not None:
            if activity not in (known := list(table["activity"].unique())):
                raise ValueError(unknown("activity", activity, known, listed=20))
            table = table[table["activity"] == activity]
        return table[table["generator"].isin([OBSERVED, *(generators or available[:5])])]


def compare(
    generators: Mapping[str, Generator], held_out: Diaries, *, draws: int = 20, seed: int = 0
) -> Comparison:
    """Have each fitted generator give every held-out person `draws` days, and score them."""
    draws = whole_number("draws", draws, 2)
    check_diaries(held_out)
    if not isinstance(generators, Mapping) or not generators or OBSERVED in generators:
        raise ValueError(
            f"generators is {generators!r}; give a mapping of names other than {OBSERVED!r} to "
            "fitted generators."
        )
    truth, weights = held_out.days.totals(), held_out.weights
    views = {OBSERVED: _views(held_out.days, truth[None], held_out)}
    people = held_out.people.iloc[np.tile(np.arange(len(held_out)), draws)]
    rows, energy = {}, {}
    for name, generator in generators.items():
        generator.require_same_activities(held_out)
        days = generator.generate(people, seed)
        totals = None if days.minutes is None else days.totals().reshape(draws, *truth.shape)
        views[name] = _views(days, totals, held_out)
        rows[name] = _distances(views[name], views[OBSERVED])
        if totals is not None:
            each = {score: function(totals, truth) for score, function in SCORES.items()}
            rows[name] |= {score: np.average(x, weights=weights) for score, x in each.items()}
            energy[name] = each["energy"]
        if isinstance(generator, Smoothed) and len(generator.validation):
            views[name]["smoothing"] = generator.validation
    kinds = ("chain_lengths", "time_of_day", "age_curves", "smoothing")
    return Comparison(_ranked(rows, energy, weights), *(_tidy(views, kind) for kind in kinds))


def _views(days: Days, totals: np.ndarray | None, held_out: Diaries) -> dict[str, pd.DataFrame]:
    weights = np.resize(held_out.weights, len(days))
    shares = np.bincount(days.lengths, weights / weights.sum())
    views = {"chain_lengths": pd.DataFrame({"share": shares}).rename_axis("episodes")}
    if totals is not None:
        clock = pd.DataFrame(days.time_of_day(weights), columns=days.activities).stack()
        views["time_of_day"] = clock.rename_axis(["elapsed", "activity"]).to_frame("share")
        age = held_out.people.get("age")
        if age is not None and pd.api.types.is_numeric_dtype(age) and age.notna().any():
            views["age_curves"] = _age_curves(totals.mean(axis=0), held_out)
    return views


def _age_curves(minutes: np.ndarray, diaries: Diaries) -> pd.DataFrame:
    """Kernel-weighted mean minutes at each year of age, by sex and activity."""
    age = diaries.people["age"].to_numpy(float, na_value=np.nan)
    grid = np.unique(age[np.isfinite(age)].round())
    sex = diaries.people.get("sex", pd.Series(np.nan, diaries.people.index)).where(np.isfinite(age))
    levels = levels_in("sex", sex)
    codes = read_levels("sex", levels, sex) if levels else np.zeros(len(age))
    curves = {}
    for code, level in enumerate(levels or ["all"]):
        rows = (codes == code) & np.isfinite(age)
        kernel = np.exp(-0.5 * ((grid[:, None] - age[rows]) / AGE_BANDWIDTH) ** 2)
        kernel *= diaries.weights[rows]
        means = kernel @ minutes[rows] / kernel.sum(axis=1, keepdims=True)
        curves[level] = pd.DataFrame(means, grid, diaries.days.activities).stack()
    return pd.concat(curves, names=["sex", "age", "activity"]).to_frame("minutes")


def _distances(made: dict[str, pd.DataFrame], true: dict[str, pd.DataFrame]) -> dict[str, float]:
    a, b = made["chain_lengths"]["share"], true["chain_lengths"]["share"]
    distances = {"chain_length": wasserstein_distance(a.index, b.index, a, b)}
    if "time_of_day" in made:
        gaps = (made["time_of_day"] - true["time_of_day"])["share"].abs()
        distances["time_of_day"] = gaps.groupby("elapsed").sum().mean() / 2
    if "age_curves" in made:
        gaps = (made["age_curves"] - true["age_curves"])["minutes"]
        distances["age_curves"] = (gaps**2).mean() ** 0.5
    return distances


def _ranked(
    rows: dict[str, dict[str, float]], energy: dict[str, np.ndarray], weights: np.ndarray
) -> pd.DataFrame:
    columns = ["energy", "energy_gap", "gap_error", "l1", "l2"]
    columns += ["chain_length", "time_of_day", "age_curves"]
    scores = pd.DataFrame.from_dict(rows, orient="index").reindex(columns=columns)
    scores = scores.sort_values("energy", kind="stable").rename_axis("generator")
    share = weights / weights.sum()
    for name, each in energy.items():
        gap = each - energy[scores.index[0]]
        error = np.linalg.norm(share * (gap - share @ gap))
        scores.loc[name, ["energy_gap", "gap_error"]] = share @ gap, error
    return scores


def _tidy(views: dict[str, dict[str, pd.DataFrame]], kind: str) -> pd.DataFrame:
    tables = {name: view[kind] for name, view in views.items() if kind in view}
    return pd.concat(tables, names=["generator"]).reset_index() if tables else pd.DataFrame()
