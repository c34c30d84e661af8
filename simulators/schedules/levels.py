"""Read a column of categories, such as sex, state or day, however it is spelled."""

import warnings

import numpy as np
import pandas as pd

from .codes import ALIASES, MISSING, WEEK, WEEKEND, spelling

BLANKS = ("", "unknown", "na", "n/a", *map(str, MISSING))


def level_of(name: str, value: object) -> str:
    word = spelling(value)
    return ALIASES.get(name, {}).get(word, word)


def levels_in(name: str, column: pd.Series) -> tuple[str, ...]:
    levels = {level_of(name, value) for value in column.dropna().unique()} - {*BLANKS}
    if name == "sex" and "0" in levels:
        raise ValueError(
            "'sex' holds '0', so its 1 may not be the survey's code for male. Recode the column "
            "as male and female."
        )
    return tuple(sorted(levels))


def read_levels(name: str, levels: tuple[str, ...], column: pd.Series) -> np.ndarray:
    """Each value's position in `levels`; NaN where it is blank or no diary has it."""
    codes, values = pd.factorize(column)
    words = [level_of(name, value) for value in values]
    position = pd.Index(levels, dtype=object).get_indexer(words)
    unseen = [
        value
        for value, word, at in zip(values, words, position, strict=True)
        if at < 0 and word not in BLANKS
    ]
    # In the survey's short vocabularies, a strange word means another coding, not a new group.
    vocabulary = set(ALIASES.get(name, {}).values())
    if name != "state" and set(levels) <= vocabulary:
        for value in (value for value in unseen if level_of(name, value) not in vocabulary):
            raise ValueError(
                f"{name!r} holds {str(value)!r}; expected one of {', '.join(levels)}. "
                "Recode it, or leave the cell empty where it is unknown."
            )
    if unseen:
        shown = ", ".join(sorted(map(str, unseen))[:5])
        warnings.warn(f"No diary has the {name} {shown}; treated as unknown.", stacklevel=2)
    return np.append(np.where(position < 0, np.nan, position), np.nan).astype(np.float32)[codes]


def on_weekend(people: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    """Whether each person's day is a Saturday or Sunday; an unknown day is drawn at random."""
    day = rng.integers(len(WEEK), size=len(people))
    if "day" in people:
        known = read_levels("day", WEEK, people["day"])
        day = np.where(np.isnan(known), day, known).astype(int)
    return WEEKEND[day]
