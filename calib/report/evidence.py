"""The numbers behind a report."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from calib.analysis.comparison import comparison
from calib.analysis.directions import Directions, directions
from calib.analysis.tables import probabilities
from calib.inference.exact import ExactLikelihood
from calib.inference.threshold import by_threshold
from calib.problem.goals.error_model import ErrorModel
from calib.problem.goals.observations import Observations
from calib.report import bounds, failures, floor, margins, outliers, unstated
from calib.report.trend import Trend, trend
from calib.support.arrays import Array
from calib.support.flattening import flatten

if TYPE_CHECKING:
    from calib.analysis.record import Record
    from calib.inference.synthetic.likelihood import SyntheticLikelihood
    from calib.inference.validation import Reliability

DRAWS = 1000  # as many as `predict` takes, so that the two share them

_RUNS_TO_SETTLE = 5  # for each parameter, and for one more
_LEAST_NOISY_RUNS = 20
_LEAST_RIBBON = 4
_MOST_PRIOR_VALUES = 50_000


class Evidence:
    """A result's tables, each computed when first read. One that the runs cannot give is None.

    Args:
        fitting: Whether the emulator may be fitted. Without it, no finding speaks of the posterior.
        sampling: Whether the findings may draw from the posterior.

    Attributes:
        missing: By table, the reason why it is None.
        names: The numbers that were searched, as in the columns of `runs`. A `Choice` is none.
    """

    def __init__(self, result: Record, *, fitting: bool = True, sampling: bool = True) -> None:
        self.result, self.history = result, result.history
        self.calibrating = isinstance(result.history.goal, Observations)
        self.fitting, self.sampling = fitting and self.calibrating, sampling
        self.by_threshold = by_threshold(result.settings["method"])
        self.missing: dict[str, str] = {}
        self.names = list(self._searched(self.history.space.decode(self.history.space.origin)))

    @cached_property
    def likelihood(self) -> ExactLikelihood | SyntheticLikelihood | None:
        if not self.fitting:
            return None
        return self._attempt("likelihood", lambda: self.result.inference.likelihood)

    @property
    def reliability(self) -> Reliability | None:
        """None where it is not known here, as when the posterior needs code that a store lacks."""
        known = self.fitting and not self.result.settings.get("lost")
        return self.result.reliability if known else None

    @property
    def reliable(self) -> bool:
        return self.reliability is not None and self.reliability.reliable

    @property
    def measure(self) -> str:
        """What `result.loss` is. Of several objectives it is only the first, so that is named."""
        stated = self.result.settings["goal"].get("objective")
        return (
            "loss" if self.calibrating else stated[0] if isinstance(stated, list) else "objective"
        )

    @property
    def confirmed(self) -> bool:
        return bool(self.result.verdict and self.result.verdict.runs)

    @property
    def exact(self) -> bool:
        """Whether a real run matches the data."""
        return self.calibrating and self.confirmed and self.result.loss < floor.EXACT

    @property
    def brief(self) -> bool:
        """Whether the runs are too few to blame the model for a misfit."""
        least = _RUNS_TO_SETTLE * (self.history.space.dimension + 1)
        least = max(least, 0 if self.history.deterministic else _LEAST_NOISY_RUNS)
        return len(self.result.learned_from) < least and not self.reliable

    @cached_property
    def draws(self) -> pd.DataFrame | None:
        """Draws from the posterior, with a column for each searched value."""
        return self._attempt("draws", lambda: self.result.inference.table(DRAWS)[self.names])

    @cached_property
    def choices(self) -> pd.DataFrame | None:
        """The posterior probability of each value of each `Choice`."""
        wanted = self.history.space.choices and self.fitting and self.draws is not None
        return (
            probabilities(self.history.space, self.result.inference.points(DRAWS))
            if wanted
            else None
        )

    @cached_property
    def settings(self) -> pd.DataFrame:
        """A row for each learned setting of the noise: its `median`, from `low` to `high`."""
        inference, columns = self.result.inference, ["low", "median", "high"]
        ends = np.quantile(inference.draws(DRAWS)[1], [0.05, 0.5, 0.95], axis=0)
        return pd.DataFrame(ends.T, inference.errors.labels, columns)

    @cached_property
    def vectors(self) -> dict[str, list[str]]:
        """The names of the entries of each array that is long enough to have a shape."""
        fixed, best = self.history.space.fixed, self.result.best.items()
        return {
            name: [label for label, _ in flatten({name: value})]
            for name, value in best
            if name not in fixed and isinstance(value, np.ndarray) and value.size >= _LEAST_RIBBON
        }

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
        points = space.snap(even) if space.where is None else points
        return pd.DataFrame([self._searched(space.decode(point)) for point in points])

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """Each parameter's `best` value, whether that is `at_bound`, and its `margins`.

        A best value is `astray` if the posterior leaves it out, which chance would not do. One
        that is `undetermined` is also `inherited` if a dependent prior alone has narrowed it.
        """
        table = pd.DataFrame(index=pd.Index(self.names, name="parameter"))
        table["best"] = pd.Series(self._searched(self.result.best), dtype=object)
        table["at_bound"] = self.bounds["at_bound"].reindex(table.index, fill_value=False)
        if self.draws is None or table.empty:
            return table
        best, tail = table["best"].to_numpy(float), 0.005 / len(table)
        low, high = np.quantile(self.draws.to_numpy(float), [tail, 1 - tail], axis=0)
        slack = 0.02 * (high - low)  # no draw lies exactly on a bound
        table["astray"] = (best < low - slack) | (best > high + slack)
        table = table.join(margins.margins(self.draws, self.prior))
        table["inherited"] = margins.inherited(self.history.space, self.draws, table["width"])
        table["inherited"] &= ~table["undetermined"]
        return table.assign(undetermined=table["undetermined"] | table["inherited"])

    @cached_property
    def bounds(self) -> pd.DataFrame:
        # Errors of no known size take in any misfit, so none can be ruled out.
        misfits = self.calibrating and any(self.misfit["unmatched"] | self.misfit["floor"].isna())
        return bounds.judge(self.result, None if self.brief else self.likelihood, misfits)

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
    def misfit(self) -> pd.DataFrame:
        """`floor.judge`, worst first, and whether the one test of misfit left each `unmatched`.

        That test is of the emulator's best fit, and sees a wrong shape within a wide noise.
        `chance` is that of a misfit, or NaN if it was not tested.
        """
        assert self.result.verdict is not None
        table = floor.judge(self.history, self.result.verdict, self._errors, self._settings)
        tested = self.confirmed and not self.brief and not self.exact
        test = self.likelihood.misfit if tested and self.likelihood else None
        table["unmatched"], table["chance"] = (
            (test.unmatched, test.chance) if test else (False, np.nan)
        )
        return table.sort_values(["unmatched", "ratio", "loss"], ascending=False)

    @cached_property
    def outputs(self) -> pd.DataFrame:
        """`misfit`, with the share of observations that are `in_band`, of those of `fit`."""
        inside = self.fit["observed"].between(self.fit["low"], self.fit["high"])
        shares = inside.groupby(self.fit["output"]).mean()
        return self.misfit.assign(in_band=np.nan if self.draws is None else shares)

    @cached_property
    def outliers(self) -> pd.DataFrame:
        """The observations that dominate the misfit at the best point."""
        # At the priors' medians, since settings that were learned have made room for them.
        usual = self._errors.settings_at(np.zeros((1, len(self._errors.labels))))
        return outliers.dominating(self._errors, self._outcome, usual)

    @cached_property
    def shortfall(self) -> float | None:
        """The residuals' size as a share of the stated noise, if it is far below."""
        if not self.confirmed:
            return None
        absorbed = float((~self.history.space.flat).sum())  # plain ranges hold nothing back
        if absorbed and self.likelihood is not None:
            absorbed = min(absorbed, self.likelihood.determined)
        return floor.shortfall(self._errors, self._outcome, absorbed)

    @cached_property
    def unstated(self) -> list[str]:
        """Remarks on errors that were not stated."""
        if self.brief or len(self.outliers) or not isinstance(self.likelihood, ExactLikelihood):
            return []
        return unstated.remarks(self.likelihood, self.exact)

    @cached_property
    def narrowing(self) -> float | None:
        """Roughly the share by which intervals would narrow if the mean and noise were known."""
        if self.likelihood is None or self.by_threshold:
            return None
        return float(1 - (1 + self.likelihood.widening) ** -0.5)

    @cached_property
    def information(self) -> pd.DataFrame | None:
        """The value of information, where the study has one."""
        if self.history.draws is None:
            return None
        from calib.analysis.information import value_of_information

        runs, best = self.result.learned_from, self.history.space.encode(self.result.best)
        return self._attempt("information", lambda: value_of_information(runs, best))

    @cached_property
    def comparison(self) -> pd.DataFrame:
        return comparison(self.result)

    @cached_property
    def directions(self) -> Directions:
        return directions(self.result)

    @cached_property
    def trend(self) -> Trend | None:
        return trend(self.history, self.result.progress_table())

    @cached_property
    def fidelity(self) -> tuple[pd.DataFrame, pd.DataFrame] | None:
        """The scores and the held-out predictions, as `surrogates.compare` gives them."""
        import surrogates
        from calib.analysis.fidelity import fidelity, searched

        models = {
            "Gaussian process": surrogates.GaussianProcess(tuning_runs=100),
            "linear": surrogates.Linear(),
        } | searched(self.result)
        return self._attempt(
            "fidelity", lambda: fidelity(self.result, models, return_predictions=True)
        )

    @cached_property
    def failures(self) -> pd.DataFrame:
        return failures.causes(self.result.records)

    @cached_property
    def _errors(self) -> ErrorModel:
        assert isinstance(self.history.goal, Observations)
        return ErrorModel(self.history.goal, self.history.scale)

    @property
    def _settings(self) -> Array:
        """(1, s) the median of each learned setting, or NaN without a likelihood."""
        if not self._errors.labels or self.likelihood is None:
            return np.full((1, len(self._errors.labels)), np.nan)
        return np.median(self.likelihood.settings(200, np.random.default_rng(0)), axis=0)[None]

    @property
    def _outcome(self) -> Array:
        """The mean outcome at the best point, or for want of it that of the closest run."""
        outcome = self.result.verdict.outcome if self.result.verdict else None
        return self.history.outcomes[self.history.best_row()] if outcome is None else outcome

    def _searched(self, params: dict[str, Any]) -> dict[str, Any]:
        apart = {*self.history.space.fixed, *self.history.space.choices}
        return dict(flatten({name: value for name, value in params.items() if name not in apart}))

    def _attempt(self, name: str, compute: Callable[[], Any]) -> Any:
        try:
            return compute()
        except ValueError as refusal:
            self.missing[name] = str(refusal)
            return None
