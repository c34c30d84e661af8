"""Which rows of an output count, and their totals."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import pandas as pd

from .printed import OutputError


class Selection:
    """`conditions` maps a column to a value, or to the two ends of a range of numbers.

    `sums` maps an output to the columns that add up to it, over all rows with the same index.
    """

    def __init__(self, conditions: Any, sums: Any) -> None:
        if not isinstance(conditions, Mapping) or not all(map(_is_condition, conditions.values())):
            raise ValueError(
                f"where is {conditions!r:.200}, but must give each column a value or a range, as "
                "in {'mode': 'car', 'begin': [300, 3600]}."
            )
        if not isinstance(sums, Mapping) or not all(map(_are_columns, sums.values())):
            raise ValueError(
                f"sum is {sums!r:.200}, but must give each output its columns, as in "
                "{'count': ['left', 'arrived']}."
            )
        self.conditions = dict(conditions)
        self.sums = {name: [of] if isinstance(of, str) else list(of) for name, of in sums.items()}
        self.summed = list(dict.fromkeys(name for of in self.sums.values() for name in of))

    def rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        for name, wanted in self.conditions.items():
            column = frame[name]
            if len(frame) and isinstance(wanted, str) == (column.dtype.kind in "iufb"):
                raise OutputError(
                    f"'where' compares {name!r} with {wanted!r}, but it holds values such as "
                    f"{column.tolist()[0]!r}. Text needs quotes, and numbers none."
                )
            is_range = isinstance(wanted, list | tuple)
            frame = frame[column.between(*wanted) if is_range else column == wanted]
        return frame

    def totals(self, frame: pd.DataFrame, index: list[str]) -> dict[str, Any]:
        """A missing value makes its total missing, so that it is never taken for zero."""
        totals = {}
        for name, columns in self.sums.items():
            values = frame[columns].astype(float).sum(axis=1, skipna=False).rename(name)
            if index:
                keys = [frame[label] for label in index]
                gaps = values.isna().groupby(keys, dropna=False).any()
                totals[name] = values.groupby(keys, dropna=False).sum().mask(gaps)
            else:
                totals[name] = float(values.sum(skipna=False))
        return totals


def _is_condition(wanted: Any) -> bool:
    if isinstance(wanted, list | tuple):
        return len(wanted) == 2 and all(isinstance(end, Real) for end in wanted)
    return isinstance(wanted, str | Real)


def _are_columns(given: Any) -> bool:
    names = given if isinstance(given, list | tuple) else [given]
    return bool(names) and all(isinstance(name, str) for name in names)
