"""The user's tables, names and coefficients, checked once as they come in."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from .._checks import finite_number, unknown
from ..tables import TableError, match_columns, read_table
from .graph import Integers

Table: TypeAlias = pd.DataFrame | str | PathLike[str]

_NAME_COLUMNS = ("from", "to", "link", "from_link", "to_link", "person", "path", "node", "group")
_TEXT_COLUMNS = ("location", "start")
# pandas writes 3.0 for 3 in a column that has gaps.
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0)?")


def as_table(
    source: Table,
    what: str,
    required: Sequence[str],
    optional: Sequence[str] = (),
    names: Sequence[str] = _NAME_COLUMNS,
) -> pd.DataFrame:
    """A table of our own, numbered from 0, in which the `required` columns have no gaps.

    Both kinds of column are matched regardless of letter case, and get the spelling given here.
    Those among `names` hold the names of things, not quantities.
    """
    if not isinstance(source, pd.DataFrame | str | PathLike):
        raise TypeError(
            f"The {what} are a {type(source).__name__}; give a DataFrame or the name of a file, "
            f"with the columns {list(required)}."
        )
    naming = [column for column in (*required, *optional) if column in names]
    text = [*naming, *(column for column in required if column in _TEXT_COLUMNS)]
    table = source if isinstance(source, pd.DataFrame) else read_table(source, text=text)
    if table.empty:
        raise ValueError(f"The table of {what} is empty; give at least one row.")
    try:
        spellings = match_columns(map(str, table.columns), required, optional)
    except TableError as error:
        raise TableError(f"The table of {what}: {error}") from None
    table = table.rename(columns=spellings).reset_index(drop=True)
    if not isinstance(source, pd.DataFrame):
        table = table.assign(**{name: _as_names(table[name]) for name in naming if name in table})
    for column in required:
        if (gaps := table[column].isna()).any():
            raise ValueError(f"Row {gaps.argmax() + 1} of the {what} has no {column!r}; fill it.")
    return table


def _as_names(text: pd.Series) -> Any:
    """Whole numbers if all are plainly so. Otherwise text, so that 1.1 and 1.10 stay apart."""
    codes, words = text.factorize()
    numbers = [int(match[1]) for word in words if (match := _WHOLE.fullmatch(str(word)))]
    if len(numbers) < len(words):
        return text
    column = pd.array(numbers, dtype="Int64").take(codes, allow_fill=True)
    return column if (codes < 0).any() else column.to_numpy(np.int64)


def as_list(names: Any) -> list[Any]:
    """One name or several. A tuple is several, so a node named by a tuple goes in a list."""
    return list(names) if pd.api.types.is_list_like(names) else [names]


def look_up(labels: pd.Index, wanted: Iterable[Hashable]) -> Integers:
    """Each name's position among `labels`, or -1. The number 2 and the text "2" are one name."""
    names = _index(wanted)
    found = labels.get_indexer(names)
    if (missing := found < 0).any():
        by_spelling = {str(label): at for at, label in enumerate(labels)}
        found[missing] = [by_spelling.get(str(name), -1) for name in names[missing]]
    return found


def positions(labels: pd.Index, wanted: Iterable[Hashable], kind: str) -> Integers:
    """As `look_up`, but a name that is not there is refused."""
    names = _index(wanted)
    found = look_up(labels, names)
    if (found < 0).any():
        raise ValueError(unknown(kind, names[found < 0].tolist()[0], labels))
    return found


def _index(names: Iterable[Hashable]) -> pd.Index:
    return pd.Index(names, tupleize_cols=False)  # type: ignore[call-overload]


def named_numbers(given: Mapping[str, Any], names: Sequence[str]) -> dict[str, float]:
    """Check coefficients that may cover only some of `names`."""
    if not hasattr(given, "items"):
        raise TypeError(f"The coefficients are {given!r}; give a mapping from {names} to numbers.")
    numbers = {}
    for name, value in given.items():
        if name not in names:
            raise ValueError(unknown("coefficient", name, names))
        numbers[name] = finite_number(f"Coefficient {name!r}", value)
    return numbers


def every_number(given: Mapping[str, Any], names: Sequence[str]) -> list[float]:
    """Check coefficients that must cover all of `names`, and put them in that order."""
    numbers = named_numbers(given, names)
    if missing := [name for name in names if name not in numbers]:
        raise ValueError(f"No value is given for {missing}; give one for each of {names}.")
    return [numbers[name] for name in names]
