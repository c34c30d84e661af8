"""Finding the header among titles and comments."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from . import spellings
from .names import name_key
from .options import MAX_COLUMNS, Options, TableError, check_size

Row = tuple[int, list[str]]  # the line that it starts on, and its cells

TOP = 200  # lines from which the layout is judged
_JUDGED = 100  # cells of a row from which it is judged to be a header or not
_SHEET_ERROR = re.compile(r"#N/A$|#[A-Z/0]+[!?]$")
_GUARD = re.compile(f"^'(?={spellings.NEEDS_GUARD})")


class Header(NamedTuple):
    line: int
    names: list[str]  # "" where a column has none
    lone: bool  # whether it names only one
    echo: list[str]  # its cells, if no data could be the same; joined files repeat them
    rules: list[int]  # the lines just below it of "---", or of "-" for no unit
    rival: int | None  # a later line of names with values below, as after a table of settings


def find_header(top: list[Row], wanted: Sequence[str], options: Options) -> Header:
    widest = max((len(cells) for _, cells in top), default=0)
    check_size(widest, MAX_COLUMNS, "columns", "Put long series in rows instead.")
    stated, skipped = options.get("header_line"), set(options.get("skip_lines", ()))
    rows = [row for row in top if any(row[1]) and row[0] not in skipped]
    if not rows or (stated and rows[0][0] != stated):
        raise TableError(
            f"Line {stated} is empty, so not the header." if stated else "It is empty."
        )
    line, cells = rows[0] if stated else _naming(rows, wanted) or _likeliest(rows)
    first = re.sub(r"^# +(?!of )", "", cells[0])  # as NumPy's savetxt writes a header
    names = [_GUARD.sub("", " ".join(name.splitlines())) for name in [first, *cells[1:]]]
    names = [unicodedata.normalize("NFC", name) for name in names]
    lone, below = (
        count_filled(names) == 1,
        [r for r in rows if r[0] > line and not is_comment(r[1])],
    )
    rules = takewhile(lambda row: not (lone or "".join(row[1]).strip("-= ")), below)
    rivals = [row[0] for row in below[1:-1] if _is_names(row[1])]
    rival = rivals[0] if len(rivals) == 1 else None
    return Header(line, names, lone, cells * _is_names(cells), [at for at, _ in rules], rival)


def is_comment(cells: list[str]) -> bool:
    """`# text` always is; `#1,20,30` is a row, and so is a header that starts with `#,`."""
    if not cells or not cells[0].startswith("#") or _SHEET_ERROR.match(cells[0]):
        return False
    return cells[0].startswith(("# ", "## ")) or not any(cells[1:])


def _naming(rows: list[Row], wanted: Sequence[str]) -> Row | None:
    """The first row that holds all of several wanted names. A single name may be a title too."""
    keys = {name_key(name) for name in wanted}
    for row in rows:
        if len(keys) > 1 and keys <= set(map(name_key, row[1])):
            return row
        if row[1][0] == "[run number]" and _is_names(row[1]):  # NetLogo's, below its settings
            return row
    return None


def count_filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _span(row: Row) -> int:
    """How many columns a row could name. pandas and R leave the first name out."""
    return count_filled(row[1]) + (not row[1][0])


def _is_value(cell: str) -> bool:
    return bool(spellings.is_number(cell) or spellings.is_date(cell))


def _has_value(cells: list[str]) -> bool:
    return any(map(_is_value, cells[:_JUDGED]))


def _is_names(cells: list[str]) -> bool:
    return not _has_value(cells) and len({cell.lower() for cell in cells} - spellings.MISSING) > 1


def _likeliest(rows: list[Row]) -> Row:
    """The fullest row above the data: titles and group headings leave cells empty."""
    values = {line: _has_value(cells) for line, cells in rows}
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
    gapped = any(cell.lower() in spellings.MISSING for cell in filter(None, last[1]))
    complete = _span(last) == _span(fullest) and not gapped
    if apart and complete and data and all(values[line] for line, _ in data):
        return last  # the line before the gap was a title with the separator in it
    return fullest


def _is_detail(cells: list[str]) -> bool:
    return cells[0].endswith(":") and count_filled(cells) <= 2


def _header_of_values(rows: list[Row], first: Row) -> Row:
    """The header, where the first full row already holds values."""
    line, cells = first
    values = list(filter(_is_value, cells))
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
        return len(values) > 1 and any(map(spellings.is_date, values))
    numbers = [float(value) for value in values]
    steps = {after - before for before, after in pairwise(numbers)}
    even = len(numbers) > 2 and len(steps) == 1
    return 0 not in steps and (even or all(1500 < number < 2200 for number in numbers))
