"""A frame as lines of delimited text.

`DataFrame.to_csv` takes several times as long, and Arrow's writer drops the point of `1.0`.
"""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .spellings import NEEDS_GUARD

_needs_guard = re.compile(NEEDS_GUARD).match
_BLOCK_CELLS = 2**21
_LINE_END = "\r\n"


def as_lines(frame: pd.DataFrame, separator: str, header: bool) -> list[bytes]:
    """UTF-8 text, in a few pieces."""
    if frame.columns.empty:
        return []
    lone_text = frame.shape[1] == 1 and frame.dtypes.iloc[0].kind in "OU"
    # A lone column shows no separator, so any mark in its text could be taken for one.
    special = re.compile("" if lone_text else f'["\r\n{separator}]')
    # An empty line would be no row at all.
    gap = "NA" if frame.isna().all(axis="columns").any() else ""
    names = separator.join(_spell(name, special) for name in frame)
    pieces = [f"{names}{_LINE_END}".encode()] if header else []
    rows = max(_BLOCK_CELLS // frame.shape[1], 1)
    for start in range(0, len(frame), rows):
        columns = _columns(frame.iloc[start : start + rows], special)
        lines = pc.binary_join_element_wise(
            *columns, separator, null_handling="replace", null_replacement=gap
        )
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), _LINE_END)
        pieces += [text[0].as_buffer().to_pybytes(), _LINE_END.encode()]
    return pieces


def _columns(frame: pd.DataFrame, special: re.Pattern[str]) -> list[pa.Array]:
    """The text of each column. Floats go together, since there may be thousands of columns."""
    is_float = (frame.dtypes == np.float64).to_numpy()
    floats = _floats(frame.iloc[:, is_float].to_numpy(float).ravel(order="F"))
    starts = (np.cumsum(is_float) - 1) * len(frame)
    return [
        floats.slice(starts[at], len(frame))
        if is_float[at]
        else _column(frame.iloc[:, at], special)
        for at in range(frame.shape[1])
    ]


def _floats(values: np.ndarray) -> pa.Array:
    text = pa.array(values, from_pandas=True).cast(pa.string())
    whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
    return pc.binary_join_element_wise(text, pc.if_else(whole, ".0", ""), "")


def _column(column: pd.Series, special: re.Pattern[str]) -> pa.Array:
    if column.dtype == np.float32:
        return _floats(column.to_numpy())
    if column.dtype.kind in "iu":
        present = column.notna().to_numpy()
        whole = column.fillna(0).to_numpy(f"{column.dtype.kind}8")
        return pa.array(whole, mask=~present).cast(pa.string())
    if column.dtype == object:  # whose values may be lists, or equal yet unlike, as 1 and True
        codes, values = np.where(column.isna(), -1, np.arange(len(column))), column
    else:
        codes, values = column.factorize()
    if column.dtype.kind in "OU":
        values = [_spell(value, special) for value in values.tolist()]
    else:
        values = values.astype(str).tolist()
    texts = pa.array(values, pa.string())
    return texts.take(pa.array(codes, mask=codes < 0))


def _spell(value: Any, special: re.Pattern[str]) -> str:
    guard = "'" if isinstance(value, str) and _needs_guard(value) else ""
    text = f"{guard}{value!s}"
    return '"{}"'.format(text.replace('"', '""')) if special.search(text) else text
