"""Reading a table, at once or in chunks. Both take the same road, so they give the same values."""

import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Unpack

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .body import blocks
from .columns import Column
from .delimited import open_delimited
from .header import find_header
from .names import match_columns
from .options import (
    MAX_BYTES,
    MAX_CELLS,
    MAX_CHUNKED_BYTES,
    MAX_COLUMNS,
    Options,
    TableError,
    check,
    check_size,
)
from .workbook import open_workbook

PARQUET = (".parquet", ".pq")
_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".gz")
_USE_CHUNKS = "Read it with read_table_chunks."


def read_table(
    path: str | os.PathLike[str], columns: Sequence[str] | None = None, **options: Unpack[Options]
) -> pd.DataFrame:
    """Read a CSV, TSV, xlsx or Parquet file, with numbers as numbers and dates as datetimes.

    The separator, decimal mark, order of day and month, and header line are worked out from the
    file. Where they cannot be, `TableError` names the line, the value and the option to pass.

    Args:
        columns: Return only these, in this order and spelling. They are matched regardless of
            letter case, spaces and underscores. By default, all columns as the file spells them.
        optional: More columns to match in the same way, which may be absent.
        text, numbers, dates: Columns that hold just that, if they are present.
        decimal: `"."` or `","`.
        dayfirst: Whether 01/02/2024 is the first of February.
        separator: The character between cells.
        encoding: By default UTF-8, with or without a byte-order mark.
        sheet: By default the first that looks like a table.
        header_line: The line with the names, counted from 1.
        skip_lines: Lines to leave out, such as units or totals.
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
        check_size(path.stat().st_size, MAX_CHUNKED_BYTES, "bytes", "Split it into several files.")
        read = _parquet if path.suffix.lower() in PARQUET else _typed
        start = 0
        for table, nullable in _regroup(read(path, wanted, rows is None, options), rows):
            frame = table.to_pandas(date_as_object=False, ignore_metadata=True)
            for name, dtype in nullable.items():
                frame[name] = table[name].to_pandas(types_mapper=lambda _, dtype=dtype: dtype)
            frame.index += start
            start += len(frame)
            yield frame
    except TableError as error:
        raise TableError(f"{path}: {error}") from error.__cause__


def _regroup(tables: Iterable[pa.Table], rows: int | None) -> Iterator[tuple[pa.Table, dict]]:
    """Tables of exactly `rows` rows but for the last, with the columns that need a masked type."""
    held: list[pa.Table] = []
    for table in tables:
        nullable = {
            column.name: pd.BooleanDtype() if column.type == pa.bool_() else pd.Int64Dtype()
            for column in table.schema
            if column.metadata and b"masked" in column.metadata
        }
        held.append(table)
        while rows and sum(map(len, held)) > rows:
            joined = pa.concat_tables(held)
            yield joined[:rows], nullable
            held = [joined[rows:]]
    yield pa.concat_tables(held), nullable


def _select(names: list[str], wanted: Sequence[str] | None, options: Options) -> dict[int, str]:
    """The position of each column to return, and its name in the result."""
    renamed = match_columns(names, wanted or (), options.get("optional", ()))
    if wanted is not None:
        return {names.index(name): new_name for name, new_name in renamed.items()}
    for name, count in Counter(names).items():
        if count > 1:
            raise TableError(f"{count} columns are named {name!r}. Rename all but one.")
    return {position: renamed.get(name, name) for position, name in enumerate(names)}


def _parquet(
    path: Path, wanted: Sequence[str] | None, whole: bool, options: Options
) -> Iterator[pa.Table]:
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            names = file.schema_arrow.names
            check_size(len(names), MAX_COLUMNS, "columns", "Put long series in rows instead.")
            selected = _select(names, wanted, options)
            if whole:
                check_size(file.metadata.num_rows * len(selected), MAX_CELLS, "cells", _USE_CHUNKS)
            stored, renamed = [names[at] for at in selected], list(selected.values())
            yield file.schema_arrow.empty_table().select(stored).rename_columns(renamed)
            for batch in file.iter_batches(columns=stored):
                yield pa.table(batch).select(stored).rename_columns(renamed)
    except pa.ArrowInvalid as error:
        raise TableError(f"It is not a readable Parquet file ({error}).") from error


def _typed(
    path: Path, wanted: Sequence[str] | None, whole: bool, options: Options
) -> Iterator[pa.Table]:
    """Survey every cell while putting the text aside, then convert what was put aside."""
    if whole:
        check_size(path.stat().st_size, MAX_BYTES, "bytes", _USE_CHUNKS)
    with BytesIO() if whole else tempfile.TemporaryFile() as spool:
        packing = pa.ipc.IpcWriteOptions(compression=None if whole else "lz4", use_threads=False)
        columns = _survey(path, wanted, options, partial(pa.ipc.new_stream, spool, options=packing))
        schema = pa.schema([_field(column) for column in columns.values()])
        yield schema.empty_table()
        spool.seek(0)
        for block in pa.ipc.open_stream(spool):
            converted = [column.convert(block[str(at)]) for at, column in columns.items()]
            yield pa.table(converted, schema=schema)


def _field(column: Column) -> pa.Field:
    masked = column.missing and column.type in (pa.int64(), pa.bool_())
    return pa.field(column.name, column.type, metadata={"masked": ""} if masked else None)


def _survey(
    path: Path,
    wanted: Sequence[str] | None,
    options: Options,
    spool: Callable[[pa.Schema], pa.RecordBatchStreamWriter],
) -> dict[int, Column]:
    """The settled columns by position, which is also their name in the text put in `spool`."""
    opener = open_workbook if path.suffix.lower() in (".xlsx", ".xlsm") else open_delimited
    with opener(path, options) as source:
        header, rows = find_header(source.rows, wanted or (), options)
        names = [name or f"column {at + 1}" for at, name in enumerate(header.names)]
        selected = _select(names, wanted, options)
        kinds = _kinds(list(selected.values()), options)
        columns = {at: Column(name, kinds.get(name), options) for at, name in selected.items()}
        schema = pa.schema([(str(at), pa.string()) for at in columns])
        with spool(schema) as writer:
            for block in blocks(source, rows, header, options.get("skip_lines", ())):
                texts = [pc.utf8_trim_whitespace(block.columns[at]) for at in columns]
                for column, cells in zip(columns.values(), texts, strict=True):
                    column.survey(block.lines, cells)
                writer.write_batch(pa.record_batch(texts, schema))
    proven = set().union(*(column.proves() for column in columns.values()))
    for column in columns.values():
        column.settle(proven, source.separator)
    return {at: column for at, column in columns.items() if column.filled or header.names[at]}


def _kinds(names: list[str], options: Options) -> dict[str, str]:
    stated = {
        "text": options.get("text", ()),
        "numbers": options.get("numbers", ()),
        "dates": options.get("dates", ()),
    }
    return {
        name: kind for kind, given in stated.items() for name in match_columns(names, (), given)
    }
