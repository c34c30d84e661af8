"""The error model of all observations together, on outcomes.

Shapes: q rows, m observations, s learned settings.
"""

import numpy as np

from calib.problem.goals.observations import Observations
from calib.problem.goals.output_error import OutputError
from calib.support.arrays import Array

_STEP = 1e-4  # of a finite difference, beside the smaller of an output and its error


class ErrorModel:
    """Turns outcomes into residuals whose squares sum to minus twice the log likelihood.

    An output without stated noise keeps its outcome. With `by_loss`, so does one whose scale the
    user gave: that scale states the loss, and unless it is `relative` the errors' size too.

    Attributes:
        stated: For each named output, whether the size of its residuals is known.
        parts: By output, each error that is more than a weight, with its entries and settings.
        labels: A name for each learned setting, such as `cases.dispersion`.
    """

    def __init__(
        self,
        goal: Observations,
        scale: Array | float,
        by_loss: bool = False,
        relative: bool = False,
    ) -> None:
        self.goal, self.scale = goal, np.asarray(scale)
        loss = goal.scale_given if by_loss else np.zeros_like(goal.scale_given)
        self.stated = (goal.noise_given | loss) & ~(loss & relative)
        self.unstated = ~goal.groups.spread(self.stated)
        self._weights = np.where(goal.groups.spread(loss), 1.0, self.scale / goal.normal_sd)
        self._weights[np.isnan(self._weights)] = 1.0
        self.parts: dict[str, tuple[OutputError, slice, slice]] = {}
        self.labels: list[str] = []
        for name, error in goal.shaped_errors.items():
            if not (by_loss and name in goal.scaled):
                columns = slice(len(self.labels), len(self.labels) + len(error.learned))
                self.parts[name] = error, goal.slices[name], columns
                self.labels += [f"{name}.{setting}" for setting in error.learned]

    def settings_at(self, scores: Array) -> Array:
        """The learned settings' values at their priors' normal scores, both (q, s)."""
        values = [error.values(scores[:, columns]) for error, _, columns in self.parts.values()]
        return np.hstack([scores[:, :0], *values])

    def deviates(self, outcomes: Array, settings: Array) -> Array:
        """Entry by entry, so before any correlation is taken out."""
        deviates = outcomes * self._weights
        for error, entries, columns in self.parts.values():
            outputs = self.outputs(outcomes[:, entries], entries)
            deviates[:, entries] = error.deviates(outputs, settings[:, columns])
        return deviates

    def with_slopes(self, outcomes: Array, settings: Array) -> tuple[Array, Array]:
        """The deviates, and the derivative of each in its outcome."""
        deviates = self.deviates(outcomes, settings)
        if not self.parts:
            return deviates, np.broadcast_to(self._weights, outcomes.shape)
        steps = _STEP * abs(outcomes + self.goal.offset / self.scale).clip(1e-6, 1)
        return deviates, (self.deviates(outcomes + steps, settings) - deviates) / steps

    def innovations(self, deviates: Array, settings: Array, transposed: bool = False) -> Array:
        """Take the correlations out, in place."""
        for error, entries, columns in self.parts.values():
            if error.is_correlated:
                rows = error.innovations(deviates[:, entries], settings[:, columns], transposed)
                deviates[:, entries] = rows
        return deviates

    def residuals(self, outcomes: Array, settings: Array) -> Array:
        return self.innovations(self.deviates(outcomes, settings), settings)

    def usual_squares(self, outcome: Array, settings: Array) -> Array:
        """(m,) the mean squared residual that the stated noise gives there, and at least one."""
        squares = np.ones(len(outcome))
        for error, entries, columns in self.parts.values():
            outputs = self.outputs(outcome[entries], entries)
            squares[entries] = max(error.usual_square(outputs, settings[:, columns]), 1)
        return squares

    def observe(self, outputs: Array, settings: Array, rng: np.random.Generator) -> Array:
        """New observations of `outputs` (q, m), with the stated noise only."""
        observed = rng.normal(outputs, np.nan_to_num(self.goal.normal_sd))
        for error, entries, columns in self.parts.values():
            observed[:, entries] = error.sample(outputs[:, entries], settings[:, columns], rng)
        return observed

    def outputs(self, outcomes: Array, entries: slice) -> Array:
        return outcomes * self.scale[entries] + self.goal.offset[entries]
