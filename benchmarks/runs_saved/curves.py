"""Regressions with narrow valleys, like those in NIST's reference set, for the precision check."""

import numpy as np
from scipy.special import expit

from benchmarks.runs_saved.problem import Outputs, Problem
from calib import Real
from calib.support.arrays import Array

_TIMES = np.linspace(0, 10, 40)


def three_decays() -> Problem:
    def mean(x: Array) -> Outputs:
        return {"y": np.exp(-np.outer(_TIMES, x[3:])) @ x[:3]}

    ranges = [Real(0.5, 5, size=3), Real(0.05, 0.4), Real(0.5, 1.5), Real(2, 6)]
    return Problem("three decays", ranges, mean, error=0.002)


def skewed_growth() -> Problem:
    def mean(x: Array) -> Outputs:
        return {"y": x[0] * expit(x[1] * (_TIMES - x[2])) ** x[3]}

    ranges = [Real(50, 500), Real(0.5, 3), Real(2, 8), Real(0.3, 3)]
    return Problem("skewed growth", ranges, mean, error=0.03)


def two_peaks() -> Problem:
    def mean(x: Array) -> Outputs:
        peaks = np.exp(-(((_TIMES[:, None] - x[4:6]) / x[2:4]) ** 2)) @ x[:2]
        return {"y": peaks + x[6] * np.exp(-x[7] * _TIMES)}

    shapes = [Real(1, 5, size=2), Real(0.5, 1.5, size=2), Real(2, 4.5), Real(5.5, 8)]
    return Problem("two peaks", [*shapes, Real(0, 1), Real(0, 0.3)], mean, error=0.03)


PROBLEMS = [three_decays, skewed_growth, two_peaks]
