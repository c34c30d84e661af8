"""Whether states differ in their transitions between activities (Liu, section 4.1.1).

Liu treats episodes as independent. One person's episodes are not, and people have weights, so the
test takes the diary as its unit, and gives the textbook figure beside its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from .._checks import whole_number
from .diaries import Diaries, check_diaries
from .levels import level_of, levels_in, read_levels
from .markov import states_of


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
    check_diaries(diaries)
    permutations = whole_number("permutations", permutations)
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
    textbook_p, textbook_each = _textbook(counts)

    index = pd.MultiIndex.from_product([days.activities] * 2, names=["from", "to"])
    shares = _ratio(table, table.sum(axis=2, keepdims=True), np.nan).reshape(len(names), -1)
    transitions = pd.DataFrame(shares.T, index, [name.upper() for name in names]).assign(
        episodes=counts.sum(axis=0).ravel(),
        textbook_p=textbook_each.ravel(),
        p_value=_tail(null_each, each).ravel(),
        adjusted_p=_adjusted(null_each, each).ravel(),
    )
    transitions = transitions[transitions["episodes"] > 0].sort_values(["adjusted_p", "p_value"])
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


def _textbook(counts: np.ndarray) -> tuple[float, np.ndarray]:
    """The chi-square p-values that take episodes as independent: overall, and for each pair."""
    overall, each = _chi_square(counts)
    others = np.maximum((counts.sum(axis=2) > 0).sum(axis=0) - 1, 0)  # states, less one, by origin
    freedom = others @ np.maximum((counts.sum(axis=0) > 0).sum(axis=1) - 1, 0)
    return float(stats.chi2.sf(overall, freedom)), stats.chi2.sf(each, others[:, None])


def _tail(null: np.ndarray, observed: np.ndarray | float) -> np.ndarray:
    return (1 + (null >= observed - 1e-9).sum(axis=0)) / (1 + len(null))


def _adjusted(null: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Compare each pair with the most extreme pair of each permutation, on a common scale."""
    both = np.concatenate([observed[None], null])
    scaled = _ratio(both - both.mean(axis=0), both.std(axis=0))
    return _tail(scaled[1:].max(axis=(1, 2), keepdims=True), scaled[0])
