"""Checks on single settings, with errors that give the value and what was expected."""

from collections.abc import Collection, Hashable, Iterable
from difflib import get_close_matches
from math import inf, isfinite
from numbers import Real
from typing import Any


def whole_number(name: str, value: Any, low: int = 1, high: float = inf) -> int:
    """`value` as an int. A float that is whole, such as `1e6`, will do."""
    if not _is_finite(value) or value % 1 or not low <= value <= high:
        span = f"of at least {low:,}" if high == inf else f"from {low:,} to {high:,}"
        raise ValueError(f"{name} is {value!r}; give a whole number {span}.")
    return int(value)


def finite_number(name: str, value: Any) -> float:
    if not _is_finite(value):
        raise ValueError(f"{name} is {value!r}; give a finite number.")
    return float(value)


def number(name: str, value: Any, low: float, high: float) -> float:
    if not _is_finite(value) or not low <= value <= high:
        raise ValueError(f"{name} is {value!r}; give a number from {low:,} to {high:,}.")
    return float(value)


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise ValueError(f"{name} is {value!r}; give one of {', '.join(map(repr, choices))}.")


def unknown(kind: str, name: Hashable, known: Iterable[Hashable], listed: int = 8) -> str:
    """Say that a name does not exist, with the nearest one that does or else some of them."""
    spellings = {str(option): option for option in known}
    nearest = get_close_matches(str(name), spellings, n=1)
    if nearest:
        return f"There is no {kind} {name!r}. Did you mean {spellings[nearest[0]]!r}?"
    which = "of" if len(spellings) <= listed else "such as"
    return f"There is no {kind} {name!r}. Use one {which} {list(spellings.values())[:listed]}."


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)
