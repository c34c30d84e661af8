"""Runs as one flat table, outputs included, and such a table's outputs back.

An output that is a number has the column `name`. Any other has a column for each entry, such as
`name[0]`, `name[2024-01-31]` or `name[2,5]`. Where a parameter or a column of `runs` has the name
already, `output:` goes in front.
"""

import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from calib.analysis.record import Record
from calib.problem.goals.outputs import Output, as_output, by_name, simplest
from calib.problem.space.space import RUN_COLUMNS

OUTPUT_PREFIX = "output:"
BOOKKEEPING = (*RUN_COLUMNS, "run_seconds")

_ENTRY = re.compile(r"(.+?)\[(.*)\]", re.DOTALL)


def run_table(result: Record) -> pd.DataFrame:
    """`result.runs`, with each run's duration and every number that it returned."""
    runs = result.runs.assign(run_seconds=[run.seconds for run in result.records])
    taken = {*BOOKKEEPING, *(split(column)[0] for column in runs)}
    namer = _Namer()
    rows = [dict(cells(run.outputs, taken, namer)) for run in result.records]
    return pd.concat([runs, pd.DataFrame(rows, index=runs.index)], axis=1)


def split(column: str) -> tuple[str, str | None]:
    """The name and the entry of `name[entry]`."""
    match = _ENTRY.fullmatch(column)
    return (match[1], match[2]) if match else (column, None)


def rebuild(entries: Sequence[str], values: np.ndarray, observed: Output | None) -> list[Any]:
    """For each row of `values`, the array or Series whose columns had these entries.

    Text does not say whether `0, 1, 2` are positions or labels, so the observations decide.
    """
    index = None if observed is None else observed.index
    if index is not None and not any("," in entry for entry in entries):
        index = simplest(index)  # the observations may carry labels that the simulator has not
    known = {} if index is None else {label_text(label): label for label in index}
    levels = 1 if index is None else index.nlevels
    labels = pd.Index([known.get(entry, _label(entry, levels)) for entry in entries])
    by_label = index is not None and (len(index) != len(labels) or set(index) <= set(labels))
    if not by_label and (grid := _grid(entries)) is not None:
        return [row[grid] for row in values]
    return [pd.Series(row, labels) for row in values]


class _Namer:
    """Names the entries of an output. Most runs have the very entries of the run before."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[Output, list[str]]] = {}

    def __call__(self, column: str, output: Output) -> list[str]:
        if column not in self._latest or not _same_entries(self._latest[column][0], output):
            labels = np.ndindex(output.values.shape) if output.index is None else output.index
            self._latest[column] = output, [f"{column}[{label_text(label)}]" for label in labels]
        return self._latest[column][1]


def _same_entries(one: Output, other: Output) -> bool:
    if one.index is None or other.index is None:
        return one.index is other.index and one.values.shape == other.values.shape
    return one.index.dtype == other.index.dtype and one.index.equals(other.index)


def cells(
    outputs: Any, taken: Container[str] = (), namer: _Namer | None = None
) -> Iterator[tuple[str, float]]:
    """Each number among a run's outputs, with the name of its column."""
    namer = namer or _Namer()
    for name, value in by_name({} if outputs is None else outputs).items():
        output = as_output(value)
        if output is None:
            continue
        column = OUTPUT_PREFIX + name if name in taken else name
        if output.values.ndim == 0:
            yield column, output.values.item()
        else:
            yield from zip(namer(column, output), output.values.ravel().tolist(), strict=True)


def label_text(label: Any) -> str:
    if isinstance(label, tuple):
        return ",".join(map(label_text, label))
    if isinstance(label, pd.Timestamp):
        return label.isoformat().removesuffix("T00:00:00")
    return str(label)


def _label(text: str, levels: int) -> Any:
    if levels > 1:
        return tuple(_label(part, 1) for part in text.split(",", levels - 1))
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    if re.match(r"\d{4}-\d\d-\d\d", text):
        with suppress(ValueError):
            return pd.Timestamp(text)
    return text


def _grid(entries: Sequence[str]) -> np.ndarray | None:
    """The place among `entries` of each element of an array, if they are all its positions."""
    if not all(re.fullmatch(r"[0-9]{1,9}(,[0-9]{1,9})*", entry) for entry in entries):
        return None
    positions = [tuple(map(int, entry.split(","))) for entry in entries]
    shape = tuple(last + 1 for last in max(positions))
    if np.prod(shape, dtype=float) != len(entries) or set(positions) != set(np.ndindex(shape)):
        return None
    return np.reshape(sorted(range(len(entries)), key=positions.__getitem__), shape)
