"""Outputs among whatever else a program prints: `name = 1.5` lines, or lines of bare numbers."""

import math
import re
from collections.abc import Sequence

from .printed import OutputError, is_number, number, place

UNNAMED = ""
_NAMED = re.compile(r"\s*([^\W\d][^=:]*?)\s*[=:](.*)")
_R_PREFIX = re.compile(r"^\s*\[\d+\](?=\s)")
# No numbers as they stand, but no chatter either: Fortran's overflow, and 1.234.567.
_SPOILT = re.compile(r"[\d.+-]*\*\*[\d.*+-]*|[+-]?[1-9]\d?\d?(?:\.\d\d\d){2,}")
_GAP = re.compile(r"<?NA>?|(?i:-?nan\(\w*\)|-?1\.#(?:qnan|ind)\d*)")  # R's, and Microsoft C's
_PERHAPS_GAP = re.compile(r"[-.]|n/a|na|none|null|missing", re.IGNORECASE)  # among numbers
_GROUPED = re.compile(r"[+-]?[1-9]\d?\d?(?:,\d\d\d)+(?:\.\d+)?")
_DECIMAL_COMMA = re.compile(r"[+-]?(?:\d+|[1-9]\d?\d?(?:\.\d\d\d)+),\d+(?:[eE][+-]?\d+)?")

Line = tuple[int, str]


def read(
    lines: list[str], names: Sequence[str], decimal: str | None = None, separator: str | None = None
) -> dict[str, list[float]]:
    """A name that is printed several times collects its values in order."""
    lines = [_plain(line, decimal, separator) for line in lines] if decimal or separator else lines
    named, bare = _sort(lines, set(names))
    if names and (named or not bare):
        for name in names:
            if name not in named:
                raise OutputError(f"none of its {len(lines)} lines is like '{name} = 1.5'.")
        return {name: _numbers(named[name], name) for name in names}
    if named and any(is_number(word) for _, text in bare for word in _words(text)):
        raise OutputError(
            f"line {bare[0][0]} holds bare numbers, and others hold {list(named)[:5]}. "
            "Say which are the outputs with 'names'."
        )
    if named:
        return {name: _numbers(found, name) for name, found in named.items()}
    if not bare:
        raise OutputError(f"none of its {len(lines)} lines is like '1.5' or 'name = 1.5'.")
    if len(names) <= 1:
        name = names[0] if names else UNNAMED
        return {name: _numbers(bare, name)}
    return _columns(bare, names)


def _plain(line: str, decimal: str | None, separator: str | None) -> str:
    """The line with points as decimal marks, no grouping, and spaces between numbers."""

    def respell(match: re.Match[str]) -> str:
        if decimal == "," and re.fullmatch(r"[1-9]\d?\d?(\.\d\d\d)+(,\d+)?|\d+,\d+", match[0]):
            return match[0].replace(".", "").replace(",", ".")
        return match[0].replace(",", "" if decimal == "." and _GROUPED.fullmatch(match[0]) else " ")

    line = line.replace(separator, " ") if separator else line
    return re.sub(r"(?<![\w.])\d[\d.,]*\d", respell, line)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s,;]+", text)


def _numeric(words: list[str]) -> bool:
    """Whether these are numbers, or what programs print in the place of one."""
    rest = [w for w in words if not (is_number(w) or _SPOILT.fullmatch(w) or _GAP.fullmatch(w))]
    return len(rest) < len(words) and all(map(_PERHAPS_GAP.fullmatch, rest))


def _sort(lines: list[str], names: set[str]) -> tuple[dict[str, list[Line]], list[Line]]:
    """Named lines and bare lines; the rest is the program's chatter."""
    named: dict[str, list[Line]] = {}
    outputs, others, bare = set(names), [], {}
    for at, line in enumerate(lines, 1):
        words = _words(text := _R_PREFIX.sub("", line))
        if match := _NAMED.fullmatch(line):
            named.setdefault(match[1], []).append((at, match[2]))
            outputs.update([match[1]] if not names and _numeric(_words(match[2])) else ())
        elif words and words[0] in names and _numeric(words[1:]):
            named.setdefault(words[0], []).append((at, text.partition(words[0])[2]))
        elif _numeric(words):
            bare[at] = text
        elif words and (is_number(words[0]) or all(map(_PERHAPS_GAP.fullmatch, words))):
            others.append((at, text))
    # A row that is not all numbers, between two rows of its width, is no chatter.
    for at, text in others:
        if all(len(_words(bare.get(near, ""))) == len(_words(text)) for near in (at - 1, at + 1)):
            bare[at] = text
    return {name: named[name] for name in named if name in outputs}, sorted(bare.items())


def _number(word: str, line: int, name: str) -> float:
    is_gap = _GAP.fullmatch(word) or _PERHAPS_GAP.fullmatch(word)
    return math.nan if is_gap else number(word, line, name)


def _numbers(lines: list[Line], name: str) -> list[float]:
    _refuse_doubtful_commas(lines, name)
    return [_number(word, at, name) for at, text in lines for word in _words(text) or [""]]


def _refuse_doubtful_commas(lines: list[Line], name: str) -> None:
    """A comma between digits parts numbers only if some such word cannot be one number."""
    words = [(at, w) for at, text in lines for w in re.findall(r"[^\s;,]+(?:,[^\s;,]+)+", text)]
    if words and all(_GROUPED.fullmatch(w) or _DECIMAL_COMMA.fullmatch(w) for _, w in words):
        raise OutputError(
            f"{place(words[0][0], name)}: {words[0][1]!r} could be one number or several. Set the "
            "output's decimal to ',' if the comma is a decimal mark, or to '.' if it groups "
            "thousands, or its separator to ',' if it stands between numbers."
        )


def _columns(lines: list[Line], names: Sequence[str]) -> dict[str, list[float]]:
    """A column of numbers for each name, or a line for each."""
    rows = [(at, _words(text)) for at, text in lines]
    if len(lines) == len(names):  # "1,5" on each of two lines could be a line for each
        _refuse_doubtful_commas(lines, "")
    if all(len(words) == len(names) for _, words in rows):
        return {
            name: [_number(words[column], at, name) for at, words in rows]
            for column, name in enumerate(names)
        }
    if len(rows) == len(names) and all(len(words) == 1 for _, words in rows):
        return {name: _numbers([line], name) for name, line in zip(names, lines, strict=True)}
    _refuse_doubtful_commas(lines, "")
    at, words = next(row for row in rows if len(row[1]) != len(names))
    raise OutputError(f"line {at} has {len(words)} numbers, but the outputs are {list(names)}.")
