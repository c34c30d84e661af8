"""Whatever a simulator returns or a user observes, as named outputs."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from calib.support.arrays import Array
from calib.support.labelled import as_pandas

UNNAMED = "output"

# Names of a table's first column that make it labels, although it holds numbers.
UNITS = {"hour", "day", "week", "month", "year"}
TIMES = UNITS | {"t", "time", "step", "tick", "date"}
_AXES = TIMES | {"age", "index"}
_IDS = re.compile(r"(?i)\s*((.*[ _])?id|link|edge|node|zone|site|station|sensor|detector)\s*")
_NO_NAME = {"", "column1", "unnamed:0"}  # as polars, `read_table` and pandas name such a column


@dataclass(frozen=True)
class Output:
    """Numbers, with labels for the first axis if they came with any.

    Labels that are pandas periods become their first moments, and `period` is their frequency.
    """

    values: Array
    index: pd.Index | None = None
    period: str | None = None

    @classmethod
    def labelled(cls, values: Array, index: pd.Index) -> Self:
        levels = index.levels if isinstance(index, pd.MultiIndex) else [index]
        periods = [one.freqstr for one in levels if isinstance(one, pd.PeriodIndex)]
        if not periods:
            return cls(values, index)
        starts = list(map(as_moments, levels))
        index = index.set_levels(starts) if isinstance(index, pd.MultiIndex) else starts[0]
        return cls(values, index, periods[0])


def as_moments(labels: pd.Index) -> pd.Index:
    """With each period as its first moment."""
    return labels.to_timestamp() if isinstance(labels, pd.PeriodIndex) else labels


def name_key(name: Any) -> str:
    """What remains of a name without letter case, spaces, underscores and hyphens in words."""
    folded = unicodedata.normalize("NFKC", str(name)).casefold()
    return re.sub(r"[\s_]+|(?<=[^\W\d])-(?=[^\W\d])", "", folded)


def is_named(outputs: Any) -> bool:
    return not isinstance(outputs, float) and isinstance(as_pandas(outputs), Mapping | pd.DataFrame)


def by_name(outputs: Any) -> dict[str, Any]:
    """Each output by name, not yet converted. Nested mappings give names such as `north.cases`."""
    return dict(_walk(outputs, "")) if is_named(outputs) else {UNNAMED: outputs}


def as_output(value: Any) -> Output | None:
    """The numbers in `value` with None as NaN, or None if it holds something else."""
    if isinstance(value, float):
        return Output(np.array(value))
    value = as_pandas(value)
    try:
        array = value.to_numpy() if isinstance(value, pd.Series) else np.asarray(value)
        if array.dtype.kind not in "biufO":
            return None
        values = array.astype(float)
    except (TypeError, ValueError, OverflowError):
        return None
    return Output.labelled(values, value.index) if isinstance(value, pd.Series) else Output(values)


def _walk(outputs: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    if isinstance(outputs := as_pandas(outputs), pd.DataFrame):
        outputs = _indexed(outputs)
    for name, value in outputs.items():
        if is_named(value):
            yield from _walk(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _indexed(frame: pd.DataFrame) -> pd.DataFrame:
    """A table as read from a file has its dates or labels in columns; make them its index."""
    if frame.index.names != [None] or frame.index.dtype.kind not in "iu":
        return frame  # it has an index; unnamed whole numbers are those of rows, perhaps filtered
    if (
        frame.shape[1] > 1
        and name_key(frame.columns[0]) in _NO_NAME
        and _numbers_rows(frame.iloc[:, 0])
    ):
        frame = frame.iloc[:, 1:]
    words = [
        name for name, column in frame.items() if as_output(column) is None or _is_text(column)
    ]
    labels = [name for name in words if not frame[name].hasnans] or words[:1]  # others are notes
    for name in frame.columns[:-1]:
        if name not in words and not _is_axis(frame[name]):
            break
        labels += [name] * (name not in words)
        if name not in words and frame[name].is_unique:
            break
    if not labels and len(frame) > 1 and frame.shape[1] > 1:  # further in, it must look the part
        axes = (column for _, column in frame.items() if _is_axis(column))
        labels = [column.name for column in axes if column.is_unique and not (column % 1).any()][:1]
    labels = [name for name in frame if name in labels]
    notes = [name for name in words if name not in labels]
    indexed = frame.drop(columns=notes).set_index(labels) if labels else frame
    return indexed if isinstance(frame.index, pd.RangeIndex) or indexed.index.is_unique else frame


def _is_text(column: pd.Series) -> bool:
    return column.dtype.kind == "O" and pd.api.types.infer_dtype(column) in (
        "string",
        "categorical",
    )


def _numbers_rows(column: pd.Series) -> bool:
    """As R and pandas do when they write a table."""
    return (
        column.dtype.kind == "i"
        and column[:1].isin([0, 1]).all()
        and (column.diff()[1:] == 1).all()
    )


def _is_axis(column: pd.Series) -> bool:
    key, whole = name_key(column.name), column.dtype.kind in "iu"
    if key in ("time", "age") and not whole:  # which may be outputs, as the times of trips are
        return column.is_monotonic_increasing or column.is_monotonic_decreasing
    return key in _AXES or (whole and bool(_IDS.fullmatch(str(column.name))))


def simplest(index: pd.Index) -> pd.Index:
    """One level that tells the rows apart, with times before text; or else all of them."""
    levels = [index.get_level_values(at) for at in range(index.nlevels)]
    distinct = [level for level in levels if level.is_unique]
    return min(distinct, key=lambda level: level.dtype.kind == "O", default=index)
