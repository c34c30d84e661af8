"""Priors, stated once both for calib and as a map from normal scores for the references.

Each entry has a working scale, which is its logarithm if `log` is set. Draws are compared on it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

import calib
from benchmarks.peers import Array


@dataclass(frozen=True)
class Block:
    """A parameter whose working value is `offset + factor @ score`, or that of a uniform."""

    given: Any
    offset: Array
    factor: Array
    log: bool = False
    uniform: bool = False
    vector: bool = False


def flat(low: float, high: float, *, log: bool = False) -> Block:
    ends = np.log([low, high]) if log else np.array([low, high], float)
    return Block(calib.Real(low, high, log=log), ends[:1], np.diff(ends)[None], log, uniform=True)


def lognormal(median: float, sd: float) -> Block:
    return Block(stats.lognorm(sd, scale=median), np.log([median]), np.array([[sd]]), log=True)


def normal(mean: Array, covariance: Array) -> Block:
    given = stats.multivariate_normal(mean, covariance)
    return Block(given, mean, np.linalg.cholesky(covariance), vector=True)


def random_walk(size: int, *, start: float, sd: float, step: float) -> Block:
    at = np.arange(size)
    return normal(np.full(size, start), sd**2 + step**2 * np.minimum.outer(at, at))


class Prior:
    """`parameters` is for calib, and `columns` are those of its posterior."""

    def __init__(self, blocks: dict[str, Block]) -> None:
        self.parameters = {name: block.given for name, block in blocks.items()}
        self.columns = [
            f"{name}[{at}]" if block.vector else name
            for name, block in blocks.items()
            for at in range(len(block.offset))
        ]
        parts = blocks.values()
        self._offset = np.concatenate([part.offset for part in parts])
        self._factor = linalg.block_diag(*(part.factor for part in parts))
        sizes = [len(part.offset) for part in parts]
        self._log = np.repeat([part.log for part in parts], sizes)
        self._uniform = np.repeat([part.uniform for part in parts], sizes)

    def working(self, scores: Array) -> Array:
        return self._offset + np.where(self._uniform, special.ndtr(scores), scores) @ self._factor.T

    def values(self, scores: Array) -> Array:
        x = self.working(scores)
        return np.exp(x, out=x, where=self._log)

    def vector(self, params: dict[str, Any]) -> Array:
        return np.hstack([params[name] for name in self.parameters]).astype(float)

    def to_working(self, draws: pd.DataFrame) -> Array:
        x = draws[self.columns].to_numpy(float, copy=True)
        return np.log(x, out=x, where=self._log)
