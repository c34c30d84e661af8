"""Six tasks of sbibm (Lueckmann, Boelts, Greenberg, Goncalves and Macke 2021), as black boxes.

The simulators are written from the tasks' definitions. Observations and reference posteriors are
read from the package: pip install --no-deps sbibm.
"""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.integrate import odeint

import calib
from calib.support.arrays import Array

Task = tuple[dict[str, Any], Callable[[Array, np.random.Generator], Array]]


def folder(name: str) -> Path:
    package = find_spec("sbibm")
    if package is None or package.origin is None:
        raise SystemExit("This benchmark reads sbibm's files: pip install --no-deps sbibm")
    return Path(package.origin).parent / "tasks" / name / "files"


def observation(name: str, number: int) -> tuple[Array, Array]:
    """What was observed, and 10,000 draws from its true posterior."""
    files = folder(name) / f"num_observation_{number}"
    observed = pd.read_csv(files / "observation.csv").to_numpy()[0]
    return observed, pd.read_csv(files / "reference_posterior_samples.csv.bz2").to_numpy()


def gaussian_linear() -> Task:
    prior = stats.multivariate_normal(np.zeros(10), 0.1)
    return {"x": prior}, lambda x, rng: rng.normal(x, np.sqrt(0.1))


def bernoulli_glm() -> Task:
    import torch

    design = torch.load(folder("bernoulli_glm") / "design_matrix.pt").numpy().astype(float)
    differences = np.eye(9) - np.eye(9, k=-1)
    roughness = differences @ differences + np.diag(np.sqrt(np.arange(9) / 9))
    covariance = np.diag(np.full(10, 2.0))
    covariance[1:, 1:] = np.linalg.inv(roughness.T @ roughness)

    def simulate(x: Array, rng: np.random.Generator) -> Array:
        return (rng.random(len(design)) < special.expit(design @ x)) @ design

    return {"x": stats.multivariate_normal(np.zeros(10), covariance)}, simulate


def sir() -> Task:
    def simulate(x: Array, rng: np.random.Generator) -> Array:
        def change(state: Array, _: float) -> list[float]:
            infections = x[0] * state[0] * state[1] / 1e6
            return [-infections, infections - x[1] * state[1]]

        ill = odeint(change, [1e6 - 1, 1], np.arange(0, 160, 17))[:, 1]
        return rng.binomial(1000, (ill / 1e6).clip(0, 1))

    priors = {"beta": stats.lognorm(0.5, scale=0.4), "gamma": stats.lognorm(0.2, scale=0.125)}
    return priors, simulate


def lotka_volterra() -> Task:
    def simulate(x: Array, rng: np.random.Generator) -> Array:
        def change(logs: Array, _: float) -> list[float]:
            prey, predators = np.exp(logs)
            return [x[0] - x[1] * predators, x[3] * prey - x[2]]

        logs = odeint(change, np.log([30, 1]), 2.1 * np.arange(10), rtol=1e-6, mxstep=5000)
        return rng.lognormal(logs.T.ravel().clip(np.log(1e-10), np.log(1e4)), 0.1)

    centres = {"alpha": -0.125, "beta": -3, "gamma": -0.125, "delta": -3}
    return {name: stats.lognorm(0.5, scale=np.exp(at)) for name, at in centres.items()}, simulate


def two_moons() -> Task:
    def simulate(x: Array, rng: np.random.Generator) -> Array:
        angle, radius = rng.uniform(-np.pi / 2, np.pi / 2), rng.normal(0.1, 0.01)
        shift = np.array([-abs(x[0] + x[1]), x[1] - x[0]]) / np.sqrt(2)
        return shift + np.array([0.25 + radius * np.cos(angle), radius * np.sin(angle)])

    return {"x": calib.Real(-1, 1, size=2)}, simulate


def slcp() -> Task:
    def simulate(x: Array, rng: np.random.Generator) -> Array:
        spreads, correlation = x[2:4] ** 2, np.tanh(x[4])
        covariance = np.outer(spreads, spreads) * [[1, correlation], [correlation, 1]]
        return rng.multivariate_normal(x[:2], covariance + 1e-6 * np.eye(2), 4).ravel()

    return {"x": calib.Real(-3, 3, size=5)}, simulate


TASKS = {
    make.__name__: make
    for make in (gaussian_linear, bernoulli_glm, sir, lotka_volterra, two_moons, slcp)
}
