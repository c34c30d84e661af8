"""Least squares on the model, by Levenberg-Marquardt within a box."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from calib.methods.feasibility import Feasibility
from calib.methods.least_squares.model import Model
from calib.support.arrays import Array

MANY_PARAMETERS = 50  # above this, the work of a proposal is cut where it buys little

_WALL = 2500.0  # a shortfall of 0.02 costs as much as the best run's whole loss
_STEP_SHARES = np.array([[1.0], [0.5], [0.2]])


class Curvature:
    """Solves with F' F + damping I, in whichever of F's two dimensions is smaller."""

    def __init__(self, factor: Array) -> None:
        self.factor, self._wide = factor, factor.shape[0] < factor.shape[1]
        self._gram = factor @ factor.T if self._wide else factor.T @ factor

    def solve(self, damping: float, right: Array) -> Array:
        damping, cholesky = self._factorise(damping)
        if not self._wide:
            return lapack.dpotrs(cholesky, right)[0]
        return (right - self.factor.T @ lapack.dpotrs(cholesky, self.factor @ right)[0]) / damping

    def rank(self, damping: float) -> float:
        """How many directions curve by more than `damping`, counted softly."""
        damping, cholesky = self._factorise(damping)
        return float(len(cholesky) - damping * (lapack.dtrtri(cholesky)[0] ** 2).sum())

    def _factorise(self, damping: float) -> tuple[float, Array]:
        damping = max(damping, 1e-13 * self._gram.trace(), 1e-100)
        return damping, lapack.dpotrf(self._gram + damping * np.eye(len(self._gram)))[0]


@dataclass
class Objective:
    """|mean residual|^2 + caution * its variance, as a function of the model's inputs.

    Two more terms join it: a wall around regions that give no usable runs, and a faint `pull`
    towards the frame's centre, which settles ties between equal fits.
    """

    model: Model
    feasibility: Feasibility
    caution: float
    pull: float

    def __call__(self, inputs: Array) -> Array:
        """The value at each row."""
        model = self.model
        mean, variance = model.predict(inputs)
        values = (model.link.inverse(mean) ** 2).sum(axis=1) + self.pull * (inputs**2).sum(axis=1)
        values += self.caution * variance
        if self.feasibility.active:
            values += self._wall * self.feasibility.shortfall(model.frame.points(inputs)) ** 2
        return values

    def linearise(self, at: Array) -> tuple[Array, Array]:
        """Half the gradient, and F such that F' F is about half the Hessian."""
        model, fit = self.model, self.model.posterior
        values, gradients = fit.kernel.with_gradient(at, fit.inputs)
        trend = model.trend(at[None])[0] if model.trend else 0
        residuals = model.link.inverse(fit.level + values @ fit.weights + trend)
        slopes, doubt = model.link.slope(residuals), self.caution * model.amplitude
        by_run = fit.weights @ (slopes * residuals)
        by_run -= doubt * (fit.whitener.T @ (fit.whitener @ values))
        gradient = by_run @ gradients + (doubt * fit.kernel.slopes + self.pull) * at
        if model.trend:
            factor = model.trend.jacobian(at) * slopes[:, None]
            gradient += residuals @ factor
            factor += fit.weights.T @ gradients * slopes[:, None]
        elif len(at) <= MANY_PARAMETERS:
            factor = (fit.weights.T @ gradients) * slopes[:, None]
        else:
            factor = self._run_metric @ gradients
        if self.feasibility.active:
            point = model.frame.points(at)
            rise = self.feasibility.shortfall_gradient(point) * model.frame.stretch(point)
            gradient += self._wall * self.feasibility.shortfall(point[None])[0] * rise
            factor = np.vstack([factor, np.sqrt(self._wall) * rise])
        return gradient, factor

    @cached_property
    def _run_metric(self) -> Array:
        """The weights in at most n rows, with the link's slopes frozen at the best run."""
        model, fit = self.model, self.model.posterior
        best = model.residuals(fit.inputs[model.squares.argmin(), None])
        weights = fit.weights * model.link.slope(best)
        if weights.shape[1] <= len(weights):
            return weights.T
        gram = weights @ weights.T
        return lapack.dpotrf(gram + (1e-13 * gram.trace() + 1e-100) * np.eye(len(gram)))[0]

    @cached_property
    def _wall(self) -> float:
        return _WALL * max(self.model.lowest, 1e-3 * float(np.median(self.model.squares)))


def descend(objective: Objective, at: Array, low: Array, high: Array) -> tuple[Array, float]:
    """A local minimum within [low, high] from `at`, and its value."""
    value = float(objective(at[None])[0])
    damping, first_gain = objective.pull + 1e-2 * value / len(at), 0.0
    for _ in range(20 if len(at) <= MANY_PARAMETERS else 4):
        gradient, factor = objective.linearise(at)
        free = ~((at <= low) & (gradient >= 0) | (at >= high) & (gradient <= 0))
        if not gradient[free].any():
            break
        curvature, step = Curvature(factor[:, free]), np.zeros(len(at))
        for _ in range(6):
            step[free] = -curvature.solve(damping, gradient[free])
            trials = np.clip(at + step * _STEP_SHARES, low, high)
            values = objective(trials)
            choice = int(values.argmin())
            if values[choice] < value:
                damping *= (0.25, 2, 6)[choice]
                break
            damping *= 30
        else:
            break
        gain, at, value = value - values[choice], trials[choice], float(values[choice])
        first_gain = first_gain or gain
        if gain < min(1e-3 * value, 0.1 * first_gain):
            break
    return at, value
