"""The paper's two analyses: do states differ in their transitions, and what sets durations?

Liu treats episodes as independent. One person's episodes are not, and people have weights, so
both analyses take the diary as their unit and give the textbook figure beside their own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from .days import DAWN, DAY
from .diaries import Diaries
from .features import RANK, Features
from .generator import check_count
from .levels import level_of, levels_in, read_levels
from .markov import states_of

BLOCK = 5_000  # diaries whose episodes are in memory together


@dataclass(frozen=True, eq=False)
class StateTest:
    """`p_value` tests that all the states share one transition matrix.

    `transitions` has a row for each pair of activities, with each state's weighted probability,
    its own `p_value`, and `adjusted_p`, which allows for the number of pairs. `textbook_p` is
    the chi-square test on raw counts: for two states, the two-sample test of proportions.
    """

    statistic: float
    p_value: float
    textbook_p: float
    transitions: pd.DataFrame


def compare_states(
    diaries: Diaries, *states: str, permutations: int = 999, seed: int = 0
) -> StateTest:
    """Test the named states, or all, by reassigning whole diaries among them at random."""
    check_count("permutations", permutations)
    names, state = _chosen_states(diaries, states)
    diaries, state = diaries[state >= 0], state[state >= 0]
    days, kinds = diaries.days, len(diaries.days.activities)
    previous = days.previous()
    inner = previous < kinds
    person, pair = days.person[inner], (previous.astype(int) * kinds + days.activity)[inner]
    # Small states are weighted up in the survey, which says nothing about their transitions.
    weights = diaries.weights * (np.bincount(state) / np.bincount(state, diaries.weights))[state]

    def tabulate(labels: np.ndarray, amounts: np.ndarray | None) -> np.ndarray:
        cells = labels[person] * kinds**2 + pair
        return np.bincount(cells, amounts, len(names) * kinds**2).reshape(-1, kinds, kinds)

    amounts, rng = weights[person], np.random.default_rng(seed)
    table, counts = tabulate(state, amounts), tabulate(state, None)
    overall, each = _chi_square(table)
    null = [_chi_square(tabulate(rng.permutation(state), amounts)) for _ in range(permutations)]
    null_overall, null_each = (np.array(part) for part in zip(*null, strict=True))
    raw_overall, raw_each = _chi_square(counts)
    others = np.maximum((counts.sum(axis=2) > 0).sum(axis=0) - 1, 0)  # states, less one, by origin
    freedom = others @ np.maximum((counts.sum(axis=0) > 0).sum(axis=1) - 1, 0)

    index = pd.MultiIndex.from_product([days.activities] * 2, names=["from", "to"])
    shares = _ratio(table, table.sum(axis=2, keepdims=True), np.nan).reshape(len(names), -1)
    transitions = pd.DataFrame(shares.T, index, [name.upper() for name in names]).assign(
        episodes=counts.sum(axis=0).ravel(),
        textbook_p=stats.chi2.sf(raw_each, others[:, None]).ravel(),
        p_value=_tail(null_each, each).ravel(),
        adjusted_p=_adjusted(null_each, each).ravel(),
    )
    transitions = transitions[transitions["episodes"] > 0].sort_values(["adjusted_p", "p_value"])
    textbook_p = float(stats.chi2.sf(raw_overall, freedom))
    return StateTest(overall, float(_tail(null_overall, overall)), textbook_p, transitions)


def _chosen_states(diaries: Diaries, states: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The states' names, and each diary's position among them or -1."""
    levels = levels_in("state", states_of(diaries))
    names = list(dict.fromkeys(level_of("state", state) for state in states)) or list(levels)
    for name in set(names) - set(levels):
        raise ValueError(f"No diary is from {name!r}. The states are {', '.join(levels)}.")
    if len(names) < 2:
        raise ValueError(f"Only {names} to compare. Name two or more states, or none for all.")
    codes = np.nan_to_num(read_levels("state", levels, states_of(diaries)), nan=-1).astype(int)
    return names, np.append(pd.Index(names).get_indexer(levels), -1)[codes]


def _ratio(top: np.ndarray, bottom: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, otherwise), where=bottom > 1e-12)


def _chi_square(table: np.ndarray) -> tuple[float, np.ndarray]:
    """Pearson's statistic for (state, from, to): overall, and for each pair against the rest."""
    pooled = table.sum(axis=0)
    share = _ratio(pooled, pooled.sum(axis=1, keepdims=True))
    expected = table.sum(axis=2, keepdims=True) * share
    terms = _ratio((table - expected) ** 2, expected).sum(axis=0)
    return float(terms.sum()), _ratio(terms, 1 - share)


def _tail(null: np.ndarray, observed: np.ndarray | float) -> np.ndarray:
    return (1 + (null >= observed - 1e-9).sum(axis=0)) / (1 + len(null))


def _adjusted(null: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Compare each pair with the most extreme pair of each permutation, on a common scale."""
    both = np.concatenate([observed[None], null])
    scaled = _ratio(both - both.mean(axis=0), both.std(axis=0))
    return _tail(scaled[1:].max(axis=(1, 2), keepdims=True), scaled[0])


def duration_regression(diaries: Diaries, *, weighted: bool = True, seed: int = 0) -> pd.DataFrame:
    """Regress minutes on the activity, its clock time, the day so far and the person.

    `error`, `t` and `p_value` are clustered by diary; `textbook_error` is the usual one. A term
    that earlier ones determine is left out, as is a feature of many categories, such as the
    state. `.attrs["r2"]` is the share of variance explained.
    """
    rng = np.random.default_rng(seed)
    features, names = Features(diaries, rng), diaries.days.activities
    # A rank is derived from the time use itself, so a test of it would mean nothing.
    testable = [at for at, name in enumerate(features.columns) if not name.endswith(RANK)]
    people = features.encode(diaries.people, rng)[:, testable]
    terms = ["intercept", *(f"activity={name}" for name in names[1:]), "clock_minutes"]
    terms += [f"{kind}_so_far={name}" for kind in ("episodes", "minutes") for name in names]
    terms += [features.columns[at] for at in testable]
    weights = diaries.weights / diaries.weights.mean() if weighted else np.ones(len(diaries))

    gram = np.sum([rows.T @ rows for rows, _ in _episode_rows(diaries, people, weights)], axis=0)
    kept = _independent(gram[:-1, :-1])
    scale = np.sqrt(gram.diagonal()[kept])
    scales = np.outer(scale, scale)
    bread = np.linalg.inv(gram[np.ix_(kept, kept)] / scales) / scales
    estimate = bread @ gram[kept, -1]
    meat, squares = np.zeros_like(bread), 0.0
    for rows, offsets in _episode_rows(diaries, people, weights):
        residuals = rows[:, -1] - rows[:, kept] @ estimate
        scores = np.add.reduceat(rows[:, kept] * residuals[:, None], offsets)
        meat, squares = meat + scores.T @ scores, squares + residuals @ residuals

    episodes, clusters = len(diaries.days.activity), len(diaries)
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


def _episode_rows(
    diaries: Diaries, people: np.ndarray, weights: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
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
