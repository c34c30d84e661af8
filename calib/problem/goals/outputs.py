"""Whatever a simulator returns or a user observes, as named outputs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from calib.support.arrays import Array

UNNAMED = "output"

_AXES = {"age", "day", "hour", "month", "step", "t", "time", "week", "year"}


@dataclass(frozen=True)
class Output:
    """Numbers, with labels for the first axis if they came with any."""

    values: Array
    index: pd.Index | None = None


def is_named(outputs: Any) -> bool:
    return not isinstance(outputs, float) and isinstance(outputs, (Mapping, pd.DataFrame))


def by_name(outputs: Any) -> dict[str, Any]:
    """Each output by name, not yet converted. Nested mappings give names such as `north.cases`."""
    return dict(_walk(outputs, "")) if is_named(outputs) else {UNNAMED: outputs}


def as_output(value: Any) -> Output | None:
    """The numbers in `value` with None as NaN, or None if it holds something else."""
    if isinstance(value, float):
        return Output(np.array(value))
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "biufO":
            return None
        values = array.astype(float)
    except (TypeError, ValueError, OverflowError):
        return None
    return Output(values, value.index if isinstance(value, pd.Series) else None)


def _walk(outputs: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    if isinstance(outputs, pd.DataFrame):
        outputs = _indexed(outputs)
    for name, value in outputs.items():
        if is_named(value):
            yield from _walk(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _indexed(frame: pd.DataFrame) -> pd.DataFrame:
    """A table as read from a file has its dates or labels in a column; make them its index."""
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None:
        return frame
    labels = [name for name, column in frame.items() if as_output(column) is None]
    first = frame.columns[0] if frame.shape[1] > 1 else None
    if str(first).strip().lower() in _AXES and frame[first].is_monotonic_increasing:
        labels = list(dict.fromkeys([first, *labels]))
    return frame.set_index(labels) if labels else frame
