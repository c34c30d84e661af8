"""Finding the header among titles and comments, and cutting the rows below it into columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import spellings
from .names import name_key
from .options import MAX_COLUMNS, Options, TableError, check_size
from .rows import SAMPLE, Row

_BLOCK_CELLS = 2**20
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    line: int
    names: list[str]  # "" where a column has none


def find_header(
    rows: Iterator[Row], wanted: Sequence[str], options: Options
) -> tuple[Header, Iterator[Row]]:
    """The header, and the rows below it."""
    if skipped := set(options.get("skip_lines", ())):
        rows = (row for row in rows if row[0] not in skipped)
    stated = options.get("header_line")
    sample: list[Row] = []
    for line, cells in rows:
        check_size(len(cells), MAX_COLUMNS, "columns", "Put long series in rows instead.")
        if line >= (stated or 0):
            sample.append((line, [cell.strip() for cell in cells]))
        if len(sample) >= SAMPLE and not _is_comment(sample[-SAMPLE // 2][1]):
            break
    filled = [row for row in sample if any(row[1])]
    if not filled or (stated and filled[0][0] != stated):
        raise TableError(
            f"Line {stated} is empty, so not the header." if stated else "It is empty."
        )
    line, cells = filled[0] if stated else _naming(filled, wanted) or _likeliest(filled)
    first = re.sub(r"^# +(?!of )", "", cells[0])  # as NumPy's savetxt writes a header
    names = [re.sub(f"^'({spellings.NEEDS_GUARD})", r"\1", name) for name in [first, *cells[1:]]]
    header = Header(line, [" ".join(name.splitlines()) for name in names])
    return header, chain((row for row in sample if row[0] > line), rows)


def _is_comment(cells: list[str]) -> bool:
    """`# text` always is; `#1,20,30` is a row, and so is a header that starts with `#,`."""
    if not cells or not cells[0].startswith("#") or cells[0].upper() == "#N/A":
        return False
    return cells[0].startswith(("# ", "##")) or not any(cells[1:])


def _naming(rows: list[Row], wanted: Sequence[str]) -> Row | None:
    """The first row that holds all of several wanted names. A single name may be a title too."""
    keys = {name_key(name) for name in wanted}
    candidates = rows if len(keys) > 1 else []
    return next((row for row in candidates if keys <= set(map(name_key, row[1]))), None)


def _count(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _values(cells: list[str]) -> int:
    return pc.sum(spellings.is_value(pa.array(cells))).as_py()


def _likeliest(rows: list[Row]) -> Row:
    """The fullest row above the data: titles and group headings leave cells empty."""
    plain = [row for row in rows if not _is_comment(row[1])] or rows
    widest = max(_count(cells) for _, cells in plain)
    with_values = (row for row in plain if _count(row[1]) > widest / 2 and _values(row[1]))
    line, cells = data = next(with_values, None) or (0, [])
    if not line:  # a table of text alone
        return next(row for row in plain if _count(row[1]) > widest / 2)
    above = [row for row in plain if row[0] < line]
    if above and line - above[-1][0] <= 2:
        above = _last_paragraph(above)
    fullest = max(above, key=lambda row: _count(row[1]), default=None)
    if fullest and widest == 1:
        return above[-1]
    if fullest and (_count(fullest[1]) > 1 or (not fullest[1][0] and widest == 2)):
        return fullest
    commented = [row for row in rows if row[0] < line and _is_comment(row[1])]
    if commented and len(commented[-1][1]) == len(cells) and _values(cells) == _count(cells):
        return commented[-1]
    if _values(cells) < _count(cells) or not cells[0]:  # a column for each year, say
        return data
    raise TableError(
        f"Line {line} holds only values, such as {cells[0]!r}, and no line above it names each "
        f"column. Add a header, or pass header_line={line} if these are the names. "
        "One column with decimal commas needs separator=';'."
    )


def _last_paragraph(rows: list[Row]) -> list[Row]:
    """The rows after the last gap, unless they are narrower than the ones before it."""
    gaps = [at for at in range(1, len(rows)) if rows[at][0] > rows[at - 1][0] + 1]
    last = rows[gaps[-1] :] if gaps else rows
    widths = [max(_count(cells) for _, cells in part) for part in (last, rows)]
    return last if widths[0] == widths[1] else rows


def blocks(
    rows: Iterator[Row], header: Header, positions: Sequence[int], delimited: bool
) -> Iterator[pa.RecordBatch]:
    """Batches of trimmed text: the line numbers, then the column at each of `positions`."""
    width = len(header.names)
    rows = _data_rows(rows, header, delimited)
    while True:
        lines: list[int] = []
        flat: list[str] = []
        for line, cells in islice(rows, _BLOCK_CELLS // width):
            lines.append(line)
            flat += cells
        if not lines:
            return
        text = pc.utf8_trim_whitespace(pa.array(flat, pa.string()))
        starts = np.arange(len(lines)) * width
        columns = [pa.array(lines), *(text.take(starts + position) for position in positions)]
        yield pa.record_batch(columns, names=["line", *map(str, positions)])


def _data_rows(rows: Iterator[Row], header: Header, delimited: bool) -> Iterator[Row]:
    width, single, gap = len(header.names), _count(header.names) == 1, 0
    started = False
    for line, cells in rows:
        if not (cells and cells[0].strip()) and not "".join(cells).strip():
            gap = gap or (line if single and started else 0)
            continue
        if cells[0].startswith("#") and _is_comment(cells):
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
    if "".join(cells[width:]).strip() or len(cells) == 1 < _count(header.names):
        raise TableError(
            f"Line {line} has {len(cells)} cell(s), {cells[:8]}, but the header on line "
            f"{header.line} has {width}. Name every column, quote values that hold the separator, "
            "and start notes with '# '."
        )
    return (cells + [""] * width)[:width]


def is_total(label: str) -> bool:
    return _TOTAL.fullmatch(label) is not None
