"""Which run would teach the most about where the optimum lies."""

import numpy as np

from calib.arrays import Array
from calib.methods.least_squares.solver import Objective, solve_damped
from calib.methods.least_squares.tune import T
from calib.methods.starting import unexplored
from surrogates.gaussian_process.likelihood import invert


class Information:
    def __init__(self, objective: Objective, at: Array, pending: Array) -> None:
        self.model, self.at = objective.model, at
        model, fit = self.model, objective.model.posterior
        self.residuals = model.residuals(at[None])[0]
        gradients = fit.kernel.with_gradient(at, fit.inputs)[1]
        self.jacobian = objective.jacobian(gradients, model.link.slope(self.residuals))
        self.inputs, self.whitener = fit.inputs, fit.whitener
        if len(pending):
            self.inputs = np.vstack([fit.inputs, pending])
            nugget = np.append(fit.nugget, model.nugget(pending))
            self.whitener = invert(fit.kernel(self.inputs, self.inputs), nugget)[0]
        self.square = float(self.residuals @ self.residuals)
        self.ridge = T["lam"] * self.square / len(at) * T.get("lamf", 0.1) + 1e-300

    def steps(self, rng: np.random.Generator, count: int) -> Array:
        d = len(self.at)
        steps = rng.normal(size=(count, d))
        half = count // 2
        if len(self.inputs) <= d:
            steps[half // 2 :] = unexplored(steps[half // 2 :], self.inputs)
        else:
            noise = self.jacobian.T @ rng.normal(size=(len(self.jacobian), half))
            noise += np.sqrt(self.ridge) * steps[:half].T
            steps[:half] = solve_damped(self.jacobian, self.ridge, noise).T
        steps /= np.sqrt((steps**2).mean(axis=1, keepdims=True)) + 1e-300
        sizes = T["maxstep"] * 10 ** (-2.5 * rng.random((count, 1)) ** 2)
        sizes[0] = 0
        return steps * sizes

    def gains(self, candidates: Array) -> Array:
        model, kernel = self.model, self.model.posterior.kernel
        cross = self.whitener @ kernel(self.inputs, candidates)
        variance = np.maximum(kernel.diagonal(candidates) - (cross**2).sum(axis=0), 0)
        weights = self.whitener.T @ cross
        values, gradients = kernel.with_gradient(self.at, self.inputs)
        direct, direct_gradients = kernel.with_gradient(self.at, candidates)
        by_value = direct - values @ weights
        by_gradient = direct_gradients.T - gradients.T @ weights
        bent = (by_gradient * solve_damped(self.jacobian, self.ridge, by_gradient)).sum(axis=0)
        d = len(self.at)
        probe = self.jacobian if len(self.jacobian) < d else None
        gram = (
            self.jacobian @ self.jacobian.T
            if probe is not None
            else self.jacobian.T @ self.jacobian
        )
        gram.flat[:: len(gram) + 1] += self.ridge + 1e-13 * gram.trace()
        determined = max(len(gram) - (self.ridge * np.linalg.inv(gram)).trace(), 1.0)
        determined = min(determined, T.get("detmax", 1e9))
        total = variance + model.nugget(candidates) + 1e-9
        return (determined * by_value**2 + T["rho"] * self.square * bent) / total
