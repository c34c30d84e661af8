"""Generators that give each person the whole diary of someone like them (Liu, section 4.2)."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors
from sklearn.tree import DecisionTreeRegressor

from .._checks import check_choice, whole_number
from .days import Days
from .diaries import Diaries
from .features import Features
from .generator import Generator, Seed, location_table, random_numbers
from .leaves import Leaves, grow
from .scores import SCORES
from .terms import position
from .urns import Conditional, Urns

# (coded people, random numbers, draws) -> positions of diaries, as people by draws
Matcher = Callable[[np.ndarray, np.random.Generator, int], np.ndarray]

FOLDS = 3
VALIDATION_DIARIES = 15_000
VALIDATION_DRAWS = 12
VALIDATION_TREES = 16
DIARIES_A_TREE = 30_000


class Coded(NamedTuple):
    """Diaries as arrays: coded features, minutes by activity, and survey weights."""

    x: np.ndarray
    totals: np.ndarray
    weights: np.ndarray


class Matching(Generator):
    """Copies whole diaries, locations included."""

    def match(self, people: pd.DataFrame | int, seed: Seed = None) -> np.ndarray:
        """The position, among the fitted diaries, of the one that `generate` gives each person.

        It is -1 for children, whose days are assumed.
        """
        rng, parts = random_numbers(seed), []
        for block in self._blocks(people):
            parts.append(np.full(len(block), -1, np.int32))
            older = ~self.children.among(block)
            parts[-1][older] = self._match(block[older], rng)
        return np.concatenate(parts)

    def _fit(self, diaries: Diaries, rng: np.random.Generator) -> None:
        days, location = diaries.days, diaries.days.location.copy()
        # Where a location is blank, the diarist has stayed put; failing that, it is drawn.
        travelling = days.activity == position("travel", days.activities)
        for neighbour in days.nearest((location >= 0) | travelling):
            stayed = (location < 0) & ~travelling[neighbour]
            location[stayed] = location[neighbour[stayed]]
        places = Conditional.from_rows(location_table(diaries))
        location[location < 0] = places.draw(days.activity[location < 0], rng)
        self.days = replace(days, location=location)

    def _generate(self, people: pd.DataFrame, rng: np.random.Generator) -> Days:
        return self.days.take(self._match(people, rng))

    @abstractmethod
    def _match(self, people: pd.DataFrame, rng: np.random.Generator) -> np.ndarray: ...


class RandomDiary(Matching):
    """Liu's second baseline: any diary, drawn by survey weight."""

    def _fit(self, diaries: Diaries, rng: np.random.Generator) -> None:
        super()._fit(diaries, rng)
        self._urn = Urns(np.zeros(len(diaries)), diaries.weights)

    def _match(self, people: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        return self._urn.draw(np.zeros(len(people)), rng)


class Smoothed(Matching):
    """Draws among about `smoothing` similar diaries; None has cross-validation choose how many.

    After `fit`, `chosen` is the number in use and `validation` has every candidate's scores.
    """

    candidates: tuple[int, ...] = (1, 3, 10, 30, 100, 300)

    def __init__(self, smoothing: int | None, score: str) -> None:
        check_choice("score", score, SCORES)
        self.smoothing = None if smoothing is None else whole_number("smoothing", smoothing)
        self.score = score

    def _fit(self, diaries: Diaries, rng: np.random.Generator) -> None:
        super()._fit(diaries, rng)
        self.validation = pd.DataFrame(columns=list(SCORES))
        self.chosen = self.smoothing or 1
        if self.smoothing is None and len(diaries) >= FOLDS:
            self.validation = self._validate(diaries.at_most(VALIDATION_DIARIES, rng), rng)
            self.chosen = int(self.validation[self.score].idxmin())
        self.features = Features(diaries, rng)
        x = self.features.encode(diaries.people, rng)
        coded = Coded(x, diaries.days.totals(), diaries.weights)
        self._matcher = self._build(coded, self.chosen, rng, trial=False)

    def _match(self, people: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        x = self.features.encode(people, rng)
        return self._matcher(x, rng, 1)[:, 0] if len(x) else np.empty(0, np.int32)

    def _validate(self, diaries: Diaries, rng: np.random.Generator) -> pd.DataFrame:
        x = Features(diaries, rng).encode(diaries.people, rng)
        totals, weights = diaries.days.totals().astype(np.float32), diaries.weights
        fold = rng.permutation(len(diaries)) % FOLDS
        rows = []
        for size in self.candidates:
            draws = np.empty((VALIDATION_DRAWS, *totals.shape), np.float32)
            for test in (fold == k for k in range(FOLDS)):
                known = Coded(x[~test], totals[~test], weights[~test])
                matcher = self._build(known, size, rng, trial=True)
                draws[:, test] = known.totals[matcher(x[test], rng, VALIDATION_DRAWS).T]
            rows.append([np.average(f(draws, totals), weights=weights) for f in SCORES.values()])
        return pd.DataFrame(rows, pd.Index(self.candidates, name="smoothing"), list(SCORES))

    @abstractmethod
    def _build(self, coded: Coded, size: int, rng: np.random.Generator, trial: bool) -> Matcher:
        """A matcher at one degree of smoothing; a `trial` one is only for validation."""


class Neighbours(Smoothed):
    """One of the `smoothing` nearest diaries, drawn by survey weight.

    `distance` is "euclidean" (on standardised features), "mahalanobis", or "fitted": the
    Mahalanobis distance between the minutes that a linear regression predicts.
    """

    def __init__(
        self, distance: str = "fitted", *, smoothing: int | None = None, score: str = "energy"
    ) -> None:
        super().__init__(smoothing, score)
        check_choice("distance", distance, ("euclidean", "mahalanobis", "fitted"))
        self.distance = distance

    def _build(self, coded: Coded, size: int, rng: np.random.Generator, trial: bool) -> Matcher:
        return _Nearest(coded.x, coded.weights, metric(self.distance, *coded), size)


def metric(distance: str, x: np.ndarray, totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The matrix M for which the distance between two people is |(a - b) M|."""

    def centred(values: np.ndarray) -> np.ndarray:  # its Gram matrix is the weighted covariance
        deviations = values - np.average(values, axis=0, weights=weights)
        return deviations * np.sqrt(weights / weights.sum())[:, None]

    def whitening(deviations: np.ndarray) -> np.ndarray:
        variances, axes = np.linalg.eigh(deviations.T @ deviations)
        return axes / np.sqrt(np.where(variances > 1e-9, variances, np.inf))

    scale = np.diag(1 / np.where(np.ptp(x, axis=0) > 0, np.linalg.norm(centred(x), axis=0), np.inf))
    scaled = centred(x) @ scale
    if distance == "euclidean":
        return scale
    if distance == "mahalanobis":
        return scale @ whitening(scaled)
    # Whitening by the fitted values' own covariance would undo the regression.
    slopes = np.linalg.lstsq(scaled, centred(totals), rcond=1e-8)[0]
    return scale @ slopes @ whitening(centred(totals))


class _Nearest:
    """Diarists with equal features form one cell, so that none is cut off by a tie."""

    def __init__(self, x: np.ndarray, weights: np.ndarray, metric: np.ndarray, size: int) -> None:
        cells, cell = np.unique(x, axis=0, return_inverse=True)
        self.metric, self.size, self.centre = metric, size, cells.mean(axis=0, dtype=float)
        self.urns, self.weights = Urns(cell, weights), np.bincount(cell, weights)
        self.index = NearestNeighbors(n_neighbors=min(size, len(cells)))
        self.index.fit((cells - self.centre) @ metric)

    def __call__(self, x: np.ndarray, rng: np.random.Generator, draws: int) -> np.ndarray:
        blocks = np.array_split(x, min(len(x), 1 + len(x) * self.size // 2_000_000))
        return np.concatenate([self._draw(block, rng, draws) for block in blocks])

    def _draw(self, x: np.ndarray, rng: np.random.Generator, draws: int) -> np.ndarray:
        near = self.index.kneighbors((x - self.centre) @ self.metric, return_distance=False)
        sizes = self.urns.sizes[near]
        needed = sizes.cumsum(axis=1) - sizes < self.size
        choices = Urns(np.nonzero(needed)[0], self.weights[near[needed]])
        person = np.repeat(np.arange(len(x))[:, None], draws, axis=1)
        return self.urns.draw(near[needed][choices.draw(person, rng)], rng)


class Forest(Smoothed):
    """A diary from the leaf that the person reaches in a random tree, drawn by survey weight.

    "regression" trees split to predict minutes by activity. "classification" trees have a class
    for each diary, so every split gains the same Gini impurity and they split at random.
    `vote=True` is Liu's rule: the diary that shares a leaf with the person in most trees.
    `smoothing` is the least number of diaries in a leaf, among those that a tree is grown on.
    """

    candidates: tuple[int, ...] = (2, 5, 10, 20, 40, 80, 160)

    def __init__(
        self,
        kind: str = "regression",
        *,
        trees: int = 100,
        vote: bool = False,
        smoothing: int | None = None,
        score: str = "energy",
    ) -> None:
        super().__init__(smoothing, score)
        check_choice("kind", kind, ("regression", "classification"))
        self.kind, self.trees, self.vote = kind, whole_number("trees", trees), vote

    def _build(self, coded: Coded, size: int, rng: np.random.Generator, trial: bool) -> Matcher:
        x, totals, weights = coded
        # A vote sharpens with every tree, so a smaller forest would not stand in for it.
        trees = min(self.trees, VALIDATION_TREES) if trial and not self.vote else self.trees
        tree, target = DecisionTreeRegressor(min_samples_leaf=size), totals
        if self.kind == "classification":
            tree, target = tree.set_params(splitter="random"), rng.random(len(x))
        elif self.trees > 1:
            tree.set_params(max_features=0.5)
        leaves = Leaves(grow(tree, x, target, trees, DIARIES_A_TREE, rng), x, weights)
        return leaves.vote if self.vote else partial(_draw_from_leaves, leaves)


def _draw_from_leaves(
    leaves: Leaves, x: np.ndarray, rng: np.random.Generator, draws: int
) -> np.ndarray:
    return np.column_stack([leaves.draw(x, rng) for _ in range(draws)])


class Tree(Forest):
    """A diary from the person's leaf in a single tree; see `Forest`."""

    candidates = (1, 3, 10, 30, 60, 100, 200, 400)

    def __init__(
        self, kind: str = "regression", *, smoothing: int | None = None, score: str = "energy"
    ) -> None:
        super().__init__(kind, trees=1, smoothing=smoothing, score=score)
