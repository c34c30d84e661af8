"""Rows of text, each with its line number, from a delimited file or a workbook."""

import csv
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date
from difflib import get_close_matches
from itertools import chain, islice
from pathlib import Path
from typing import Any

from .names import name_key
from .options import MAX_BYTES, Options, TableError, check_size
from .spellings import NEEDS_GUARD

Row = tuple[int, list[str]]
SAMPLE = 200  # lines from which the layout is judged
_END = "\x00end"


@contextmanager
def text_rows(path: Path, options: Options) -> Iterator[tuple[Iterator[Row], str]]:
    """The rows of a delimited file, and its separator."""
    encoding = options.get("encoding") or "utf-8"
    try:
        with path.open(encoding=encoding) as file:
            sample = [file.readline().removeprefix("\ufeff"), *islice(file, SAMPLE)]
            while sample[-1].startswith("#") and (more := list(islice(file, SAMPLE))):
                sample += more
            if "\x00" in sample[0]:
                raise UnicodeError
            hint = re.fullmatch(r'"?sep=(.)"?\s*', sample[0], re.IGNORECASE)
            if hint:
                sample[0] = "\n"
            separator = options.get("separator") or (hint[1] if hint else _separator(sample, path))
            yield _split(chain(sample, file), separator), separator
    except UnicodeError:
        raise TableError(
            f"It is not {encoding} text. Save it as 'CSV UTF-8', or name its encoding, such as "
            "encoding='cp1252' (Excel's plain CSV) or encoding='utf-16' (Excel's Unicode text)."
        ) from None


def _separator(sample: list[str], path: Path) -> str:
    """The mark that splits most lines evenly. Commas yield in a tie: they may be decimal."""
    lines = [line for line in sample if line.strip() and not line.startswith("#")] or sample

    def evenness(mark: str) -> int:
        unquoted = re.sub(r'"[^"]*"', "", "".join(lines)).split("\n")
        counts = Counter(line.count(mark) for line in unquoted if mark in line)
        return max(counts.values(), default=0)

    best = max("\t;,|", key=evenness)
    if evenness(best) > 1 or len(lines) <= 2 * evenness(best) or (best == "," and evenness(best)):
        return best
    return {".csv": ",", ".tsv": "\t"}.get(path.suffix.lower(), " ")


def _split(lines: Iterator[str], separator: str) -> Iterator[Row]:
    # A quote that is never closed swallows the rest of the file, and with it this last line.
    reader = csv.reader(chain(lines, ["\n", _END]), delimiter=separator, skipinitialspace=True)
    line, last = 1, [_END]
    try:
        for cells in reader:
            if cells == last:
                return
            if cells and cells[-1].endswith(_END):
                break
            if separator == " " and cells[:1] == ["#"]:
                cells[:2] = [" ".join(cells[:2])]
            yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        pass
    raise TableError(
        f"Line {line} opens a quote that is never closed, or has a cell of more than "
        f"{csv.field_size_limit():,} characters. Close the quote or shorten the cell."
    )


@contextmanager
def workbook_rows(path: Path, options: Options) -> Iterator[tuple[Iterator[Row], str]]:
    """The rows of one sheet, spelled as a text file would hold them."""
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
        yield _cells(results[title], formulas[title], options.get("decimal") or "."), ""


def _sheet(book: Any, wanted: str | None) -> str:
    """The sheet asked for, or else the first visible one that looks like a table."""
    titles = [sheet.title for sheet in book.worksheets]
    if wanted is not None:
        for title in titles:
            if name_key(title) == name_key(wanted):
                return title
        nearest = get_close_matches(str(wanted), titles, n=1, cutoff=0)[0]
        raise TableError(f"There is no sheet {wanted!r} in {titles}. Did you mean {nearest!r}?")
    for sheet in book.worksheets:
        sheet.reset_dimensions()
        for row in islice(sheet.values, SAMPLE if sheet.sheet_state == "visible" else 0):
            filled = [value for value in row if value is not None]
            if len(filled) > 1 or any(isinstance(value, int | float) for value in filled):
                return sheet.title
    return titles[0]


def _cells(results: Any, formulas: Any, decimal: str) -> Iterator[Row]:
    results.reset_dimensions()  # the size that a sheet states is often wrong
    formulas.reset_dimensions()
    for line, (cells, sources) in enumerate(zip(results.rows, formulas.rows, strict=True), 1):
        for cell, source in zip(cells, sources, strict=True):
            if source.data_type == "f" and cell.value is None and cell.data_type == "n":
                raise TableError(
                    f"Cell {source.coordinate} holds a formula without its result. "
                    "Open the workbook in a spreadsheet and save it."
                )
        row = [_spell(cell.value, decimal) for cell in cells]
        if any(row[1:]) and row[0].startswith("# "):  # in a sheet, a comment takes one cell
            row[0] = f"'{row[0]}"
        yield line, row


def _spell(value: object, decimal: str) -> str:
    if isinstance(value, float):  # a fourth decimal keeps 1.234 from looking like thousands
        return re.sub(r"(\.\d\d\d)$", r"\g<1>0", repr(value)).replace(".", decimal)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str) and value.startswith("'") and re.match(NEEDS_GUARD, value):
        return f"'{value}"  # this apostrophe is the user's own
    return "" if value is None else str(value)
