"""Finding the header among titles and comments."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np
import pyarrow as pa

from . import spellings
from .names import name_key
from .options import MAX_COLUMNS, Options, TableError, check_size
from .rows import SAMPLE, Row

_JUDGED = 100  # cells of a row from which it is judged to be a header or not
_SHEET_ERROR = re.compile(r"#N/A$|#[A-Z/0]+[!?]$")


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
        if len(sample) >= SAMPLE and not is_comment(sample[-SAMPLE // 2][1]):
            break
    filled = [row for row in sample if any(row[1])]
    if not filled or (stated and filled[0][0] != stated):
        raise TableError(
            f"Line {stated} is empty, so not the header." if stated else "It is empty."
        )
    line, cells = filled[0] if stated else _naming(filled, wanted) or _likeliest(filled)
    first = re.sub(r"^# +(?!of )", "", cells[0])  # as NumPy's savetxt writes a header
    names = [re.sub(f"^'({spellings.NEEDS_GUARD})", r"\1", name) for name in [first, *cells[1:]]]
    header = Header(line, [unicodedata.normalize("NFC", " ".join(n.splitlines())) for n in names])
    return header, chain((row for row in sample if row[0] > line), rows)


def is_comment(cells: list[str]) -> bool:
    """`# text` always is; `#1,20,30` is a row, and so is a header that starts with `#,`."""
    if not cells or not cells[0].startswith("#") or _SHEET_ERROR.match(cells[0]):
        return False
    return cells[0].startswith(("# ", "## ")) or not any(cells[1:])


def _naming(rows: list[Row], wanted: Sequence[str]) -> Row | None:
    """The first row that holds all of several wanted names. A single name may be a title too."""
    keys = {name_key(name) for name in wanted}
    candidates = rows if len(keys) > 1 else []
    return next((row for row in candidates if keys <= set(map(name_key, row[1]))), None)


def count_filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _span(row: Row) -> int:
    """How many columns a row could name. pandas and R leave the first name out."""
    return count_filled(row[1]) + (not row[1][0])


def _value_counts(rows: list[Row]) -> dict[int, int]:
    """By line, how many of the first cells hold a number or a date."""
    cells = [cell for _, row in rows for cell in row[:_JUDGED]]
    lines = [line for line, row in rows for _ in row[:_JUDGED]]
    return Counter(compress(lines, spellings.is_value(pa.array(cells)).to_pylist()))


def _likeliest(rows: list[Row]) -> Row:
    """The fullest row above the data: titles and group headings leave cells empty."""
    values = _value_counts(rows)
    plain = [row for row in rows if not is_comment(row[1]) and not _is_detail(row[1])] or rows
    widest = max(plain, key=_span)
    at = plain.index(widest)
    details_only = _span(widest) > 2 and all(count_filled(cells) <= 2 for _, cells in plain[:at])
    if details_only and not values[widest[0]] and all(values[line] for line, _ in plain[at + 1 :]):
        return widest
    wide = [row for row in plain if _span(row) > _span(widest) / 2]
    first = next((at for at, (line, _) in enumerate(wide) if values[line]), len(wide))
    above, data = wide[:first], wide[first:]
    if not above:
        return _header_of_values(rows, data[0])
    fullest, last = max(above, key=_span), above[-1]
    apart = all(line != last[0] - 1 for line, _ in rows)
    complete = _span(last) == _span(fullest) and not any(map(_marks_gap, last[1]))
    if apart and complete and data and all(values[line] for line, _ in data):
        return last  # the line before the gap was a title with the separator in it
    return fullest


def _marks_gap(cell: str) -> bool:
    return bool(cell) and cell.lower() in spellings.MISSING


def _is_detail(cells: list[str]) -> bool:
    return cells[0].endswith(":") and count_filled(cells) <= 2


def _header_of_values(rows: list[Row], first: Row) -> Row:
    """The header, where the first full row already holds values."""
    line, cells = first
    values = list(compress(cells, spellings.is_value(pa.array(cells)).to_pylist()))
    if not cells[0] or (cells[0] not in values and _are_headings(values)):
        return first
    for row in rows:
        if row[0] == line - 1 and is_comment(row[1]) and len(cells) <= count_filled(row[1]):
            return row
    raise TableError(
        f"Line {line} holds values, such as {values[0]!r}, and no line above it names each "
        f"column. Add a header, or pass header_line={line} if these are the names. "
        "One column with decimal commas needs separator=';'."
    )


def _are_headings(values: list[str]) -> bool:
    """Whether these head the columns of a wide table: years, dates, or even steps such as ages."""
    if not all(map(str.isdecimal, values)):
        return len(values) > 1 and spellings.dates(pa.array(values), True).null_count < len(values)
    numbers = [float(value) for value in values]
    steps = set(np.diff(numbers))
    even = len(numbers) > 2 and len(steps) == 1
    return 0 not in steps and (even or all(1500 < number < 2200 for number in numbers))
