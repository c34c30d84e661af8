"""Writing a table so that it reads back the same, and its text is never run as a formula."""

import math
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .options import TableError, check_size
from .reading import PARQUET
from .spellings import NEEDS_GUARD

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_575, 16_384, 32_767
_BLOCK_CELLS = 2**21
_needs_guard = re.compile(NEEDS_GUARD).match


def write_table(frame: pd.DataFrame | Iterable[pd.DataFrame], path: str | os.PathLike[str]) -> None:
    """Write a frame, or chunks with the same columns, as CSV, TSV, xlsx or Parquet by suffix.

    Floats keep every digit. An index is written as columns unless it only numbers the rows. In CSV
    and TSV, text that starts with one of `= + - @ #` gets an apostrophe first, which `read_table`
    takes off again. An existing file is replaced only once the new one is complete.
    """
    target = Path(path).resolve()
    suffix = target.suffix.lower()
    writers = {".xlsx": _workbook, **dict.fromkeys(PARQUET, _parquet)}
    if suffix not in (*writers, ".csv", ".tsv", ".txt", ""):
        raise TableError(f"{path}: the name must end in .csv, .tsv, .xlsx or .parquet.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    chunks = _alike([frame] if isinstance(frame, pd.DataFrame) else frame)
    draft = target.with_name(f".{uuid.uuid4().hex}{suffix}")
    try:
        writers.get(suffix, _delimited)(chunks, draft)
        draft.replace(target)
    except TableError as error:
        raise TableError(f"{path}: {error}") from None
    finally:
        draft.unlink(missing_ok=True)


def _alike(chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Flat frames whose columns are named by text, in the order of the first."""
    names: list[str] | None = None
    for chunk in chunks:
        labelled = any(chunk.index.names) or (len(chunk) and chunk.index.dtype.kind not in "iu")
        if labelled:
            chunk = chunk.reset_index(drop=set(chunk.index.names) <= set(chunk.columns))
        flat = [" ".join(map(str, c)).strip() if isinstance(c, tuple) else str(c) for c in chunk]
        names = flat if names is None else names
        if len(set(flat)) < len(flat):
            raise TableError(f"Some of the columns {flat} share a name. Rename them.")
        if set(flat) != set(names):
            raise TableError(f"A chunk has the columns {flat}, but the first had {names}.")
        chunk = chunk.set_axis(flat, axis="columns")
        for name, kind in chunk.dtypes.items():
            if isinstance(kind, np.dtype) and not kind.isnative:  # as NetCDF and FITS files give
                chunk[name] = chunk[name].astype(kind.newbyteorder("="))
        yield chunk if flat == names else chunk[names]
    if names is None:
        raise TableError("There are no chunks to write. Pass an empty frame for a header alone.")


def _delimited(chunks: Iterator[pd.DataFrame], path: Path) -> None:
    """`DataFrame.to_csv` takes several times as long, and Arrow's writer drops the point of 1.0."""
    separator = "\t" if path.suffix == ".tsv" else ","
    with path.open("wb") as file:
        for chunk in (chunk for chunk in chunks if len(chunk.columns)):
            # A lone column shows no separator, so any mark in its text could be taken for one.
            lone_text = chunk.shape[1] == 1 and chunk.dtypes.iloc[0].kind in "OU"
            special = re.compile("" if lone_text else f'["\r\n{separator}]')
            gap = "NA" if chunk.isna().all(axis="columns").any() else ""  # or the row would vanish
            pieces = [] if file.tell() else [separator.join(_spell(n, special) for n in chunk)]
            for start in range(0, len(chunk), rows := _BLOCK_CELLS // chunk.shape[1] + 1):
                texts = [
                    _texts(cells, special) for _, cells in chunk.iloc[start : start + rows].items()
                ]
                lines = pc.binary_join_element_wise(*(t.fill_null(gap) for t in texts), separator)
                pieces.append("\r\n".join(lines.to_pylist()))
            marked = not (file.tell() or all(map(str.isascii, pieces)))  # or Excel garbles accents
            file.write("\r\n".join([*pieces, ""]).encode("utf-8-sig" if marked else "utf-8"))


def _texts(column: pd.Series, special: re.Pattern[str]) -> pa.Array:
    absent, kind = column.isna().to_numpy(), column.dtype.kind
    if kind in "iu":
        return pa.array(column.fillna(0).to_numpy(f"{kind}8"), mask=absent).cast(pa.string())
    if column.dtype in (np.float64, np.float32):
        text = pa.array(column.to_numpy(), mask=absent).cast(pa.string())
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return pc.binary_join_element_wise(text, pc.if_else(whole, ".0", ""), "")
    # Objects may be lists, or equal yet unlike, as 1 and True.
    apart = kind == "O" and not isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype)
    codes, values = (np.arange(len(column)), column) if apart else column.factorize()
    spelled = [_spell(v, special) for v in values.tolist()] if kind in "OU" else values.astype(str)
    return pa.array(list(spelled), pa.string()).take(pa.array(codes, mask=absent))


def _spell(value: Any, special: re.Pattern[str]) -> str:
    text = f"'{value}" if isinstance(value, str) and _needs_guard(value) else str(value)
    return '"{}"'.format(text.replace('"', '""')) if special.search(text) else text


def _parquet(chunks: Iterator[pd.DataFrame], path: Path) -> None:
    import pyarrow.parquet as pq

    try:
        first = pa.Table.from_pandas(next(chunks), preserve_index=False)
        with pq.ParquetWriter(path, first.schema) as writer:
            writer.write_table(first)
            for chunk in chunks:
                writer.write_table(pa.Table.from_pandas(chunk, first.schema, preserve_index=False))
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise TableError(f"A Parquet column holds one type throughout: {error}") from error


def _workbook(chunks: Iterator[pd.DataFrame], path: Path) -> None:
    from openpyxl import Workbook

    held: list[pd.DataFrame] = []
    for chunk in chunks:
        held.append(chunk)
        check_size(sum(map(len, held)), _SHEET_ROWS, "rows", "Write CSV or Parquet instead.")
        check_size(chunk.shape[1], _SHEET_COLUMNS, "columns", "Write CSV or Parquet instead.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Table")
    try:
        sheet.append([_cell(sheet, name) for name in held[0]])
        for chunk in held:
            for row in chunk.itertuples(index=False, name=None):
                cells = [_cell(sheet, value) for value in row]
                sheet.append(cells if any(cell is not None for cell in cells) else ["NA"])
    finally:
        book.save(path)  # also what removes openpyxl's own temporary file


def _cell(sheet: Any, value: Any) -> Any:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if pd.isna(value) is True:
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, date) and getattr(value, "tzinfo", None) is None and value.year >= 1900:
        return value
    if type(value) is int and abs(value) < 10**15:
        return value
    text = str(value)
    check_size(len(text), _CELL_CHARACTERS, "characters in one cell", "Write CSV instead.")
    cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", text))
    # Typed by hand: openpyxl would keep 16 digits of a float, and take "=..." for a formula.
    is_number = isinstance(value, int | float | np.number) and math.isfinite(value)
    cell.data_type = "n" if is_number else "s"
    return cell
