"""What a study found."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from calib import summary, tables
from calib.confirmation import Verdict
from calib.goals.observations import Observations
from calib.history import History
from calib.methods.base import Method
from calib.runs import Params, Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from calib.directions import Directions
    from calib.posterior.forecasts import Scenario
    from calib.posterior.inference import Inference


class Result:
    """The best point of a study, with every run behind it. Print it for a summary.

    Attributes:
        store: The study's file, or None if it was kept in memory.
        settings: The study's set-up, as plain data.
        method: The method that made the search; for a loaded study, the default one.
        records: Every run as an object, by id. `runs` has them as a table.
        history: The usable runs as arrays.
        verdict: The best point and the evidence for it, or None before any usable run.
    """

    def __init__(
        self,
        records: list[Run],
        history: History,
        verdict: Verdict | None,
        settings: dict[str, Any],
        store: Path | None,
        method: Method,
    ) -> None:
        self.records, self.history, self.verdict = records, history, verdict
        self.settings, self.store, self.method = settings, store, method

    def __repr__(self) -> str:
        return summary.describe(self)

    @property
    def best(self) -> Params:
        """The parameters whose mean outputs are best, by name."""
        return copy.deepcopy(self._decided().params)

    @property
    def loss(self) -> float:
        """The loss of the mean outputs at `best`: measured once confirmed, until then predicted."""
        return self._decided().loss

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run: `id`, `status`, `seed`, `loss`, and a column for each parameter.

        Then come `run_kind` (search, confirmation, baseline or imported), the text of a `failure`
        and, if the study has a condition, `condition_met`.
        """
        return tables.runs(self.records, self.history, self.settings["conditioned"])

    @cached_property
    def outputs(self) -> list[Any]:
        """All that each run returned, by id; None where it returned nothing."""
        return [copy.deepcopy(run.outputs) for run in self.records]

    @property
    def notes(self) -> list[str]:
        """What to know before trusting `best`."""
        return summary.notes(self)

    def fit_table(self) -> pd.DataFrame:
        """Each observation beside the `fitted` mean and the range of the runs at `best`."""
        return tables.fit(self.history, self._decided())

    def progress_table(self) -> pd.DataFrame:
        """The `loss` of each usable run, and the `lowest` so far."""
        return tables.progress(self.records, self.history)

    def plot(self) -> list[Axes]:
        """Draw the fit against the data, an axes for each output, and then the progress."""
        from calib import plots

        self._decided()
        return plots.overview(self)

    def posterior(self, n: int = 2000, *, seed: int | None = None) -> pd.DataFrame:
        """`n` draws, with a column for each parameter as in `runs`. No run is made for them.

        They count the simulator's noise, the observations' and the surrogate's own error.
        """
        return self.inference.table(n, seed)

    def predict(self, level: float = 0.9) -> pd.DataFrame:
        """Bands from the surrogate, a row for each observation.

        `mean` is the expected output under the posterior. With probability `level` it lies between
        `mean_low` and `mean_high`, and a new observation between `low` and `high`.
        """
        from calib.posterior.prediction import predict

        return predict(self.inference, level)

    def simulate(
        self,
        simulator: Callable[..., Any],
        n: int = 100,
        *,
        scenarios: Mapping[Any, Scenario] | None = None,
        seed: int | None = None,
        workers: int | None = None,
        timeout: float | None = None,
        executor: Any = None,
    ) -> pd.DataFrame:
        """Run `simulator` at the draws of `posterior(n)`, outside the budget and the store.

        `scenarios` maps names to the values that each changes, or to a function from a draw to
        those. All share the draws and the seeds, so their differences are paired. The table has a
        row for each number returned: `scenario`, `draw`, `seed`, `output`, `index` and `value`.
        A run that fails has one row, with its `failure`. The last arguments are `calibrate`'s.
        """
        from calib.posterior.forecasts import simulate
        from calib.running.choosing import make_runner

        runner = make_runner(simulator, workers=workers, timeout=timeout, executor=executor)
        return simulate(self.inference, runner, n, scenarios, seed)

    def sensitivity(self) -> pd.DataFrame:
        """Each parameter's (row) share in what moves each output (column). Columns sum to one.

        A share is the mean squared slope times the prior's variance: over the posterior for a
        calibration, and over the runs for an objective.
        """
        from calib.posterior import sensitivity

        if isinstance(self.history.goal, Observations):
            return sensitivity.of_outputs(self.inference)
        return sensitivity.of_objective(self.history)

    def to_arviz(self, n: int = 1000, *, seed: int | None = None) -> Any:
        """ArviZ's `InferenceData`: four independent chains of `n` draws, and the observations."""
        from calib.posterior.export import to_arviz

        return to_arviz(self.inference, n, seed)

    def fidelity(self, models: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """How well each surrogate predicts the loss of runs that were held out from its fit.

        `models` maps names to regressors; by default a Gaussian process, a plane and a forest.
        The table is that of `surrogates.compare`, with a row for each.
        """
        from calib.fidelity import fidelity

        return fidelity(self, models)

    def comparison(self) -> pd.DataFrame:
        """A row for `"best"` and for each baseline, indexed by `policy`.

        `mean` is the objective over `runs` runs, and `low` to `high` its 95% interval.
        `difference` is the policy's objective less the best's on the same seeds, so it is positive
        where the best is better; `difference_low` to `difference_high` is the narrower interval
        that pairing gives. What no runs show yet is NaN.
        """
        from calib.comparison import comparison

        return comparison(self)

    def directions(self) -> Directions:
        """How many independent directions in the parameters the data pin down.

        Of `.parameters` directions the runs `.explored` some, and of those the data have
        `.determined` some. Along the rest, other values may fit as well as `best`.
        """
        return self._directions

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write one self-contained HTML page about the study, and return its path."""
        from calib.report import write

        return write(self, path)

    @cached_property
    def inference(self) -> Inference:
        """The fitted model behind `posterior` and `predict`."""
        from calib.posterior.inference import Inference

        return Inference(self.history, self.method, self.settings["method"], self.settings["seed"])

    @cached_property
    def _directions(self) -> Directions:
        from calib.directions import directions

        return directions(self)

    def _decided(self) -> Verdict:
        if self.verdict is None:
            raise ValueError(
                f"None of the study's {len(self.records)} runs is usable yet, so there is no best "
                "point. See `runs` for their status."
            )
        return self.verdict
