"""One sheet of a workbook, as tab-separated text with a line for each row."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any

from .._checks import unknown
from .header import TOP
from .names import name_key
from .options import MAX_BYTES, Options, TableError, check_size
from .spellings import NEEDS_GUARD


def sheet_text(path: Path, options: Options) -> str:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        check_size(unpacked, MAX_BYTES, "bytes when unpacked", "Save it as CSV.")
        # Formulas are read too: one without a stored result must not pass for an empty cell.
        results, formulas = (
            openpyxl.load_workbook(path, read_only=True, data_only=only) for only in (True, False)
        )
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise TableError(f"It is not a readable workbook ({error}). Save it again.") from error
    with closing(results), closing(formulas):
        title = _sheet(results, options.get("sheet"))
        return "".join(_lines(results[title], formulas[title], options.get("decimal") or "."))


def _sheet(book: Any, wanted: str | None) -> str:
    """The sheet asked for, or else the first visible one that looks like a table."""
    titles = [sheet.title for sheet in book.worksheets]
    if wanted is not None:
        for title in titles:
            if name_key(title) == name_key(wanted):
                return title
        raise TableError(unknown("sheet", wanted, titles))
    for sheet in book.worksheets:
        sheet.reset_dimensions()
        for row in islice(sheet.values, TOP if sheet.sheet_state == "visible" else 0):
            filled = [value for value in row if value is not None]
            if len(filled) > 1 or any(isinstance(value, int | float) for value in filled):
                return sheet.title
    return titles[0]


def _lines(results: Any, formulas: Any, decimal: str) -> Iterator[str]:
    from openpyxl.cell.read_only import EMPTY_CELL

    results.reset_dimensions()  # the size that a sheet states is often wrong
    formulas.reset_dimensions()
    sources = enumerate(formulas.rows, 1)  # parsed only as far as there is a doubt
    for line, cells in enumerate(results.rows, 1):
        blank = [c for c in cells if c.value is None and c.data_type == "n" and c is not EMPTY_CELL]
        source = next(row for at, row in sources if at == line) if blank else ()
        for cell in blank:
            if source[cell.column - 1].data_type == "f":
                raise TableError(
                    f"Cell {cell.coordinate} holds a formula without its result. "
                    "Open the workbook in a spreadsheet and save it."
                )
        row = [_spell(cell.value, decimal).replace("\r\n", "\n") for cell in cells]
        if any(row[1:]) and row[0].startswith("# "):  # in a sheet, a comment takes one cell
            row[0] = f"'{row[0]}"
        quoted = ('"{}"'.format(cell.replace('"', '""').replace("\n", "\r")) for cell in row)
        yield "\t".join(quoted) + "\t" * (len(row) == 1) + "\n"


def _spell(value: object, decimal: str) -> str:
    if isinstance(value, float):  # a fourth decimal keeps 1.234 from looking like thousands
        text = repr(value)
        return (f"{text}0" if text[-4:-3] == "." else text).replace(".", decimal)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str) and value.startswith("'") and re.match(NEEDS_GUARD, value):
        return f"'{value}"  # this apostrophe is the user's own
    return "" if value is None else str(value)
