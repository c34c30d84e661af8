"""How much of the parameter space the runs have explored, and how much the data pin down."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from calib.emulation.outcomes import OutcomeEmulator
from calib.emulation.region import Region
from calib.problem.goals.observations import Observations
from calib.support.process import one_thread

if TYPE_CHECKING:
    from calib.analysis.record import Record

_MOST_RUNS = 600
_LEAST_MOVE = 0.02  # in prior standard deviations; shorter moves explore nothing
_LEAST_EFFECT = 1e-3  # of the strongest direction's; the model cannot resolve less


@dataclass(frozen=True)
class Directions:
    """Of `parameters` independent directions, the runs differ along `explored`.

    Along `determined` of those, a move of one prior standard deviation changes the outputs by more
    than their noise, and by three times the emulator's error. Along the rest, the runs so far
    cannot tell values apart.
    """

    parameters: int
    explored: int
    determined: int

    def __str__(self) -> str:
        text = (
            f"The runs explored {self.explored} of {self.parameters} directions, and the data "
            f"determine {self.determined} of those."
        )
        if self.determined < self.parameters:
            text += (
                " Other parameter sets may fit as well; the search favours those near the start."
            )
        return text


def directions(result: Record) -> Directions:
    history = result.learned_from
    if not isinstance(history.goal, Observations):
        raise ValueError("Only data can determine parameters, and this study has no observations.")
    if result.verdict is None or len(history) < 3:
        return Directions(history.space.dimension, max(len(set(history.sites)) - 1, 0), 0)
    with one_thread():
        rows = np.argsort(-history.ids if history.noisy else history.losses)[:_MOST_RUNS]
        emulator = OutcomeEmulator(
            history, Region(rows, history.space.encode(result.verdict.params))
        )
        fit = emulator.process
        _, moves, axes = np.linalg.svd(fit.inputs - fit.inputs.mean(axis=0), full_matrices=False)
        axes = axes[moves > _LEAST_MOVE]
        if not len(axes):
            return Directions(history.space.dimension, 0, 0)
        gradients = fit.kernel.with_gradient(0 * fit.inputs[0], fit.inputs)[1] @ axes.T
        jacobian = fit.weights.T @ gradients
        effects, turns = np.linalg.eigh(jacobian.T @ jacobian)
        variances = (turns.T @ axes) ** 2 @ fit.kernel.gradient_variance()
        variances -= ((fit.whitener @ gradients @ turns) ** 2).sum(axis=0)
    noise = max(result.verdict.loss**2, emulator.noise / len(jacobian))
    error = 3**2 * emulator.amplitude * variances
    bar = np.maximum(noise + error, _LEAST_EFFECT**2 * effects.max())
    return Directions(history.space.dimension, len(axes), int((effects > bar).sum()))
