"""Reading a table, at once or in chunks. Both take the same road, so they give the same values."""

import os
from collections.abc import Iterable, Iterator, Sequence
from io import StringIO
from pathlib import Path
from typing import Unpack

import pandas as pd
import pyarrow as pa

from .delimited import Delimited
from .names import select
from .options import MAX_BYTES, MAX_CELLS, MAX_COLUMNS, Options, TableError, check, check_size
from .survey import typed
from .workbook import sheet_text

PARQUET = (".parquet", ".pq")
_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".gz")
_USE_CHUNKS = "Read it with read_table_chunks."


def read_table(
    path: str | os.PathLike[str], columns: Sequence[str] | None = None, **options: Unpack[Options]
) -> pd.DataFrame:
    """Read a CSV, TSV, xlsx or Parquet file, with numbers as numbers and dates as datetimes.

    `columns` picks these only, in this order and spelling, whatever their letter case, spaces and
    underscores in the file. The separator, decimal mark, order of day and month, and header line
    are worked out. Where they cannot be, `TableError` names the line, the value and the option to
    pass; `Options` lists them all.
    """
    (frame,) = _frames(Path(path), columns, None, options)
    return frame


def read_table_chunks(
    path: str | os.PathLike[str],
    columns: Sequence[str] | None = None,
    *,
    rows: int = 500_000,
    **options: Unpack[Options],
) -> Iterator[pd.DataFrame]:
    """Read a table as `read_table` does, `rows` rows at a time and in bounded memory.

    The whole file is checked before the first chunk comes, so all chunks have the same types and
    a bad cell stops the work before it starts. The index counts on from chunk to chunk.
    """
    if rows < 1:
        raise TableError(f"rows is {rows}, but a chunk needs at least one.")
    return _frames(Path(path), columns, rows, options)


def _frames(
    path: Path, wanted: Sequence[str] | None, rows: int | None, options: Options
) -> Iterator[pd.DataFrame]:
    try:
        check(options)
        if isinstance(wanted, str):
            raise TableError(f"columns is a list of names: write columns=[{wanted!r}].")
        if path.suffix.lower() in _UNSUPPORTED:
            raise TableError("This kind of file is not read. Save it as CSV, xlsx or Parquet.")
        check_size(path.stat().st_size, 64 * MAX_BYTES, "bytes", "Split it into several files.")
        read = _parquet if path.suffix.lower() in PARQUET else _text
        start = 0
        for frame in _regroup(read(path, wanted, rows, options), rows):
            yield frame.set_axis(range(start, start := start + len(frame)))
    except TableError as error:
        raise TableError(f"{path}: {error}") from error.__cause__


def _regroup(frames: Iterable[pd.DataFrame], rows: int | None) -> Iterator[pd.DataFrame]:
    """Frames of exactly `rows` rows but for the last."""
    held: list[pd.DataFrame] = []
    for frame in frames:
        held.append(frame)
        while rows and sum(map(len, held)) > rows:
            joined = pd.concat(held) if len(held) > 1 else held[0]
            yield joined.iloc[:rows]
            held = [joined.iloc[rows:]]
    yield pd.concat(held) if len(held) > 1 else held[0]


def _parquet(
    path: Path, wanted: Sequence[str] | None, rows: int | None, options: Options
) -> Iterator[pd.DataFrame]:
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            names, count = file.schema_arrow.names, file.metadata.num_rows
            check_size(len(names), MAX_COLUMNS, "columns", "Put long series in rows instead.")
            selected = select(names, wanted, options.get("optional", ()))
            check_size(0 if rows else count * len(selected), MAX_CELLS, "cells", _USE_CHUNKS)
            stored = [names[at] for at in selected]
            parts = (
                file.iter_batches(rows, columns=stored) if rows and count else [file.read(stored)]
            )
            for part in parts:
                named = pa.table(part).select(stored).rename_columns(list(selected.values()))
                yield named.to_pandas(date_as_object=False, ignore_metadata=True)
    except pa.ArrowInvalid as error:
        raise TableError(f"It is not a readable Parquet file ({error}).") from error


def _text(
    path: Path, wanted: Sequence[str] | None, rows: int | None, options: Options
) -> Iterator[pd.DataFrame]:
    check_size(0 if rows else path.stat().st_size, MAX_BYTES, "bytes", _USE_CHUNKS)
    suffix, encoding = path.suffix.lower(), options.get("encoding") or "UTF-8"
    sheet = sheet_text(path, options) if suffix in (".xlsx", ".xlsm") else None
    try:
        with path.open(encoding=encoding) if sheet is None else StringIO(sheet) as file:
            source = Delimited(
                file if file.seekable() else StringIO(file.read()),
                suffix,
                options if sheet is None else {**options, "separator": "\t"},
            )
            yield from typed(source, wanted, bool(rows), options)
    except UnicodeError:
        raise TableError(
            f"It is not {encoding} text. Save it as 'CSV UTF-8', or name its encoding, such as "
            "encoding='cp1252' (Excel's plain CSV) or encoding='utf-16' (Excel's Unicode text)."
        ) from None
