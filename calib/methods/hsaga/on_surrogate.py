"""HSAGA on a surrogate: train it, search it, run what the search ends with, and refit.

The state holds a `queue` of points to run and, for a table, the `levels` of its design. Every run
has its own seed: a surrogate knows nothing of seeds, and would learn a shared one's luck.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags

import surrogates
from calib.methods.base import Method, Proposal, Recommendation, State
from calib.methods.feasibility import Feasibility
from calib.methods.hsaga.evolution import Settings, distinct, evolve
from calib.methods.hsaga.table_design import Tabulated, affordable_levels
from calib.methods.neighbours import neighbours
from calib.methods.seeding import seeded_copy
from calib.methods.starting import far_point, tried
from calib.methods.visits import among, without_extremes
from calib.problem.goals.condensed import Condensed
from calib.records.history import History
from calib.support.arrays import Array

_TRAINING_SHARE = 0.4  # of the search's runs
_MOST_TRAINING_RUNS = 1000
_MOST_FITTED_RUNS = 3000


@dataclass(frozen=True)
class OnSurrogate(Method):
    settings: Settings
    surrogate: Any

    def propose(self, history: History, state: State, rng: np.random.Generator) -> Proposal:
        state = state or self._training(history, rng)
        if not len(state["queue"]) and len(history) < 3:
            return Proposal(far_point(history, rng), state)
        point, *queue = state["queue"] if len(state["queue"]) else self._batch(history, state, rng)
        return Proposal(point, state | {"queue": np.array(queue)})

    def recommend(self, history: History, state: State, rng: np.random.Generator) -> Recommendation:
        """The point run whose own mean, drawn towards the surrogate as noise warrants, is best."""
        if history.deterministic or len(history) < 3:
            return super().recommend(history, state, rng)
        rows, history = without_extremes(history)
        sites, counts, means, noise = _by_site(history)
        measured = history.goal.loss(means)
        predicted = self._fitted(history, state, rng)(history.points[sites])
        misfit = max(np.mean((measured - predicted) ** 2 - noise / counts), 1e-300)
        expected = predicted + (measured - predicted) * misfit / (misfit + noise / counts)
        best = np.lexsort((expected, ~history.inside[sites]))[0]
        row, loss = int(rows[sites[best]]), float(expected[best])
        return Recommendation(history.points[sites[best]], loss, row, loss, means[best])

    def _training(self, history: History, rng: np.random.Generator) -> State:
        space, state = history.space, {}
        if isinstance(self.surrogate, surrogates.InterpolationTable):
            state = {"levels": self._levels(history)}
            points = Tabulated(self.surrogate, space, state["levels"]).design
            points = points[distinct(points)]
        else:
            runs = 10 * space.dimension if history.remaining is None else history.remaining
            count = min(int(_TRAINING_SHARE * runs), _MOST_TRAINING_RUNS) - len(history)
            points = np.vstack([space.origin, space.sample(rng, max(count - 1, 0))])
        return state | {"queue": points[~among(points, tried(history))]}

    def _levels(self, history: History) -> list[int]:
        runs = None if history.remaining is None else history.remaining + history.asked
        return affordable_levels(self.surrogate, history.space, runs)

    def _batch(self, history: History, state: State, rng: np.random.Generator) -> Array:
        """The search's best point, again if that helps, and new points that it rates highly."""
        space, known = history.space, tried(history)
        _, usable = without_extremes(history)
        predict, walls = self._fitted(usable, state, rng), Feasibility(usable, {})

        def loss(points: Array) -> Array:
            return np.where(walls.shortfall(points) > 0, np.inf, predict(points))

        best_runs = usable.points[np.lexsort((usable.losses, ~usable.inside))]
        ends = evolve(loss, space, best_runs, self.settings, rng).candidates
        # A converged population is one point in all but name, which would teach the refit little.
        size = max(self.settings.population, len(history) // 5)
        centres = space.snap(np.array([ends[0], best_runs[0]]))
        nearby = np.unique(neighbours(space, centres, 2 * size, 1.0, rng), axis=0)
        batch = np.vstack([ends[:1], nearby[np.argsort(loss(nearby), kind="stable")]])
        batch = batch[~among(batch, known)][: size - 2]
        repeats = among(known, centres[1:2]).sum() < self.settings.replicates
        if not history.deterministic and repeats:
            batch = np.insert(batch, min(1, len(batch)), centres[[1]], axis=0)
        return batch if len(batch) else far_point(history, rng)[None]

    def _fitted(
        self, history: History, state: State, rng: np.random.Generator
    ) -> Callable[[Array], Array]:
        """The loss that a newly fitted copy of the surrogate expects at many points."""
        rows = np.argsort(history.losses, kind="stable")[:_MOST_FITTED_RUNS]
        outcomes = Condensed(history.goal, history.outcomes[rows])
        centre = outcomes.targets.mean(axis=0)
        unit = abs(outcomes.targets - centre).max() or 1.0
        targets, model = (outcomes.targets - centre) / unit, seeded_copy(self.surrogate, rng)
        if isinstance(model, surrogates.InterpolationTable):
            model = Tabulated(model, history.space, state.get("levels") or self._levels(history))
        elif len(centre) > 1 and _takes_one_output(model):
            model = MultiOutputRegressor(model)
        model.fit(history.points[rows], targets if len(centre) > 1 else targets[:, 0])
        return lambda points: outcomes.loss(
            centre + unit * np.reshape(model.predict(points), (len(points), -1))
        )


def _by_site(history: History) -> tuple[Array, Array, Array, float]:
    """Each point's first row, its runs and their mean outcome; and the variance of a run's loss."""
    sites, groups, counts = np.unique(history.sites, return_inverse=True, return_counts=True)
    means = np.zeros((len(sites), history.outcomes.shape[1]))
    np.add.at(means, groups, history.outcomes / counts[groups, None])
    spread = history.losses - (np.bincount(groups, history.losses) / counts)[groups]
    return sites, counts, means, float(spread @ spread / max(len(history) - len(sites), 1))


def _takes_one_output(model: Any) -> bool:
    return hasattr(model, "__sklearn_tags__") and not get_tags(model).target_tags.multi_output
