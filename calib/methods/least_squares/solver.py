"""Least squares on the model, by Levenberg-Marquardt within a box."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from calib.arrays import Array
from calib.methods.feasibility import Feasibility
from calib.methods.least_squares.model import Model
from calib.methods.least_squares.tune import T
from surrogates.gaussian_process.posterior import principal_scores

_WALL = 400.0  # a shortfall of 0.05 costs as much as the best run's whole loss


def solve_damped(factor: Array, damping: float, right: Array) -> Array:
    """(F' F + damping I)^-1 right, in whichever of F's two dimensions is smaller."""
    wide = factor.shape[0] < factor.shape[1]
    gram = factor @ factor.T if wide else factor.T @ factor
    damping = max(damping, 1e-13 * gram.trace(), 1e-200)
    gram.flat[:: len(gram) + 1] += damping
    solution = lapack.dposv(gram, factor @ right if wide else right, overwrite_a=True)[1]
    return (right - factor.T @ solution) / damping if wide else solution


@dataclass
class Objective:
    """|mean residual|^2 + caution * its variance, in the model's coordinates.

    Two small terms join it: a wall around failing regions, and a pull towards the start that
    settles ties between equal fits.
    """

    model: Model
    feasibility: Feasibility
    caution: float
    start: Array
    pull: float

    def __call__(self, inputs: Array) -> Array:
        """The value at each row."""
        model = self.model
        shortfall = self.feasibility.shortfall(model.centre + inputs * model.unit)
        return (
            (model.residuals(inputs) ** 2).sum(axis=1)
            + self.caution * model.amplitude * model.posterior.uncertainty(inputs)
            + self.pull * ((inputs - self.start) ** 2).sum(axis=1)
            + self._wall * shortfall**2
        )

    def linearise(self, at: Array) -> tuple[Array, Array]:
        """Half the gradient, and F such that F' F is about half the Hessian."""
        model, fit = self.model, self.model.posterior
        values, gradients = fit.kernel.with_gradient(at, fit.inputs)
        residuals = model.link.inverse(fit.level + values @ fit.weights)
        slopes = model.link.slope(residuals)
        doubt = self.caution * model.amplitude
        along_runs = fit.weights @ (slopes * residuals)
        along_runs -= doubt * fit.whitener.T @ (fit.whitener @ values)
        gradient = (
            along_runs @ gradients + doubt * fit.kernel.slopes * at + self.pull * (at - self.start)
        )
        factor = self.jacobian(gradients, slopes)
        point = model.centre + at * model.unit
        if shortfall := self.feasibility.shortfall(point[None])[0]:
            rise = self.feasibility.shortfall_gradient(point) * model.unit
            gradient += self._wall * shortfall * rise
            factor = np.vstack([factor, np.sqrt(self._wall) * rise])
        return gradient, factor

    def jacobian(self, gradients: Array, slopes: Array) -> Array:
        weights = self.model.posterior.weights
        if gradients.shape[1] <= 50:
            return (weights.T @ gradients) * slopes[:, None]
        return self._compressed.T @ gradients

    @cached_property
    def _compressed(self) -> Array:
        fit = self.model.posterior
        best = self.model.residuals(fit.inputs[self.model.squares.argmin(), None])[0]
        weights = fit.weights * self.model.link.slope(best)
        if weights.shape[1] <= len(weights):
            return weights
        return principal_scores(weights)

    @cached_property
    def _wall(self) -> float:
        return _WALL * max(self.model.squares.min(), 1e-3 * np.median(self.model.squares))


def descend(
    objective: Objective, at: Array, low: Array, high: Array, steps: int
) -> tuple[Array, float]:
    """A local minimum within [low, high] from `at`, and its value."""
    value = objective(at[None])[0]
    damping = None
    for _ in range(steps):
        gradient, factor = objective.linearise(at)
        free = ~((at <= low) & (gradient > 0) | (at >= high) & (gradient < 0))
        if not gradient[free].any():
            break
        if damping is None:
            damping = objective.pull + 1e-2 * value / len(at)
        for _ in range(8):
            step = np.zeros(len(at))
            step[free] = -solve_damped(factor[:, free], damping, gradient[free])
            trials = np.clip(at + step * np.array([[1.0], [0.5], [0.2]]), low, high)
            values = objective(trials)
            choice = int(values.argmin())
            damping *= (0.25, 2, 6)[choice] if values[choice] < value else 20
            if values[choice] < value:
                break
        else:
            break
        gain, at, value = value - values[choice], trials[choice], values[choice]
        if gain < T.get("tol", 1e-3) * value:
            break
    return at, value
