"""Checks on what users give the influenza model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._checks import number
from .population import AGE_GROUPS


def by_age(name: str, values: Any) -> list[Any]:
    """Seven values, from a sequence or from a mapping in which a group left out has zero."""
    groups = ", ".join(AGE_GROUPS)
    if isinstance(values, pd.Series) and not isinstance(values.index, pd.RangeIndex):
        values = values.to_dict()
    if isinstance(values, Mapping):
        for group in values:
            if group not in AGE_GROUPS:
                raise ValueError(f"{name} names the group {group!r}; the groups are {groups}.")
        return [values.get(group, 0) for group in AGE_GROUPS]
    if np.asarray(values, dtype=object).shape != (len(AGE_GROUPS),):
        raise ValueError(f"{name} is {values!r}; give seven numbers, for {groups}.")
    return list(values)


def shares(name: str, weights: Any) -> tuple[float, ...]:
    """Weights on any scale, as fractions of their sum."""
    if np.ndim(weights) != 1:
        raise ValueError(f"{name} is {weights!r}; give a sequence of weights.")
    checked = [number(f"An entry of {name}", weight, 0, 10**12) for weight in weights]
    if not any(checked):
        raise ValueError(f"{name} is {weights!r}; at least one weight must be positive.")
    return tuple(weight / sum(checked) for weight in checked)


def dose_counts(name: str, doses: Any, group_sizes: Sequence[int]) -> tuple[int, ...]:
    """Doses by age group, rounded to whole people."""
    return tuple(
        round(number(f"{name} for {group!r} (a group of {size:,} people)", count, 0, size))
        for group, size, count in zip(AGE_GROUPS, group_sizes, by_age(name, doses), strict=True)
    )
