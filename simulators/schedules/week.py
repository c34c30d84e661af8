"""Seven days for each person."""

import numpy as np
import pandas as pd

from .codes import WEEK, plain_people
from .days import Days
from .features import Category, Features
from .generator import Generator


def generate_week(generator: Generator, people: pd.DataFrame, rng: np.random.Generator) -> Days:
    """Day `7 * i + d` is person i's, with Sunday as 0.

    The days are drawn independently, but what the table does not say of a person is guessed once:
    nobody is employed on Monday and retired on Tuesday.
    """
    people = plain_people(people)
    if features := getattr(generator, "features", None):
        people = people.assign(**_guessed(features, people, ~generator.children.among(people), rng))
    row, day = np.divmod(np.arange(len(WEEK) * len(people)), len(WEEK))
    week = people.iloc[row].assign(day=pd.Categorical.from_codes(day, WEEK))
    return generator.generate(week, rng)


def _guessed(
    features: Features, people: pd.DataFrame, wanted: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray | pd.Categorical]:
    """Every feature but age, which has to stay as stated to tell children from diarists."""
    values = np.full((len(features.features), len(people)), np.nan, np.float32)
    values[:, wanted] = features.filled(features.read(people[wanted]), rng)
    return {
        feature.name: pd.Categorical.from_codes(
            np.nan_to_num(row, nan=-1).astype(int), feature.levels
        )
        if isinstance(feature, Category)
        else row
        for feature, row in zip(features.features, values, strict=True)
        if feature.name != "age" or "age" not in people
    }
