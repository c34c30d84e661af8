"""The ways a route or schedule model can fail, and checks shared by its entry points."""

from collections.abc import Hashable, Iterable, Mapping
from difflib import get_close_matches
from math import isfinite
from numbers import Real
from typing import Any


class PathError(ValueError):
    """An observed path cannot happen in the model."""


class UnreachableError(ValueError):
    """No path leads to the shelter or destination, or none does in time."""


class DivergenceError(ValueError):
    """The values are infinite at these coefficients."""


class IdentificationError(ValueError):
    """The data do not determine some coefficients."""


class ConvergenceError(ValueError):
    """The search for the estimates stopped short of a maximum."""


def unknown(kind: str, name: Hashable, known: Iterable[Hashable]) -> str:
    """Say that a name does not exist, with the nearest one that does."""
    spellings = {str(option): option for option in known}
    nearest = get_close_matches(str(name), spellings, n=1)
    if nearest:
        return f"There is no {kind} {name!r}. Did you mean {spellings[nearest[0]]!r}?"
    return f"There is no {kind} {name!r}. Use one such as {list(spellings.values())[:8]}."


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    if not (isinstance(value, Real) and not isinstance(value, bool)) or not (
        low <= float(value) <= high and float(value).is_integer()
    ):
        raise ValueError(f"{name} is {value!r}; give a whole number from {low:,} to {high:,}.")
    return int(float(value))


def finite_number(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not isfinite(value):
        raise ValueError(f"{name} is {value!r}; give a finite number.")
    return float(value)


def named_numbers(given: Mapping[str, Any], names: Iterable[str]) -> dict[str, float]:
    """Check coefficients that may cover only some of `names`."""
    names = list(names)
    if not hasattr(given, "items"):
        raise TypeError(f"The coefficients are {given!r}; give a mapping from {names} to numbers.")
    for name, _ in given.items():
        if name not in names:
            raise ValueError(unknown("coefficient", name, names))
    return {name: finite_number(f"Coefficient {name!r}", value) for name, value in given.items()}


def every_number(given: Mapping[str, Any], names: Iterable[str]) -> list[float]:
    """Check coefficients that must cover all of `names`, and put them in that order."""
    names = list(names)
    numbers = named_numbers(given, names)
    if missing := [name for name in names if name not in numbers]:
        raise ValueError(f"No value is given for {missing}; give one for each of {names}.")
    return [numbers[name] for name in names]
