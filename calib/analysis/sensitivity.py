"""Which parameters move which outputs."""

import numpy as np
import pandas as pd

from calib.emulation.regression import Regression
from calib.inference.exact import ExactLikelihood
from calib.inference.inference import Inference
from calib.inference.synthetic.summaries import leading_axes
from calib.problem.goals.groups import Groups
from calib.records.history import History
from calib.support.arrays import Array

_POINTS = 50  # at which slopes are taken
_MOST_RUNS = 300
_NUGGET = -6.0, 4.0  # anything from an exact objective to a noisy one


def of_outputs(inference: Inference) -> pd.DataFrame:
    """Slopes of each observed output, over the posterior."""
    likelihood, goal = inference.likelihood, inference.goal
    points = inference.points(1000)[:_POINTS]
    if isinstance(likelihood, ExactLikelihood):
        groups, slopes = goal.groups, (likelihood.linearise(at)[1] for at in points)
    else:
        local, features = likelihood.model.local, likelihood.model.features
        parts = [
            rows @ leading_axes(rows, local.trust, 100).T if rows.shape[1] > 1 else rows
            for rows in features.outputs.split(features.values[local.near.rows])
        ]
        groups = Groups([rows.shape[1] for rows in parts])
        emulator = local.given(np.hstack(parts), own_noise=True)
        slopes = (emulator.linearise(at)[1] * likelihood.model.space.spread for at in points)
    squares = np.sum([groups.sum(jacobian.T**2) for jacobian in slopes], axis=0)
    return _shares(squares, inference.history.space.labels(), list(goal.slices))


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
    regression, losses = Regression.with_even_noise(inputs, _NUGGET), history.losses[rows, None]
    process = regression.condition(losses, regression.tune(losses))
    squares = np.sum([process.linearise(at)[1][0] ** 2 for at in inputs], axis=0)
    return _shares(squares[:, None], space.labels(), ["objective"])


def _shares(squares: Array, labels: list[str], outputs: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(squares, pd.Index(labels, name="parameter"), outputs)
    return (table / table.sum()).fillna(0.0)
