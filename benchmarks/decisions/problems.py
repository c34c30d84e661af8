"""The problems. Each gives a run's objectives, then its limited outputs, and their true means.

SimOpt leaves most ranges open. Those here cover its own random solutions and its known optima.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from calib.support.arrays import Array

os.environ.setdefault("MRG32K3A_BACKEND", "rust")
FRESH = 2**31  # no search uses a seed from here on


@dataclass
class Problem:
    low: Array
    high: Array
    objectives: int = 1
    limits: int = 0  # each such output must be at most zero, on the mean or with `chance`
    chance: float | None = None
    whole: bool = False
    budget: int = 100
    judging: int = 500  # fresh seeds behind a true mean
    given: pd.DataFrame | None = None

    def run(self, x: Array, seed: int) -> Array:
        raise NotImplementedError

    def truth(self, x: Array) -> Array:
        runs = np.array([self.run(x, FRESH + seed) for seed in range(self.judging)])
        return runs.mean(axis=0)

    def at(self, unit: Array) -> Array:
        """The values at a point of the unit cube."""
        x = self.low + np.clip(unit, 0, 1) * (self.high - self.low)
        return np.rint(x) if self.whole else x


class SimOpt(Problem):
    def __init__(self, name: str, low: Any, high: Any, dimension: int, **options: Any) -> None:
        ends = (np.broadcast_to(end, dimension).astype(float) for end in (low, high))
        super().__init__(*ends, **options)
        self._name = name

    @cached_property
    def source(self) -> Any:
        module, name = self._name.split(".")
        return getattr(import_module(f"simopt.models.{module}"), name)()

    def run(self, x: Array, seed: int) -> Array:
        from mrg32k3a.mrg32k3a import MRG32k3a

        source, x = self.source, tuple((x.astype(int) if self.whole else x).tolist())
        states = np.random.default_rng(seed).integers(1, 2**31, (source.model.n_rngs, 6))
        generators = [MRG32k3a(tuple(state)) for state in states.tolist()]
        source.model.factors.update(source.vector_to_factor_dict(x))
        source.model.before_replicate(generators)
        source.before_replicate(generators)
        result = source.replicate(x)
        limited = [one.value() for one in result.stochastic_constraints or []]
        return np.array([-source.minmax[0] * result.objectives[0].value(), *limited], float)


class Hospital(Problem):
    """The cheapest lockdown that keeps 9,000 beds enough under 95% of a posterior's draws."""

    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        draws = {"R": rng.lognormal(np.log(1.5), 0.1, 1000)}
        draws["admitted"] = rng.lognormal(np.log(0.05), 0.15, 1000)
        ends = np.array([0.0, 1.0]), np.array([0.6, 12.0])
        super().__init__(*ends, limits=1, chance=0.95, budget=60, given=pd.DataFrame(draws))

    def run(self, x: Array, seed: int) -> Array:
        return np.array(self._outputs(x, *self.given.to_numpy()[seed % len(self.given)]))

    def truth(self, x: Array) -> Array:
        cost, excess = self._outputs(x, *self.given.to_numpy().T)
        return np.array([cost, np.quantile(excess, self.chance, method="inverted_cdf")])

    def _outputs(self, x: Array, reproduction: Any, admitted: Any) -> tuple[float, Any]:
        (cut, weeks), susceptible, infectious, beds, peak = x, 8e6, 3e4, 3800.0, 0.0
        for contact in 1 - cut * np.clip(7 * weeks - np.arange(84), 0, 1):
            new = -susceptible * np.expm1(-reproduction * contact / 6 * infectious / 1e7)
            beds = beds + admitted * infectious / 6 - beds / 12
            susceptible, infectious = susceptible - new, infectious + new - infectious / 6
            peak = np.maximum(peak, beds)
        return 100 * cut**2 * weeks, peak - 9000


class Tradeoff(Problem):
    """One of BoTorch's test functions, with noise of a twentieth of each objective's range."""

    def __init__(self, build: Callable[[Any], Any], dimension: int, objectives: int) -> None:
        super().__init__(np.zeros(dimension), np.ones(dimension), objectives, budget=60)
        self._build = build

    @cached_property
    def source(self) -> Any:
        return self._build(import_module("botorch.test_functions.multi_objective"))

    @cached_property
    def noise(self) -> Array:
        anywhere = np.random.default_rng(0).random((4096, len(self.low)))
        return 0.05 * np.ptp(self.truth(anywhere), axis=0)

    def run(self, x: Array, seed: int) -> Array:
        own = np.random.default_rng([seed, *np.frombuffer(x.tobytes(), np.uint32)])
        return self.truth(x) + own.normal(0, self.noise)

    def truth(self, x: Array) -> Array:
        import torch

        low, high = self.source.bounds.numpy()
        values = torch.tensor(np.atleast_2d(low + x * (high - low)))
        return self.source.evaluate_true(values).numpy().reshape(*x.shape[:-1], -1)


PLAIN = {
    "AMBULANCE-1": SimOpt("ambulance.AmbulanceMinAvgResponse", 0, 20, 4, judging=100),
    "CNTNEWS-1": SimOpt("cntnv.CntNVMaxProfit", 0, 1, 1),
    "DUALSOURCING-1": SimOpt(
        "dualsourcing.DualSourcingMinCost", [40, 70], [60, 90], 2, whole=True, judging=50
    ),
    "DYNAMNEWS-1": SimOpt("dynamnews.DynamNewsMaxProfit", 0, 10, 10, judging=200),
    "FIXEDSAN-1": SimOpt("fixedsan.FixedSANLongestPath", 0.1, 10, 13),
    "IRONORECONT-1": SimOpt("ironore.IronOreMaxRevCnt", 10, 200, 3, judging=200),
    "MM1-1": SimOpt("mm1queue.MM1MinMeanSojournTime", 1, 10, 1, judging=100),
    "PARAMESTI-1": SimOpt("paramesti.ParamEstiMaxLogLik", 0.1, 10, 2),
    "SAN-1": SimOpt("san.SANLongestPath", 0.05, 8, 13),
    "SSCONT-1": SimOpt("sscont.SSContMinCost", 0, 2000, 2, judging=300),
}
LIMITED = {
    "Hospital": Hospital(),
    "CHESS-1": SimOpt("chessmm.ChessAvgDifference", 1, 400, 1, limits=1, judging=100),
    "CONTAM-2": SimOpt("contam.ContaminationTotalCostCont", 0, 1, 5, limits=5, judging=2000),
    "FACSIZE-1": SimOpt(
        "facilitysizing.FacilitySizingTotalCost", 0, 400, 3, limits=1, judging=2000
    ),
    "SAN-2": SimOpt("san.SANLongestPathStochastic", 0.05, 8, 13, limits=2, judging=1000),
}
TRADEOFFS = {
    "Branin-Currin": Tradeoff(lambda functions: functions.BraninCurrin(), 2, 2),
    "DTLZ2": Tradeoff(lambda functions: functions.DTLZ2(6, 2), 6, 2),
    "ZDT1": Tradeoff(lambda functions: functions.ZDT1(4), 4, 2),
    "Vehicle safety": Tradeoff(lambda functions: functions.VehicleSafety(), 5, 3),
}
