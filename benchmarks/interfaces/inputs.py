"""Made-up inputs that several groups use."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

import calib
from calib.support.arrays import Array


@dataclass(frozen=True)
class Curved:
    """A mildly curved simulator with normal noise, whose own time is next to nothing."""

    dimension: int
    outputs: int
    noise: float = 0.05
    named: bool = False  # whether each output is a number with a name of its own
    sparse: bool = False  # whether each output depends on only some eight parameters

    @property
    def parameters(self) -> dict[str, dict[str, int]]:
        return {"x": {"low": -1, "high": 1, "size": self.dimension}}

    @cached_property
    def observed(self) -> Any:
        truth = np.random.default_rng(1).uniform(-0.7, 0.7, self.dimension)
        return self._as_outputs(np.random.default_rng(2).normal(self.mean(truth), 0.05))

    def mean(self, x: Array) -> Array:
        return np.exp(x @ self._slopes)

    def __call__(self, params: dict[str, Array], seed: int) -> Any:
        errors = self.noise * np.random.default_rng(seed).standard_normal(self.outputs)
        return self._as_outputs(self.mean(params["x"]) + errors)

    def loss(self, params: dict[str, Array], seed: int) -> float:
        return float(np.mean((self(params, seed) - self.observed) ** 2))

    def earlier(self, runs: int) -> pd.DataFrame:
        """A table of runs at random points."""
        rng = np.random.default_rng(3)
        points = rng.uniform(-1, 1, (runs, self.dimension))
        columns = [f"x[{at}]" for at in range(self.dimension)]
        columns += [f"output[{at}]" for at in range(self.outputs)]
        values = np.hstack([points, rng.normal(self.mean(points), self.noise)])
        return pd.DataFrame(values, columns=columns)

    @cached_property
    def _slopes(self) -> Array:
        shape = self.dimension, self.outputs
        rng, count = np.random.default_rng(0), 8 if self.sparse else self.dimension
        return rng.normal(size=shape) * (rng.random(shape) < count / self.dimension) / count**0.5

    @cached_property
    def _names(self) -> list[str]:
        return [f"site {at}" for at in range(self.outputs)]

    def _as_outputs(self, values: Array) -> Any:
        return dict(zip(self._names, values.tolist(), strict=True)) if self.named else values


def calibrate(model: Curved, budget: int, **options: Any) -> calib.Result:
    return calib.calibrate(
        model, model.parameters, model.observed, budget=budget, progress=False, **options
    )


def people(count: int) -> pd.DataFrame:
    """Whole numbers, words, floats with every digit, and dates."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "person": np.arange(count),
            "age": rng.integers(15, 85, count),
            "sex": rng.choice(["female", "male"], count),
            "weekly_earnings": rng.lognormal(6.5, 0.5, count),
            "surveyed": pd.to_datetime(rng.integers(0, 1500, count), unit="D", origin="2020-01-01"),
        }
    )
