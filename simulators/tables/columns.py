"""Deciding what a column of text holds, from all of its cells, and converting it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import spellings
from .names import name_key
from .options import Options, TableError

Cell = tuple[int, str]  # line and text

_READINGS: dict[str, Callable[[pa.Array], pa.Array]] = {
    ".": partial(spellings.numbers, decimal="."),
    ",": partial(spellings.numbers, decimal=","),
    "day first": partial(spellings.dates, dayfirst=True),
    "month first": partial(spellings.dates, dayfirst=False),
    "day number": spellings.day_numbers,
    "boolean": spellings.booleans,
}
_MARKS = (".", ",")
_ORDERS = ("day first", "month first")
_TELLING = 100_000  # cells after which a column that is mostly text is taken for text


@dataclass
class Tally:
    """How a column's cells have fared under one reading."""

    accepted: int = 0
    rejected: Cell | None = None  # the first
    whole: bool = True
    largest: float = 0.0
    zoned: dict[bool, Cell] = field(default_factory=dict)  # the first date with and without a zone


class Column:
    """Sees every block of a column with `survey`, then `settle`s on a type and `convert`s."""

    def __init__(self, name: str, kind: str | None, options: Options) -> None:
        self.name, self.kind = name, kind
        decimal, dayfirst = options.get("decimal"), options.get("dayfirst")
        marks = [decimal] if decimal else [*_MARKS]
        orders = [*_ORDERS] if dayfirst is None else [_ORDERS[not dayfirst]]
        day_numbers = ["day number"] if name_key(name) == "date" else []
        readings = {
            "text": [],
            "numbers": marks,
            "dates": [*orders, "day number"],
            None: [*day_numbers, *marks, *orders, "boolean"],
        }[kind]
        self.tallies = {reading: Tally() for reading in readings}
        self.filled = self.missing = 0
        self.ambiguous: dict[tuple[str, str], Cell] = {}
        self.totals: Counter[str] = Counter()  # of labels such as `Total`
        self.first = self.last = (0, "")
        self.reading: str | None = None
        self.type = pa.string()

    def survey(self, lines: np.ndarray, cells: pa.Array) -> None:
        values, indices = _distinct(cells)
        filled = ~spellings.is_missing(values)
        counts = np.bincount(indices, minlength=len(values))[filled]
        values = values if filled.all() else values.filter(filled)
        self.filled += counts.sum()
        self.missing += len(cells) - counts.sum()
        self.last = (int(lines[-1]), cells[-1].as_py())
        if not len(values) or self.kind == "text":
            return

        def first(mask: pa.Array) -> Cell | None:
            at = pc.index(mask, True).as_py()
            if at < 0:
                return None
            return int(lines[pc.index(cells, values[at]).as_py()]), values[at].as_py()

        read = self._read(values)
        self.first = self.first if self.first[0] else first(values.is_valid()) or self.first
        for reading, plain in read.items():
            tally = self.tallies[reading]
            tally.accepted += counts.sum()
            if plain.null_count:
                tally.accepted -= counts[plain.is_null().to_numpy(zero_copy_only=False)].sum()
                tally.rejected = tally.rejected or first(plain.is_null())
            if not tally.rejected:
                _describe(tally, reading, plain, first)
        for pair in (_MARKS, _ORDERS):
            both_fit = all(self._fits(reading) for reading in pair)
            if both_fit and (cell := first(pc.not_equal(read[pair[0]], read[pair[1]]))):
                self.ambiguous.setdefault(pair, cell)
        if not self._fitting():
            at = pc.indices_nonzero(spellings.is_total(values)).to_numpy()
            for label, count in zip(values.take(at).to_pylist(), counts[at], strict=True):
                self.totals[label] += count
            if self.filled > _TELLING and not self._meant_as():
                self.tallies = {}

    def _read(self, values: pa.Array) -> dict[str, pa.Array]:
        """The values under each reading that still matters."""
        read: dict[str, pa.Array] = {}
        for reading in self._fitting():
            numeric = any(read[mark].null_count == 0 for mark in _MARKS if mark in read)
            ruled_out = numeric and reading not in _MARKS
            read[reading] = pa.nulls(len(values)) if ruled_out else _READINGS[reading](values)
        if all(plain.null_count for plain in read.values()):  # count for the error's sake
            read |= {r: _READINGS[r](values) for r in self.tallies if r not in read}
        return read

    def _fitting(self) -> list[str]:
        return [reading for reading in self.tallies if self._fits(reading)]

    def _fits(self, reading: str) -> bool:
        return reading in self.tallies and not self.tallies[reading].rejected

    def proves(self) -> set[str]:
        """The decimal mark or order of dates that this column shows its file to use."""
        fitting = [[r for r in pair if self._fits(r)] for pair in (_MARKS, _ORDERS)]
        return {readings[0] for readings in fitting if len(readings) == 1 and self.filled}

    def settle(self, proven: set[str], separator: str) -> None:
        """Choose the reading, with the help of what the file's other columns have `proven`."""
        if self.totals[self.last[1]] == 1:
            raise self._error(
                self.last,
                f"looks like a row of totals. Delete it or pass skip_lines=[{self.last[0]}]; "
                f"if it is data, pass text=[{self.name!r}].",
            )
        fitting = self._fitting()
        if not fitting:
            self._refuse_stray_cell()
            return
        if not self.filled:
            self.reading = "day first" if self.kind == "dates" else "."
            self.type = pa.timestamp("us") if self.kind == "dates" else pa.float64()
            return
        self.reading = fitting[0]
        for pair, cell in self.ambiguous.items():
            if self.reading in pair and set(pair) <= set(fitting):
                self.reading = self._resolve(pair, cell, proven, separator)
        self.type = self._type(self.reading)

    def _resolve(self, pair: tuple[str, str], cell: Cell, proven: set[str], separator: str) -> str:
        votes = proven & set(pair)
        if pair == _MARKS and "." in cell[1] and separator != ";":
            votes.add(".")  # only where semicolons separate is a point likely to group thousands
        if len(votes) == 1:
            return votes.pop()
        one, other = (_READINGS[reading](pa.array([cell[1]]))[0].as_py()[:10] for reading in pair)
        fixes = ("decimal='.'", "decimal=','")
        if pair == _ORDERS:
            fixes = ("dayfirst=True", "dayfirst=False, or write dates as 2024-01-31")
        raise self._error(
            cell, f"could be {one} or {other}. For the first pass {fixes[0]}, else {fixes[1]}."
        )

    def _type(self, reading: str) -> pa.DataType:
        tally = self.tallies[reading]
        if reading == "boolean":
            return pa.bool_()
        if reading in _MARKS:
            # Gaps make a column of floats, unless floats would change its whole numbers.
            exact = not self.missing or tally.largest >= 2**53
            return pa.int64() if tally.whole and exact and tally.largest < 2**63 else pa.float64()
        if (
            reading == "day number"
            and self.kind is None
            and len(self.first[1].partition(".")[0]) == 5
        ):
            raise self._error(
                self.first,
                f"may be a spreadsheet's count of days. If so, pass dates=[{self.name!r}] or save "
                f"dates as 2024-01-31; if not, pass numbers=[{self.name!r}].",
            )
        if len(tally.zoned) == 2:
            raise self._error(
                tally.zoned[False],
                f"has no time zone, but line {tally.zoned[True][0]} has. Give all or none one.",
            )
        return pa.timestamp("us", "UTC" if True in tally.zoned else None)

    def _meant_as(self) -> str | None:
        """The reading of a column that is at least half numbers or dates; others are text."""
        best = max(self.tallies, key=lambda reading: self.tallies[reading].accepted, default=None)
        return (
            best if best and (self.kind or 2 * self.tallies[best].accepted >= self.filled) else None
        )

    def _refuse_stray_cell(self) -> None:
        if (reading := self._meant_as()) and (stray := self.tallies[reading].rejected):
            what = {"boolean": "true or false"}.get(reading, f"a date ({reading})")
            what = f"a number with the decimal mark {reading!r}" if reading in _MARKS else what
            advice = f" If the column holds labels, pass text=[{self.name!r}]."
            raise self._error(
                stray,
                f"is not {what}. Correct it, leave the cell empty, or, if the line holds units or "
                f"a note, delete it or pass skip_lines=[{stray[0]}]."
                f"{'' if self.kind else advice}",
            )

    def _error(self, cell: Cell, problem: str) -> TableError:
        return TableError(f"Line {cell[0]}, column {self.name!r}: {cell[1][:80]!r} {problem}")

    def convert(self, cells: pa.Array) -> pa.Array:
        values, indices = _distinct(cells)
        if self.reading is None:
            return spellings.text(values).take(indices)
        if self.missing:
            values = pc.if_else(spellings.is_missing(values), None, values)
        return _READINGS[self.reading](values).cast(self.type).take(indices)


def _distinct(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Values, and the place of each cell among them. Repeats are merged where that saves work."""
    if len(cells) < 1000 or len(cells[:1000].unique()) > 950:
        return cells, np.arange(len(cells))
    encoded = cells.dictionary_encode()
    return encoded.dictionary, encoded.indices.to_numpy()


def _describe(
    tally: Tally, reading: str, plain: pa.Array, first: Callable[[pa.Array], Cell | None]
) -> None:
    """Note what decides the type: whether numbers are whole, and whether dates have a zone."""
    if reading in _MARKS:
        tally.whole = (
            tally.whole and pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(plain, "-"))).as_py()
        )
        if tally.whole:
            tally.largest = max(tally.largest, pc.max(pc.abs(plain.cast(pa.float64()))).as_py())
    elif reading != "boolean":
        zoned = pc.ends_with(plain, "+00:00")
        for has_zone, mask in ((True, zoned), (False, pc.invert(zoned))):
            if has_zone not in tally.zoned and (cell := first(mask)):
                tally.zoned[has_zone] = cell
