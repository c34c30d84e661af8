"""The bundled diaries, which stand in for a survey where the user has none."""

from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd

from .codes import ACTIVITIES, LOCATIONS
from .days import Days, offsets_of
from .diaries import Diaries
from .stratified import StratifiedForest

FILE = "synthetic_2014.parquet"
EPISODE = ["activity", "location", "minutes"]  # a list in each row; the first two are positions


def synthetic_diaries() -> Diaries:
    """Made-up diaries with the time use of the 2014 American Time Use Survey.

    They have `age`, `sex`, `employment` and `day`. `python -m benchmarks.synthetic_diaries` makes
    them from the survey (U.S. Bureau of Labor Statistics); none is a real person's day.
    """
    with files(__package__).joinpath(FILE).open("rb") as stream:
        table = pd.read_parquet(stream)
    activity, location, minutes = (np.concatenate(table[name].tolist()) for name in EPISODE)
    offsets = offsets_of(table["minutes"].map(len).to_numpy())
    names = tuple(ACTIVITIES.values()), tuple(LOCATIONS.values())
    days = Days(offsets, activity, location, minutes, *names)
    return Diaries(table.drop(columns=[*EPISODE, "weight"]), days, table["weight"].to_numpy())


@cache
def bundled() -> tuple[Diaries, StratifiedForest]:
    """Those diaries and their generator, fitted once in a process. Neither may be changed."""
    diaries = synthetic_diaries()
    return diaries, StratifiedForest().fit(diaries)
