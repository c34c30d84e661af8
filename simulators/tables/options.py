"""What a caller can settle about a table, and how large one may be."""

import codecs
import re
from collections.abc import Sequence
from typing import TypedDict

from .._checks import unknown

MAX_BYTES = 2**30  # of a text file or an unpacked workbook, read at once; in chunks, 64 times that
MAX_CELLS = 2**29  # of a Parquet file read at once, whose size on disk says little
MAX_COLUMNS = 50_000


class TableError(ValueError):
    """A table cannot be read or written; the message says where, why and what to do."""


class Options(TypedDict, total=False):
    """The keyword arguments of `read_table`. Lines are counted from 1."""

    optional: Sequence[str]  # more columns to match, which may be absent
    text: Sequence[str]  # columns that hold just that, if they are present
    numbers: Sequence[str]
    dates: Sequence[str]
    decimal: str | None  # "." or ","
    dayfirst: bool | None  # whether 01/02/2024 is the first of February
    separator: str | None
    encoding: str | None  # by default UTF-8, with or without a byte-order mark
    sheet: str | None  # by default the first that looks like a table
    header_line: int | None
    skip_lines: Sequence[int]  # such as units or totals


def check(options: Options) -> None:
    for name, value in options.items():
        if name not in Options.__annotations__:
            raise TableError(unknown("option", name, Options.__annotations__, listed=20))
        if name in ("optional", "text", "numbers", "dates") and isinstance(value, str):
            raise TableError(f"{name} is a list of column names: write {name}=[{value!r}].")
    for name, allowed in (("decimal", (".", ",")), ("dayfirst", (True, False))):
        if options.get(name) not in (*allowed, None):
            choices = " or ".join(map(repr, allowed))
            raise TableError(f"{name} is {options.get(name)!r}, but must be {choices}.")
    if not re.fullmatch(r'[^"\r\n\0]?', mark := options.get("separator") or ""):
        raise TableError(f"separator is {mark!r}, but must be one character, and no quote.")
    if (line := options.get("header_line") or 1) < 1:
        raise TableError(f"header_line is {line}, but lines are counted from 1.")
    try:
        codecs.lookup(options.get("encoding") or "utf-8")
    except LookupError:
        raise TableError(f"There is no encoding {options['encoding']!r}. Try 'cp1252'.") from None


def check_size(size: int, limit: int, unit: str, remedy: str) -> None:
    if size > limit:
        raise TableError(f"It has {size:,} {unit}, and the limit is {limit:,}. {remedy}")
