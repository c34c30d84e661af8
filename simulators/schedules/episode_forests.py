"""Forests that predict each episode from the person and their day so far (Liu, section 4.1.2)."""

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, r2_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from .._checks import check_choice, whole_number
from .days import DAY
from .diaries import Diaries
from .features import Features
from .generator import Seed
from .leaves import Leaves, grow
from .stepwise import Progress, Stepwise

TREES, ACTIVITY_DEPTH, DURATION_DEPTH = 100, 17, 12  # as in the paper
MOST_DIARIES = 15_000  # a random sample of any more, since every episode is stored in every tree
EPISODES_A_TREE = 50_000


class EpisodeCoding:
    """The predictors of an episode, built alike from observed days and from days under way."""

    def __init__(self, diaries: Diaries, remember_last: bool, rng: np.random.Generator) -> None:
        self.features, self.remember_last = Features(diaries, rng), remember_last
        self.indicators = np.eye(len(diaries.days.activities) + 1, dtype=np.float32)[:, :-1]

    def traits(self, people: pd.DataFrame, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {"features": self.features.encode(people, rng)}

    def observed(self, diaries: Diaries, rng: np.random.Generator) -> np.ndarray:
        days = diaries.days
        features = self.features.encode(diaries.people, rng)[days.person]
        return self._join(features, days.elapsed, days.history(), days.previous())

    def under_way(self, progress: Progress) -> np.ndarray:
        features, last = progress.traits["features"], progress.recent[:, 0]
        return self._join(features, progress.elapsed, np.asarray(progress.history), last)

    def with_activity(self, x: np.ndarray, activity: np.ndarray) -> np.ndarray:
        return np.hstack([x, self.indicators[activity]])

    def _join(
        self, features: np.ndarray, elapsed: np.ndarray, history: np.ndarray, last: np.ndarray
    ) -> np.ndarray:
        parts = [features, elapsed[:, None], history.reshape(len(history), -1)]
        if self.remember_last:
            parts.append(self.indicators[last])
        return np.hstack(parts, dtype=np.float32)


class DurationForest:
    """An episode's minutes: the forest's mean, or with `draw` those of an episode in its leaves."""

    def __init__(
        self,
        coding: EpisodeCoding,
        diaries: Diaries,
        trees: int,
        draw: bool,
        rng: np.random.Generator,
    ) -> None:
        diaries = diaries.at_most(MOST_DIARIES, rng)
        days, self.coding, self.draw = diaries.days, coding, draw
        x = coding.with_activity(coding.observed(diaries, rng), days.activity)
        tree = DecisionTreeRegressor(
            max_depth=DURATION_DEPTH, min_samples_leaf=10, max_features=1 / 3
        )
        grown = grow(tree, x, days.durations, trees, EPISODES_A_TREE, rng)
        self.leaves = Leaves(grown, x, diaries.episode_weights)
        self.means = self.leaves.leaf_means(days.durations[:, None])
        # A day's last episode was cut at 04:00, so all it tells is that it outlasts the day.
        self.minutes = np.where(days.is_last, DAY, days.durations)

    def mean(self, x: np.ndarray, activity: np.ndarray) -> np.ndarray:
        return self.leaves.predict(self.coding.with_activity(x, activity), self.means)[:, 0]

    def __call__(
        self, progress: Progress, activity: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        x = self.coding.under_way(progress)
        if not self.draw:
            return self.mean(x, activity)
        return self.minutes[self.leaves.draw(self.coding.with_activity(x, activity), rng)]


class ActivityForest(Stepwise):
    """A forest classifier draws each next activity, and a forest regressor says how long it lasts.

    Liu's is `ActivityForest(durations="mean", remember_last=False)`. The defaults draw durations
    from the regressor's leaves, and add the previous activity to the predictors.
    """

    _needs_history = True

    def __init__(
        self, *, durations: str = "draw", remember_last: bool = True, trees: int = TREES
    ) -> None:
        check_choice("durations", durations, ("draw", "mean"))
        self.durations, self.remember_last = durations, remember_last
        self.trees = whole_number("trees", trees)

    def skill(self, diaries: Diaries, seed: Seed = 0) -> pd.Series:
        """Next-activity accuracy and duration R2 over all episodes, given each true past."""
        self.require_same_activities(diaries)
        days = diaries.days
        x = self._coding.observed(diaries, np.random.default_rng(seed))
        shares = self._leaves.leaf_means(self._coding.indicators[self._activity])
        likeliest = self._leaves.predict(x, shares).argmax(axis=1)
        minutes = self._regressor.mean(x, days.activity)
        skill = {}
        for prefix, weights in (("", None), ("weighted_", diaries.episode_weights)):
            skill[f"{prefix}accuracy"] = accuracy_score(
                days.activity, likeliest, sample_weight=weights
            )
            skill[f"{prefix}r2"] = r2_score(days.durations, minutes, sample_weight=weights)
        return pd.Series(skill)

    def _fit(self, diaries: Diaries, rng: np.random.Generator) -> None:
        super()._fit(diaries, rng)
        diaries = diaries.at_most(MOST_DIARIES, rng)
        self._coding = EpisodeCoding(diaries, self.remember_last, rng)
        x, self._activity = self._coding.observed(diaries, rng), diaries.days.activity
        tree = DecisionTreeClassifier(
            max_depth=ACTIVITY_DEPTH, min_samples_leaf=5, max_features=1 / 4
        )
        grown = grow(tree, x, self._activity, self.trees, EPISODES_A_TREE, rng)
        self._leaves = Leaves(grown, x, diaries.episode_weights)
        draw = self.durations == "draw"
        self._regressor = DurationForest(self._coding, diaries, self.trees, draw, rng)
        self._durations = self._regressor

    def _traits(self, people: pd.DataFrame, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return self._coding.traits(people, rng)

    def _next(self, progress: Progress, rng: np.random.Generator) -> np.ndarray:
        return self._activity[self._leaves.draw(self._coding.under_way(progress), rng)]
