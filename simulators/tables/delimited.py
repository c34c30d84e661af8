"""The rows of delimited text. pandas' parser finds every cell, and reads the plain numbers."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from io import BytesIO
from itertools import compress, islice
from statistics import mode
from typing import Any, TextIO

import numpy as np
import pandas as pd

from .header import TOP, Header, Row, is_comment
from .options import Options, TableError
from .spellings import MISSING

_BLOCK_CHARACTERS = 2**23
_LONGEST_CELL = 2**17  # of several lines; a longer one comes of a stray quote
_NEVER, _END, _STAND_IN = "\x1d", "\x1e", "\x1f"  # control characters, which no table holds
_GAPS = ["NaN", *MISSING, *map(str.upper, MISSING)]
_ROUNDS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)  # unless it is told not to


class Delimited:
    """`top` holds the first rows, from which to find the header."""

    def __init__(self, file: TextIO, suffix: str, options: Options) -> None:
        hint = re.fullmatch(r'\ufeff?"?sep=(.)"?\s*', file.readline(), re.IGNORECASE)
        first, lines, weight = options.get("header_line") or 1 + bool(hint), [], 0
        file.seek(0)
        for text in islice(file, first - 1, first + TOP**2):
            lines.append(text.lstrip("\ufeff"))
            content = text.rstrip(",;\t\n")  # comments count for nothing, and wide lines for more
            extra = sum(map(content.count, ",;\t|")) // 4 + len(content) // 1000 * 20
            if (weight := weight + (text[:1] != "#") * min(1 + extra, 25)) >= TOP:
                break
        self.separator = options.get("separator") or (hint and hint[1]) or _separator(lines, suffix)
        # pandas takes a separator of one byte.
        self._mark = self.separator if self.separator.isascii() else _STAND_IN
        self._file, self._skipped = file, options.get("skip_lines", ())
        self.top, self._after, is_open = self._rows("".join(lines), first)
        if is_open and not any(any(cells) for _, cells in self.top):
            raise _unclosed(self._after)

    def _parse(self, text: str, **options: Any) -> pd.DataFrame:
        content = BytesIO(text.replace("\ufeff", "").replace(self.separator, self._mark).encode())
        options |= {"float_precision": "round_trip"} if _ROUNDS else {}
        options["skipinitialspace"] = " " in text  # the parser is faster if it need not look
        return pd.read_csv(content, header=None, low_memory=False, **options)

    def _rows(self, text: str, line: int) -> tuple[list[Row], int, bool]:
        """Rows of any width, the line of the next, and whether that one has opened a quote."""
        if _NEVER in text or _END in text:
            raise TableError("It holds control characters, so it is not a table of text.")
        # With the separator as the end of a line, all the cells make one column.
        end, spaced = f"{self._mark}{_END}{self._mark}", self.separator == " "
        text = end[1:] + text.removesuffix("\n").replace("\n", end) + f'{end}x"'
        options = {"sep": _NEVER, "lineterminator": self._mark, "skip_blank_lines": spaced}
        *found, last = self._parse(text, dtype=object, na_filter=False, **options)[0].tolist()
        rows: list[Row] = []
        for row in _NEVER.join([*found, ""]).replace(end, "\n").split(_END)[1:]:
            cells = list(map(str.strip, row[1:-1].replace(_STAND_IN, self.separator).split(_NEVER)))
            if "\n" in row and max(map(len, cells)) > _LONGEST_CELL:
                raise _unclosed(line)
            if spaced and cells[0] == "#":
                cells[:2] = [" ".join(cells[:2])]
            rows.append((line, cells))
            line += 1 + row.count("\n")
        return rows[:-1], rows[-1][0], last != 'x"'

    def blocks(
        self, header: Header, text: Collection[int], decimal: str | None
    ) -> Iterator[pd.DataFrame]:
        """The data by line. Columns not in `text` are numbers, if plain ones or missing."""
        below = [row for row in self.top if row[0] > header.line]
        width = max(len(header.names), mode([len(cells) for _, cells in below] or [0]))
        width += self.separator == " "  # for spaces at the end of a line
        options = {"sep": self._mark, "decimal": decimal or _NEVER, "skip_blank_lines": False}
        options |= {"na_values": _GAPS, "keep_default_na": False}
        options["converters"] = dict.fromkeys(text, " ".__add__)  # the space keeps NA as text
        ruler = self._mark.join("0" * width) + "\n"  # the first row sets the width

        def parse(body: str, **more: Any) -> pd.DataFrame:
            return self._parse(ruler + body, **options, **more)[1:].copy()

        line, rest, start, blanks = below[0][0] if below else self._after, "", 0, []
        skipped = {*self._skipped, *header.rules}
        self._file.seek(0)
        next(islice(self._file, line - 1, line - 1), None)
        while more := self._file.read(_BLOCK_CHARACTERS) + self._file.readline():
            body, first, frame = rest + more + "\n" * (more[-1] != "\n"), line, None
            with suppress(pd.errors.ParserError):
                frame = parse(body)
            if frame is not None and ('"' not in body or len(frame) == body.count("\n")):
                lines, line, rest = first + np.arange(len(frame)), first + len(frame), ""
                odd = lines[_suspects(frame, header, text) | np.isin(lines, list(skipped))].tolist()
                texts = body.split("\n") if odd else []
                picked = "".join(f"{texts[at - first]}\n" for at in odd)
                found = self._rows(picked, 0)[0] if odd else []
                rows = [(at, cells) for at, (_, cells) in zip(odd, found, strict=True)]
            else:  # some rows are too long or take several lines, so look at them all
                (rows, line, _), texts, frame = self._rows(body, first), body.split("\n"), None
                lines = np.array([at for at, _ in rows], int)
                rest = "\n".join(texts[line - first :])
            junk = [at for at, cells in rows if at in skipped or not _is_data(at, cells, header)]
            blanks += [at for at, row in rows if header.lone and not (any(row) or at in skipped)]
            if junk or frame is None:
                keep = ~np.isin(lines, junk)
                kept = compress(texts, np.repeat(keep, np.diff(lines, append=line)))
                frame, lines = parse("\n".join([*kept, ""]), usecols=range(width)), lines[keep]
            if len(lines):
                start = start or lines[0]
                for gap in (at for at in blanks if start < at < lines[-1]):
                    raise TableError(
                        f"Line {gap} is empty, which in a table of one column may be a missing "
                        "value or only a gap. Write NA there, or delete the line."
                    )
                yield frame.set_axis(lines)
        if rest:
            raise _unclosed(line)


def _separator(top: list[str], suffix: str) -> str:
    """The mark that splits most lines evenly. Commas yield in a tie: they may be decimal."""
    lines = [line for line in top if line.strip() and not line.startswith("#")] or top
    unquoted = re.sub(r'"[^"]*"', "", "".join(lines)).split("\n")

    def evenness(mark: str) -> int:
        counts = Counter(line.count(mark) for line in unquoted if mark in line)
        return max(counts.values(), default=0)

    best = max("\t;,|", key=evenness)
    if evenness(best) > 1 or len(lines) <= 2 * evenness(best) or (best == "," and evenness(best)):
        return best
    return {".csv": ",", ".tsv": "\t"}.get(suffix, " ")


def _suspects(frame: pd.DataFrame, header: Header, text: Collection[int]) -> np.ndarray:
    """The rows that may be empty, a note, the header again or too long."""
    filled = frame.notna().to_numpy(copy=True)
    for at in text:
        filled[:, at] = frame[at].str.strip() != ""
    odd = ~filled[:, 1 - header.lone :].any(axis=1) | filled[:, len(header.names) :].any(axis=1)
    if frame[0].dtype.kind == "O":
        first = frame[0].astype(str).str.lstrip().str
        for start in ("#", *filter(None, header.echo[:1])):
            odd |= first.startswith(start, na=False).to_numpy(bool)
    return odd


def _is_data(line: int, cells: list[str], header: Header) -> bool:
    if not any(cells) or is_comment(cells) or cells == header.echo:
        return False
    if any(cells[len(header.names) :]) or (len(cells) == 1 and not header.lone):
        raise TableError(
            f"Line {line} has {len(cells)} cell(s), {cells[:8]}, but the header on line "
            f"{header.line} has {len(header.names)}. Name every column, quote values that hold the "
            "separator, and start notes with '# '."
        )
    return True


def _unclosed(line: int) -> TableError:
    return TableError(
        f"Line {line} opens a quote that is never closed, or not within {_LONGEST_CELL:,} "
        "characters. Close the quote or shorten the cell."
    )
