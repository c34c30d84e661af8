"""The draws of `given` as a table, and which of them each seed gets."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from calib.records.runs import run_seed
from calib.support.arrays import Array
from calib.support.flattening import flatten

_FIRST_SPARE = 2**29  # beyond any run's id, and short of a forecast's replicates
_SPARE_EACH = 256


class Draws:
    """`values` holds each name's value in every draw, or only one if it is fixed."""

    def __init__(self, values: dict[str, Any], study_seed: int) -> None:
        self._values, self._study_seed = values, study_seed
        self.count = max(map(len, values.values()))

    @classmethod
    def of(cls, facts: dict[str, Any]) -> Self | None:
        return cls(facts["given"]["draws"], facts["seed"]) if facts.get("given") else None

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each draw, and a column for each unknown that differs between them."""
        whole = {name: v for name, v in self._values.items() if len(v) == self.count}
        rows = zip(*whole.values(), strict=True)
        table = pd.DataFrame([dict(flatten(dict(zip(whole, row, strict=True)))) for row in rows])
        for name in table.columns[table.dtypes == "object"]:
            table[name] = table[name].map(lambda cell: cell if np.isscalar(cell) else repr(cell))
        return table.loc[:, table.nunique() > 1]

    def rows(self, seeds: Array) -> Array:
        return seeds % self.count

    def seed(self, replicate: int) -> int:
        return run_seed(self._study_seed, replicate)

    def spare(self, run: int) -> Array:
        """Replicate numbers that only the run with this id may take, so as to choose its draw."""
        return _FIRST_SPARE + _SPARE_EACH * run + np.arange(_SPARE_EACH)
