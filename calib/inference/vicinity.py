"""The emulator of a deterministic simulator where its posterior lies."""

from dataclasses import replace

import numpy as np

from calib.emulation.frame import can_warp
from calib.emulation.outcomes import OutcomeEmulator
from calib.emulation.region import Region
from calib.inference.solver import MANY_PARAMETERS
from calib.inference.target import Target
from calib.records.history import History
from calib.support.arrays import Array

# In chi-square for each parameter, with few and with many: runs that fit worse are left out.
_REACH = 1000, 100
_HEAP = 1e-3  # in chi-square: a converged search leaves runs this close, which show no shape
_RUNS = 300, 1300  # the most that are kept, with few parameters and with many
_MOST_NUMBERS = 15_000_000  # runs times observations
_MOST_RECALLED = 100
_RUNS_TO_TURN = 1.5  # for each parameter: with fewer, the slopes that give the axes are guesses


def emulate(history: History, target: Target) -> OutcomeEmulator:
    values = target.values(history.points, history.outcomes)
    emulator = _with_contradictions(
        OutcomeEmulator(history, _region(history, values)), target, values
    )
    dimension = history.space.dimension
    if len(emulator.region.rows) <= _RUNS_TO_TURN * dimension:
        emulator.sharpen(np.zeros(dimension), [])
        return emulator
    turned = [_turned(emulator, target)]
    if dimension > MANY_PARAMETERS:
        # The first slopes may be too rough to give the axes, and a tuning may stop short.
        turned.append(_turned(turned[0], target))
    elif can_warp(history.space):
        turned.append(_turned(turned[0], target, logarithmic=True))
    return min(turned, key=_held_out_error) if len(turned) > 1 else turned[0]


def _turned(
    emulator: OutcomeEmulator, target: Target, logarithmic: bool = False
) -> OutcomeEmulator:
    outcome, jacobian = emulator.linearise(emulator.region.centre)
    return emulator.turned(target.linearise(outcome, jacobian.T)[1].T, logarithmic)


def _held_out_error(emulator: OutcomeEmulator) -> float:
    errors = emulator.process.held_out_errors() * emulator.transform.slope(emulator.fitted)
    return float(np.median((errors**2).sum(axis=1)))


def _distinct(history: History) -> Array:
    return np.flatnonzero(history.sites == np.arange(len(history)))


def _region(history: History, values: Array) -> Region:
    size, entries = history.space.dimension + 1, history.outcomes.shape[1]
    best, rows = int(np.lexsort([values, ~history.inside])[0]), _distinct(history)
    excess = (values[rows] - values[best]) / max(values[best] / entries, 1)
    order = np.lexsort([excess, (abs(excess) < _HEAP) & (rows != best)])
    near = max(np.count_nonzero(excess < _REACH[size - 1 > MANY_PARAMETERS] * (size + 1)), 4 * size)
    most = max(min(int(np.clip(10 * size, *_RUNS)), _MOST_NUMBERS // entries), 50)
    rows = np.sort(rows[order][: min(near, most)])
    return Region(rows, history.points[best].clip(0, 1), local=len(rows) > 2 * (size - 1))


def _with_contradictions(
    emulator: OutcomeEmulator, target: Target, values: Array
) -> OutcomeEmulator:
    """Runs that fit too badly to be kept are needed after all where they would seem to fit."""
    history, region = emulator.history, emulator.region
    left = np.setdiff1d(_distinct(history), region.rows)[-_MOST_RECALLED:]
    if not len(left):
        return emulator
    points, worst = history.points[left], values[region.rows].max()
    seeming = target.values(points, emulator.mean(points))
    wrong = left[(seeming < worst) & (values[left] > 2 * worst)]
    if not len(wrong):
        return emulator
    return OutcomeEmulator(history, replace(region, rows=np.union1d(region.rows, wrong)))
