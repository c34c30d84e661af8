"""New observations of a simulator's outputs: the stated error, and what the residuals add to it."""

import numpy as np

from calib.inference.exact import ExactLikelihood
from calib.inference.inference import Inference
from calib.inference.misfit import Excess
from calib.problem.goals.groups import Groups, Parts
from calib.support.arrays import Array

_DRAWS = 50  # from which the stated noise's variance is taken


class Observer:
    """Attributes:
    lowest: (m,) zero for an output that was never negative, in a run or in the data.
    variance: (m,) of the errors at the best fit.
    """

    def __init__(self, inference: Inference) -> None:
        self._errors, self._goal = inference.errors, inference.goal
        history, likelihood, goal = inference.history, inference.likelihood, inference.goal
        scale, groups, rng = self._errors.scale, goal.groups, np.random.default_rng(0)
        least = np.minimum(goal.restore(history.outcomes.min(axis=0), scale), goal.offset)
        self.lowest = np.where(groups.spread(groups.sum(least < 0)), -np.inf, 0)
        self._learned: list[Excess] = []
        parts: Groups | Parts = groups
        if isinstance(likelihood, ExactLikelihood):
            outcome, explained = likelihood.outcome, np.zeros(len(scale))
            self._unit, chance = likelihood.target.unstated_sd, likelihood.misfit.chance
            free = self._errors.unstated
            self._learned = [one for one in likelihood.misfit.excesses if free[one.entries[0]]]
        else:
            model = likelihood.model
            emulator, noise = model.outcomes()
            (outcome,), (explained,) = emulator.predict(likelihood.mode[None])
            explained = explained + noise
            parts = model.parts
            chance = np.maximum(likelihood.misfit.chance[parts.owners], model.unknown)
        fitted = np.tile(goal.offset + outcome * scale, (_DRAWS, 1))
        stated = self._errors.observe(fitted, likelihood.settings(_DRAWS, rng), rng).var(axis=0)
        unfitted = max(len(scale) - likelihood.determined, 1) / len(scale)
        excess = parts.mean(outcome**2 / unfitted - explained - stated / scale**2)
        self._misfit_sd = parts.spread(np.sqrt(chance * excess.clip(0))) * scale
        self.variance = stated + self._misfit_sd**2

    def of_observed(self, outputs: Array, settings: Array, rng: np.random.Generator) -> Array:
        """Of (q, m) outputs at the entries that were observed."""
        spreads, scale = self._misfit_sd + np.zeros_like(outputs), self._errors.scale
        for excess in self._learned:
            part = excess.entries
            added = (
                excess.variance_at(outputs[:, part] / scale[part]) * (self._unit * scale[part]) ** 2
            )
            spreads[:, part] = np.sqrt(spreads[:, part] ** 2 + added)
        observed = rng.normal(self._errors.observe(outputs, settings, rng), spreads)
        return np.maximum(observed, self.lowest)

    def of_output(
        self, name: str, outputs: Array, settings: Array, rng: np.random.Generator
    ) -> Array:
        """Of (q, *) values of one named output, at any entries, such as later weeks.

        An output that was never observed has no known error, and is returned as it is.
        """
        if name not in self._goal.slices:
            return outputs
        part = self._goal.slices[name]
        scale, variance = np.median(self._errors.scale[part]), np.median(self._misfit_sd[part]) ** 2
        for excess in self._learned:
            if part.start in excess.entries:
                variance = (
                    variance + excess.variance_at(outputs / scale) * (self._unit * scale) ** 2
                )
        of_mean = self._goal.of_mean[list(self._goal.slices).index(name)]
        if name in self._goal.errors and not of_mean:
            columns = self._errors.parts[name][2] if name in self._errors.parts else slice(0)
            error = self._goal.errors[name].anywhere(outputs)
            outputs = error.sample(outputs, settings[:, columns], rng)
        return np.maximum(rng.normal(outputs, np.sqrt(variance)), self.lowest[part.start])
