"""Cutting the rows below the header into columns."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .header import Header, count_filled, is_comment
from .options import TableError
from .rows import SAMPLE, Block, Row, Source

_BLOCK_CELLS = 2**20


def blocks(
    source: Source, rows: Iterator[Row], header: Header, skipped: Sequence[int]
) -> Iterator[Block]:
    """The data among `rows`, which `source` gives in bulk wherever there is none to leave out."""

    def all_data(block: Block) -> bool:
        skips = any(block.lines[0] <= line <= block.lines[-1] for line in skipped)
        return not (skips or _may_hold_comment_or_gap(block))

    width = len(header.names)
    rows = _data_rows(rows, header, delimited=bool(source.separator))
    most = _BLOCK_CELLS // width
    size = min(SAMPLE + 1, most)  # just past those that were read to find the header
    while taken := list(islice(rows, size)):
        flat = pa.array([cell for _, cells in taken for cell in cells], pa.string())
        by_column = flat.take(np.arange(len(flat)).reshape(-1, width).T.ravel())
        columns = [by_column.slice(at * len(taken), len(taken)) for at in range(width)]
        yield Block(np.array([line for line, _ in taken]), columns)
        yield from source.blocks(taken[-1][0], width, all_data)
        size = most


def _may_hold_comment_or_gap(block: Block) -> bool:
    if pc.any(pc.starts_with(pc.utf8_trim_whitespace(block.columns[0]), "#")).as_py():
        return True
    empty = np.ones(len(block.lines), bool)
    for cells in block.columns:
        empty &= pc.binary_length(pc.utf8_trim_whitespace(cells)).to_numpy() == 0
        if not empty.any():
            return False
    return True


def _data_rows(rows: Iterator[Row], header: Header, delimited: bool) -> Iterator[Row]:
    width, single, gap = len(header.names), count_filled(header.names) == 1, 0
    started = False
    for line, cells in rows:
        if not (cells and cells[0].strip()) and not "".join(cells).strip():
            gap = gap or (line if single and started else 0)
            continue
        if cells[0].startswith("#") and is_comment(cells):
            continue
        if not (started or single or "".join(cells).strip("-= ")):  # a rule, or "-" for no unit
            continue
        if gap:
            raise TableError(
                f"Line {gap} is empty, which in a table of one column may be a missing value or "
                "only a gap. Write NA there, or delete the line."
            )
        started = True
        yield line, cells if len(cells) == width else _fit(line, cells, header, delimited)


def _fit(line: int, cells: list[str], header: Header, delimited: bool) -> list[str]:
    width = len(header.names)
    if not delimited and len(cells) < width:
        return cells + [""] * (width - len(cells))
    if "".join(cells[width:]).strip() or len(cells) == 1 < count_filled(header.names):
        raise TableError(
            f"Line {line} has {len(cells)} cell(s), {cells[:8]}, but the header on line "
            f"{header.line} has {width}. Name every column, quote values that hold the separator, "
            "and start notes with '# '."
        )
    return (cells + [""] * width)[:width]
