"""Outputs among whatever else a program prints: `name = 1.5` lines, or lines of bare numbers."""

import re
from collections.abc import Sequence

from .printed import OutputError, is_number, number

UNNAMED = ""
_NAMED = re.compile(r"\s*([^\W\d][^=:]*?)\s*[=:](.*)")
_R_PREFIX = re.compile(r"^\s*\[\d+\](?=\s)")

Line = tuple[int, list[str]]


def read(lines: list[str], names: Sequence[str]) -> dict[str, list[float]]:
    """A name that is printed several times collects its values in order."""
    named, bare = _sort(lines, set(names))
    if names and (named or not bare):
        for name in names:
            if name not in named:
                raise OutputError(f"none of its {len(lines)} lines is like '{name} = 1.5'.")
        return {name: _numbers(named[name], name) for name in names}
    if named and any(is_number(word) for _, words in bare for word in words):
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


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s,;]+", text)


def _numeric(words: list[str]) -> bool:
    return bool(words) and all(
        is_number(w) or re.fullmatch(r"[\d.+-]*\*\*[\d.*+-]*", w) for w in words
    )


def _sort(lines: list[str], names: set[str]) -> tuple[dict[str, list[Line]], list[Line]]:
    """Named lines and bare lines; the rest is the program's chatter."""
    named: dict[str, list[Line]] = {}
    bare: list[Line] = []
    for at, line in enumerate(lines, 1):
        words = _words(_R_PREFIX.sub("", line))
        match = _NAMED.fullmatch(line)
        if match and (match[1] in names if names else _numeric(_words(match[2]))):
            named.setdefault(match[1], []).append((at, _words(match[2]) or [""]))
        elif words and words[0] in names and _numeric(words[1:]):
            named.setdefault(words[0], []).append((at, words[1:]))
        elif _numeric(words):
            bare.append((at, words))
    return named, bare


def _numbers(lines: list[Line], name: str) -> list[float]:
    return [number(word, at, name) for at, words in lines for word in words]


def _columns(lines: list[Line], names: Sequence[str]) -> dict[str, list[float]]:
    """A column of numbers for each name, or a line for each."""
    if all(len(words) == len(names) for _, words in lines):
        return {
            name: [number(words[column], at, name) for at, words in lines]
            for column, name in enumerate(names)
        }
    if len(lines) == len(names) and all(len(words) == 1 for _, words in lines):
        return {name: _numbers([line], name) for name, line in zip(names, lines, strict=True)}
    at, words = next(line for line in lines if len(line[1]) != len(names))
    raise OutputError(f"line {at} has {len(words)} numbers, but the outputs are {list(names)}.")
