"""A surrogate fitted to a study's runs, as the fitness that HSAGA searches.

With one column to predict, expected improvement has its closed form (Kuzmanovski and Hollmen 2021,
equation 9). With several it is that of a composite function: the mean improvement of the loss over
fixed draws of the columns (Astudillo and Frazier 2019).
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

import surrogates
from calib.problem.goals.condensed import Condensed
from calib.problem.goals.objective import Objective
from calib.records.history import History
from calib.support.arrays import Array
from surrogates.mixture import Mixture
from surrogates.regressors import distribution, for_outputs, has_distribution

_MOST_RUNS = 3000  # the best; a Gaussian process takes their cube in time
_POINTS_A_COORDINATE = 2  # in a trust region: twice what a plane needs
_DRAWS = 128  # enough to rank a generation


class Fitted:
    def __init__(self, model: Any, history: History, rng: np.random.Generator) -> None:
        rows = np.argsort(history.losses, kind="stable")[:_MOST_RUNS]
        self._points = history.points[rows]
        self._outcomes = Condensed(history.goal, history.outcomes[rows])
        targets = self._outcomes.targets
        self._centre = targets.mean(axis=0)
        self._unit = abs(targets - self._centre).max() or 1.0
        self._columns = columns = len(self._centre)
        self._is_loss = columns == 1 and isinstance(history.goal, Objective)
        self._scaled = scaled = (targets - self._centre) / self._unit
        self._model = for_outputs(model, columns)
        self._model.fit(self._points, scaled if columns > 1 else scaled[:, 0])
        self.has_distribution = has_distribution(self._model)
        self._choices = rng.random((_DRAWS, columns))
        self._scores = rng.normal(size=(_DRAWS, columns))

    def loss(self, points: Array) -> Array:
        """That of the predicted outcome."""
        return self._loss_of(self._predict(points))

    def near(self, centre: Array) -> tuple[Callable[[Array], Array], float]:
        """The loss within a trust region, and its radius: as far as the runs nearest to `centre`.

        A plane through the surrogate's misses at those runs corrects it (Alexandrov et al. 1998).
        """
        gaps = np.linalg.norm(self._points - centre, axis=1)
        radii = np.unique(gaps)
        radius = radii[: int(_POINTS_A_COORDINATE * (len(centre) + 1))][-1]
        known, targets = self._points[gaps <= radius], self._scaled[gaps <= radius]
        plane = surrogates.Linear().fit(known, targets - self._predict(known))

        def loss(points: Array) -> Array:
            inside = np.linalg.norm(points - centre, axis=1) <= radius
            corrected = self._loss_of(self._predict(points) + plane.predict(points))
            return np.where(inside, corrected, np.inf)

        return loss, float(radius)

    def fitness(self, points: Array) -> Array:
        """Lower is better: minus the expected improvement, or without a distribution the loss.

        Where no improvement is expected, the loss's excess still leads a search downhill.
        """
        if not self.has_distribution:
            return self.loss(points)
        predicted = self._distribution(points)
        gain = self._expected_improvement(predicted)
        return np.where(gain > 0, -gain, self._loss_of(predicted.mean()) - self._incumbent)

    @cached_property
    def _incumbent(self) -> float:
        """The lowest loss predicted at a run. The lowest seen may be luck, or out of its reach."""
        return float(self.loss(self._points).min())

    def _distribution(self, points: Array) -> Mixture:
        """Of the mean outcome, by point, column and component: noise can improve nothing."""
        shape = len(points), self._columns, -1
        weights, means, stds = (part.reshape(shape) for part in distribution(self._model, points))
        noise = np.reshape(getattr(self._model, "noise_std_", 0.0), (-1, 1))
        return Mixture(weights, means, np.sqrt((stds**2 - noise**2).clip(min=0)))

    def _expected_improvement(self, predicted: Mixture) -> Array:
        if self._is_loss:
            best = (self._incumbent - self._centre[0]) / self._unit
            return self._unit * predicted.expected_improvement(best)[:, 0]
        draws = predicted.draws(self._choices, self._scores)
        losses = self._loss_of(draws.reshape(-1, self._columns)).reshape(_DRAWS, -1)
        return (self._incumbent - losses).clip(min=0).mean(axis=0)

    def _predict(self, points: Array) -> Array:
        return np.reshape(self._model.predict(points), (len(points), -1))

    def _loss_of(self, predictions: Array) -> Array:
        return self._outcomes.loss(self._centre + self._unit * predictions)
