"""Which parameters move which outputs."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from calib.arrays import Array
from calib.history import History
from calib.posterior.inference import Inference
from calib.posterior.summaries import leading_axes
from surrogates.component_process import ComponentProcess, regress

_POINTS = 50  # at which slopes are taken
_MOST_RUNS = 300


def of_outputs(inference: Inference) -> pd.DataFrame:
    """Slopes of each observed output, over the posterior."""
    emulator, space = inference.emulator, inference.history.space
    near, squares = emulator.near, {}
    inputs = near.inputs(inference.points(1000)[:_POINTS])
    parts = emulator.warping.groups.split(emulator.warping.deviations[near.rows])
    for name, rows in zip(emulator.goal.slices, parts, strict=True):
        process = ComponentProcess(near.basis, rows @ leading_axes(rows, near.trust, 100).T)
        slopes = (near.by_coordinate(process.linearise(at)[1]) * space.spread for at in inputs)
        squares[name] = np.sum([(slope**2).sum(axis=0) for slope in slopes], axis=0)
    return _shares(squares, space.labels())


def of_objective(history: History) -> pd.DataFrame:
    """Slopes of the objective, over the runs."""
    space = history.space
    if len(history) < 3:
        raise ValueError(
            f"The study has {len(history)} usable runs, and sensitivity needs three or more. "
            "Raise the budget."
        )
    rows = np.random.default_rng(0).permutation(len(history))[:_MOST_RUNS]
    inputs = (history.points[rows] - 0.5) / space.spread
    process = regress(inputs, history.losses[rows], (-6.0, 4.0), _MOST_RUNS)
    squares = np.sum([process.linearise(at)[1][0] ** 2 for at in inputs], axis=0)
    return _shares({"objective": squares}, space.labels())


def _shares(squares: Mapping[str, Array], labels: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(squares, index=pd.Index(labels, name="parameter"))
    return (table / table.sum()).fillna(0.0)
