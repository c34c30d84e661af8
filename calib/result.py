"""What a study found."""

from __future__ import annotations

import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from calib import summary, tables
from calib.confirmation import Verdict
from calib.history import History
from calib.methods.base import Method
from calib.runs import Params, Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result:
    """The best point of a study, with every run behind it. Print it for a summary.

    Attributes:
        store: The study's file, or None if it was kept in memory.
        settings: The study's set-up, as plain data.
        records: Every run, by id.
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
        """A row for each run: `id`, `status`, `seed`, `loss`, and a column for each parameter."""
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

    def _decided(self) -> Verdict:
        if self.verdict is None:
            raise ValueError(
                f"None of the study's {len(self.records)} runs is usable yet, so there is no best "
                "point. See `runs` for their status."
            )
        return self.verdict
