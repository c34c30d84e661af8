"""The numbers behind a report."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

import surrogates
from calib.analysis import summary
from calib.analysis.comparison import comparison
from calib.analysis.directions import Directions, directions
from calib.analysis.fidelity import fidelity
from calib.inference.threshold import by_threshold
from calib.problem.goals.observations import Observations
from calib.problem.space.space import flatten
from calib.report import failures, floor, margins
from calib.report.trend import Trend, trend

if TYPE_CHECKING:
    from calib.analysis.record import Record

DRAWS = 1000  # as many as `predict` takes, so that the two share them

_RUNS_TO_SETTLE = 5  # for each parameter, and for one more
_LEAST_NOISY_RUNS = 20
_MOST_PRIOR_VALUES = 50_000


class Evidence:
    """A result's tables, each computed when first read. One that the runs cannot give is None.

    Attributes:
        brief: Whether the runs are too few to blame the model for a misfit.
        missing: By table, the reason why it is None.
        names: The values that were searched, as in the columns of `runs`.
    """

    def __init__(self, result: Record) -> None:
        self.result, self.history = result, result.history
        self.calibrating = isinstance(result.history.goal, Observations)
        self.by_threshold = by_threshold(result.settings["method"])
        least = _RUNS_TO_SETTLE * (self.history.space.dimension + 1)
        self.brief = len(self.history) < max(
            least, 0 if self.history.deterministic else _LEAST_NOISY_RUNS
        )
        self.missing: dict[str, str] = {}
        self.names = list(self._searched(self.history.space.decode(self.history.space.origin)))

    @cached_property
    def draws(self) -> pd.DataFrame | None:
        """Draws from the posterior, with a column for each searched value."""
        return self._attempt("draws", lambda: self.result.inference.table(DRAWS)[self.names])

    @cached_property
    def prior(self) -> pd.DataFrame:
        """Draws from the prior, in the same form."""
        space = self.history.space
        count = int(np.clip(_MOST_PRIOR_VALUES // space.dimension, 100, 2000))
        points = space.sample(np.random.default_rng(0), count)
        # Evenly spaced margins give the prior's quantiles from few draws.
        levels = (points.argsort(axis=0).argsort(axis=0) + 0.5) / count
        even = np.where(space.normal, 0.5 + space.spread * ndtri(levels), levels)
        for columns, _ in space.allocations:
            even[:, columns] = points[:, columns]
        return pd.DataFrame([self._searched(space.decode(point)) for point in space.snap(even)])

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """Each parameter's `best` value, whether that is `at_bound`, and its `margins`.

        A best value is `astray` if the posterior leaves it out, which chance would not do.
        """
        table = pd.DataFrame(index=pd.Index(self.names, name="parameter"))
        table["best"] = pd.Series(self._searched(self.result.best), dtype=object)
        table["at_bound"] = table.index.isin(summary.at_bounds(self.result))
        if self.draws is None:
            return table
        best, tail = table["best"].to_numpy(float), 0.005 / len(table)
        low, high = np.quantile(self.draws.to_numpy(float), [tail, 1 - tail], axis=0)
        slack = 0.02 * (high - low)  # no draw lies exactly on a bound
        table["astray"] = (best < low - slack) | (best > high + slack)
        return table.join(margins.margins(self.draws, self.prior))

    @property
    def set_apart(self) -> int:
        """Runs that count towards `best` and not the posterior, as die-outs do."""
        sampled = self.draws is not None and not self.by_threshold
        return self.result.inference.likelihood.set_apart if sampled else 0

    @cached_property
    def pairs(self) -> pd.DataFrame | None:
        """The most strongly correlated pairs of parameters."""
        return None if self.draws is None else margins.pairs(self.draws)

    @cached_property
    def fit(self) -> pd.DataFrame:
        """`fit_table`, with `low` and `high` from `predict` where there is a posterior."""
        table = self.result.fit_table().assign(scale=self.history.scale)
        if self.draws is None:
            return table
        bands = self.result.predict(0.9)
        return table.assign(low=bands["low"], high=bands["high"])

    @cached_property
    def outputs(self) -> pd.DataFrame:
        """`floor.judge`, worst first, and whether the posterior's own test left each `unmatched`.

        That test is of the surrogate's best fit, and sees a wrong shape within a wide noise.
        `in_band` is the share of observations within the bands of `fit`.
        """
        assert self.result.verdict is not None
        table = floor.judge(self.history, self.result.verdict)
        tested = self.draws is not None and not self.brief
        table["unmatched"] = tested and self.result.inference.likelihood.misfit.unmatched
        inside = self.fit["observed"].between(self.fit["low"], self.fit["high"])
        shares = inside.groupby(self.fit["output"]).mean()
        table["in_band"] = np.nan if self.draws is None else shares
        return table.sort_values(["above", "unmatched", "ratio", "loss"], ascending=False)

    @cached_property
    def narrowing(self) -> float | None:
        """Roughly the share by which intervals would narrow if the mean and noise were known."""
        if self.draws is None or self.by_threshold:
            return None
        return float(1 - (1 + self.result.inference.likelihood.widening) ** -0.5)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        return comparison(self.result)

    @cached_property
    def directions(self) -> Directions:
        return directions(self.result)

    @cached_property
    def notes(self) -> list[str]:
        """The first of the summary's notes, which no finding covers."""
        result = self.result
        fell_back = bool(result.verdict and result.verdict.fell_back)
        count = len(summary.stored_notes(result.settings)) + fell_back
        return summary.notes(result)[:count] if count else []

    @cached_property
    def trend(self) -> Trend | None:
        return trend(self.history, self.result.progress_table())

    @cached_property
    def fidelity(self) -> tuple[pd.DataFrame, pd.DataFrame] | None:
        """The scores and the held-out predictions, as `surrogates.compare` gives them."""
        models = {
            "Gaussian process": surrogates.GaussianProcess(tuning_runs=100),
            "linear": surrogates.Linear(),
        }
        return self._attempt(
            "fidelity", lambda: fidelity(self.result, models, return_predictions=True)
        )

    @cached_property
    def failures(self) -> pd.DataFrame:
        return failures.causes(self.result.records)

    def _searched(self, params: dict[str, Any]) -> dict[str, Any]:
        fixed = self.history.space.fixed
        return dict(flatten({name: value for name, value in params.items() if name not in fixed}))

    def _attempt(self, name: str, compute: Callable[[], Any]) -> Any:
        try:
            return compute()
        except ValueError as refusal:
            self.missing[name] = str(refusal)
            return None
