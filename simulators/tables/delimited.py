"""The rows of a text file with a separator between its cells."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import StringIO
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from .options import Options, TableError
from .rows import SAMPLE, Block, Row, Source

_BLOCK_CHARACTERS = 2**23
_END = "\x00end"


@contextmanager
def open_delimited(path: Path, options: Options) -> Iterator[Source]:
    try:
        with path.open(encoding=options.get("encoding") or "utf-8-sig") as file:
            sample = [file.readline(), *islice(file, SAMPLE)]
            while sample[-1].startswith("#") and (more := list(islice(file, SAMPLE))):
                sample += more
            hint = re.fullmatch(r'"?sep=(.)"?\s*', sample[0], re.IGNORECASE)
            if hint:
                sample[0] = "\n"
            separator = options.get("separator") or (hint[1] if hint else _separator(sample, path))
            yield _Delimited("".join(sample), file, separator)
    except UnicodeError:
        raise TableError(
            f"It is not {options.get('encoding') or 'UTF-8'} text. Save it as 'CSV UTF-8', or name "
            "its encoding, such as encoding='cp1252' (Excel's plain CSV) or encoding='utf-16' "
            "(Excel's Unicode text)."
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


class _Delimited(Source):
    """The `csv` module takes any row. Arrow is ten times as fast, but takes only even ones."""

    def __init__(self, ahead: str, file: TextIO, separator: str) -> None:
        super().__init__(self._split(), separator)
        self._ahead, self._file = StringIO(ahead), file
        self._lines_read = self._latest_row = 0

    def _lines(self) -> Iterator[str]:
        while line := self._ahead.readline() or self._file.readline():
            self._lines_read += 1
            yield line

    def _split(self) -> Iterator[Row]:
        # A quote that is never closed swallows the rest of the file, and with it this last line.
        lines = chain(self._lines(), ["\n", _END])
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        while True:
            self._latest_row = self._lines_read + 1
            try:
                cells = next(reader)
            except csv.Error:
                break
            if cells == [_END]:
                return
            if cells and cells[-1].endswith(_END):
                break
            if self.separator == " " and cells[:1] == ["#"]:
                cells[:2] = [" ".join(cells[:2])]
            yield self._latest_row, cells
        raise TableError(
            f"Line {self._latest_row} opens a quote that is never closed, or has a cell of more "
            f"than {csv.field_size_limit():,} characters. Close the quote or shorten the cell."
        )

    def blocks(self, after: int, width: int, accept: Callable[[Block], bool]) -> Iterator[Block]:
        if after != self._latest_row or self.separator == " ":
            return
        while text := self._stretch():
            block = self._even(text, width)
            if block is None or not accept(block):
                self._ahead = StringIO(text)
                return
            self._lines_read += len(block.lines)
            yield block

    def _stretch(self) -> str:
        text = self._ahead.read()
        if len(text) < _BLOCK_CHARACTERS:
            text += self._file.read(_BLOCK_CHARACTERS - len(text)) + self._file.readline()
        return text

    def _even(self, text: str, width: int) -> Block | None:
        """The text by column, if each of its lines is one row of `width` cells."""
        if '"' in text and ' "' in text:  # to Arrow, a space before a quote makes it text
            return None
        # One more row goes last, for an open quote to swallow.
        content = "".join([text.removesuffix("\n"), "\n-", self.separator * (width - 1)]).encode()
        count, names = content.count(b"\n"), list(map(str, range(width)))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(content) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), check_utf8=False
                ),
            )
        except ValueError:
            return None
        if len(table) != count + 1:
            return None
        lines = self._lines_read + 1 + np.arange(count)
        return Block(lines, table[:count].combine_chunks().to_batches()[0].columns)
