"""What sets the length of an episode: the linear regression of Liu, section 4.1.2.

Liu treats episodes as independent. One person's episodes are not, so errors are clustered by diary.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy import stats

from .days import DAWN, DAY
from .diaries import Diaries, check_diaries
from .features import RANK, Features

BLOCK = 5_000  # diaries whose episodes are in memory together
Blocks = Iterator[tuple[np.ndarray, np.ndarray]]


def duration_regression(diaries: Diaries, *, weighted: bool = True, seed: int = 0) -> pd.DataFrame:
    """Regress minutes on the activity, its clock time, the day so far and the person.

    `error`, `t` and `p_value` are clustered by diary; `textbook_error` is the usual one. A term
    that earlier ones determine is left out, as is a feature of many categories, such as the
    state. `.attrs["r2"]` is the share of variance explained.
    """
    check_diaries(diaries)
    rng = np.random.default_rng(seed)
    features, names = Features(diaries, rng), diaries.days.activities
    # A rank is derived from the time use itself, so a test of it would mean nothing.
    testable = [at for at, name in enumerate(features.columns) if not name.endswith(RANK)]
    people = features.encode(diaries.people, rng)[:, testable]
    terms = ["intercept", *(f"activity={name}" for name in names[1:]), "clock_minutes"]
    terms += [f"{kind}_so_far={name}" for kind in ("episodes", "minutes") for name in names]
    terms += [features.columns[at] for at in testable]
    weights = diaries.weights / diaries.weights.mean() if weighted else np.ones(len(diaries))
    return _clustered_least_squares(lambda: _episode_rows(diaries, people, weights), terms)


def _clustered_least_squares(blocks: Callable[[], Blocks], terms: list[str]) -> pd.DataFrame:
    """Two passes over the blocks: one for the estimates, and one for their errors."""
    gram = np.sum([rows.T @ rows for rows, _ in blocks()], axis=0)
    kept = _independent(gram[:-1, :-1])
    scale = np.sqrt(gram.diagonal()[kept])
    scales = np.outer(scale, scale)
    bread = np.linalg.inv(gram[np.ix_(kept, kept)] / scales) / scales
    estimate = bread @ gram[kept, -1]
    meat, squares, episodes, clusters = np.zeros_like(bread), 0.0, 0, 0
    for rows, offsets in blocks():
        residuals = rows[:, -1] - rows[:, kept] @ estimate
        scores = np.add.reduceat(rows[:, kept] * residuals[:, None], offsets)
        meat, squares = meat + scores.T @ scores, squares + residuals @ residuals
        episodes, clusters = episodes + len(rows), clusters + len(offsets)

    if clusters < 2 or episodes <= len(kept):
        raise ValueError(f"{clusters} diaries are too few for {len(kept)} terms. Use more.")
    correction = clusters / (clusters - 1) * (episodes - 1) / (episodes - len(kept))
    error = np.sqrt(correction * (bread @ meat @ bread).diagonal().clip(0))
    table = pd.DataFrame({"estimate": estimate, "error": error}, np.array(terms)[kept])
    table["t"] = table["estimate"] / table["error"]
    table["p_value"] = 2 * stats.t.sf(table["t"].abs(), clusters - 1)
    table["textbook_error"] = np.sqrt(bread.diagonal() * squares / (episodes - len(kept)))
    table.attrs["r2"] = 1 - squares / (gram[-1, -1] - gram[0, -1] ** 2 / gram[0, 0])
    return table.rename_axis("term")


def _episode_rows(diaries: Diaries, people: np.ndarray, weights: np.ndarray) -> Blocks:
    """Blocks of predictors with minutes last, times the root weight, and where diaries begin."""
    for start in range(0, len(diaries), BLOCK):
        days = diaries[start : start + BLOCK].days
        person = start + days.person
        activity = np.eye(len(days.activities))[days.activity]
        activity[:, 0] = 1
        history = days.history().reshape(len(person), -1)
        clock = (days.elapsed + DAWN) % DAY
        rows = np.column_stack([activity, clock, history, people[person], days.durations])
        yield rows * np.sqrt(weights[person])[:, None], days.offsets[:-1]


def _independent(gram: np.ndarray) -> list[int]:
    """The columns that are not linear combinations of earlier ones, by Gaussian elimination."""
    rest, kept = gram.copy(), []
    for i in range(len(gram)):
        if rest[i, i] > 1e-9 * gram[i, i]:
            kept.append(i)
            rest -= np.outer(rest[i], rest[i]) / rest[i, i]
    return kept
