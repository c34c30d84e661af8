"""A study at one moment: its runs, and what follows from them."""

from __future__ import annotations

import copy
import warnings
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from calib.analysis import tables
from calib.methods.base import Method
from calib.problem.goals.observations import Observations
from calib.problem.space.parameter import Params
from calib.records import stopping
from calib.records.history import History
from calib.records.runs import Run
from calib.records.verdict import Verdict
from calib.support.errors import UnreliablePosterior
from calib.support.process import one_thread

if TYPE_CHECKING:
    from calib.emulation.levels.fusion import Fusion
    from calib.inference.inference import Inference
    from calib.inference.validation import Reliability


class Record:
    """What tables, plots and the report read. It never changes.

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

    @property
    def best(self) -> Params:
        """The parameters whose mean outputs are best, by name."""
        return copy.deepcopy(self._decided().params)

    @property
    def loss(self) -> float:
        """The loss of the mean outputs at `best`: measured once confirmed, until then predicted."""
        return self._decided().loss

    @property
    def stopped(self) -> str | None:
        """Why the study ended, or None if it has not.

        It is "budget", "converged", "loss", "time", "exact", "exhausted" or "method".
        """
        pending = sum(run.status == "pending" for run in self.records)
        return stopping.reason(self.settings, self.history.spent, pending)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run: `id`, `status`, `seed`, `loss`, and a column for each parameter.

        Then come `run_kind` (search, confirmation, baseline or imported), the text of a `failure`
        and, if the study has a condition, `condition_met`. Last is the run's draw of any `given`.
        """
        return tables.runs(self.records, self.history, self.settings["conditioned"])

    @cached_property
    def outputs(self) -> list[Any]:
        """All that each run returned, by id; None where it returned nothing."""
        return [copy.deepcopy(run.outputs) for run in self.records]

    def fit_table(self) -> pd.DataFrame:
        """Each observation beside the `fitted` mean and the range of the runs at `best`."""
        return tables.fit(self.history, self._decided())

    @cached_property
    def levels(self) -> pd.DataFrame:
        """A row for each `level`: its `runs`, and the `cost` of them, at `each` of a real run.

        `bias` is its largest difference from the real model, as a share of an output's size.
        `used` says whether the result rests on it.
        """
        from calib.analysis import levels

        with one_thread():
            return levels.table(self.records, self.history, self._fusion)

    @cached_property
    def learned_from(self) -> History:
        """`history`, or with a cheap level in use, that level's runs as real ones."""
        with one_thread():
            return self.history if self._fusion is None else self._fusion.as_real

    def progress_table(self) -> pd.DataFrame:
        """The `loss` of each usable run, and the `lowest` so far."""
        return tables.progress(self.records, self.history)

    def posterior(self, n: int = 2000, *, seed: int | None = None) -> pd.DataFrame:
        """`n` draws, with a column for each parameter as in `runs`. No run is made for them.

        They count the simulator's noise, the observations' and the emulator's own error.
        Learned settings of the noise follow as columns such as `cases.dispersion`. Unless the
        posterior is `reliable` a warning says so, as does the table's `attrs["reliable"]`.
        """
        table = self.inference.table(n, seed)
        table.attrs |= {"reliable": self.reliable, "settings": self.inference.errors.labels}
        self._warn_unless_reliable()
        return table

    def probabilities(self) -> pd.DataFrame:
        """The posterior `probability` of each `value` of each `parameter` that is a `Choice`."""
        self._warn_unless_reliable()
        return tables.probabilities(self.history.space, self.inference.points(2000))

    def predict(self, level: float = 0.9) -> pd.DataFrame:
        """Bands from the emulator, a row for each observation.

        `mean` is the expected output under the posterior. With probability `level` it lies between
        `mean_low` and `mean_high`, and a new observation between `low` and `high`.
        """
        from calib.inference.prediction import predict

        return predict(self.inference, level)

    @cached_property
    def inference(self) -> Inference:
        """The fitted model behind `posterior` and `predict`."""
        from calib.inference.inference import Inference
        from calib.inference.threshold import by_threshold

        if lost := self.settings.get("lost"):
            raise ValueError(
                f"The posterior needs {lost}, and a store holds no code. Repeat the call that made "
                "the study, with the same store: it makes no new run if the budget is spent."
            )
        history, discrepancies = self.history, None
        if by_threshold(self.settings["method"]):
            discrepancies = self.method.discrepancies(history)
        tests = self.verdict.tests if self.verdict else []
        return Inference(history, self.settings["seed"], tests, discrepancies, self._fusion)

    @cached_property
    def reliability(self) -> Reliability:
        """Whether real runs at posterior draws agreed with it, and how many more it may need."""
        from calib.inference.validation import untested

        try:
            return self.inference.reliability
        except ValueError:
            if not isinstance(self.history.goal, Observations):
                raise
            return untested(self.history)

    @property
    def reliable(self) -> bool:
        """True once real runs have borne the posterior out."""
        return self.reliability.reliable

    @cached_property
    def _fusion(self) -> Fusion | None:
        """Of the real runs with those of the cheap level in use, if there is one."""
        if self.verdict is None or self.verdict.level is None:
            return None
        from calib.emulation.levels.fusion import Fusion

        with one_thread():
            return Fusion(self.history, self.verdict.level)

    def _warn_unless_reliable(self) -> None:
        if not self.reliable:
            warnings.warn(str(self.reliability), UnreliablePosterior, stacklevel=3)

    def _decided(self) -> Verdict:
        if self.verdict is None:
            raise ValueError(
                f"None of the study's {len(self.records)} runs is usable yet, so there is no best "
                "point. See `runs` for their status."
            )
        return self.verdict
