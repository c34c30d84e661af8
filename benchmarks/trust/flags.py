"""Whether `fit.reliable` tells wrong posteriors from right ones, on few runs or many."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from benchmarks.common import cached
from benchmarks.trust import models
from benchmarks.trust.case import Case

FEEDS = (2, 5, 12, 30)  # runs, in units of (dimension + 1)
NOISY_FEED = 2  # a noisy simulator gets this many times as many


def study(case: Case, feed: int, seed: int) -> dict[str, Any]:
    budget = feed * (case.dimension + 1) * (NOISY_FEED if case.noisy else 1)
    return {"runs": budget} | case.score(case.calibrate(budget, seed))


def measure(names: Sequence[str], sets: int, feeds: Sequence[int], *, fresh: bool) -> pd.DataFrame:
    rows = []
    for name in names:
        for number in range(sets):
            case = models.case(name, number)
            for feed in feeds:
                key = f"trust/flags/{case.name}-{feed}"
                score = cached(key, partial(study, case, feed, number), fresh=fresh)
                rows.append({"problem": name, "set": number, "feed": feed} | score)
    return pd.DataFrame(rows)


def summary(studies: pd.DataFrame) -> pd.DataFrame:
    """How many posteriors are wrong, right or in between, and the share of each that is flagged."""
    wrong = ~((studies["shift"] <= 1) & (studies["width"] < 2))
    right = (studies["shift"] <= 0.3) & (studies["width"] <= 1.3)
    kinds = {
        "over 1 sd or 2x off": wrong,
        "between": ~wrong & ~right,
        "within 0.3 sd and 1.3x": right,
    }
    flagged = ~studies["reliable"]
    rows = {kind: (rows.sum(), flagged[rows].mean()) for kind, rows in kinds.items()}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["studies", "flagged"])
