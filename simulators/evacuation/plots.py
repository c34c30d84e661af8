"""Time-space diagrams: steps run across, and nodes rise towards the shelter."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .graph import Integers
from .inputs import Table
from .model import RecursiveLogit
from .paths import path_table, read_paths

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def path_counts(model: RecursiveLogit, paths: Table) -> pd.DataFrame:
    """How many paths make each move at each step: the numbers behind `plot_paths`."""
    read = read_paths(model, path_table(paths))
    nodes = model.network.nodes[model.graph.node[read.state]]
    moved = np.flatnonzero(~read.first)
    moves = pd.DataFrame(
        {"step": read.step[moved - 1], "from": nodes[moved - 1], "to": nodes[moved]}
    ).assign(until=read.step[moved])
    counts = moves.groupby(list(moves), observed=True).size().reset_index(name="paths")
    return counts[["step", "from", "to", "paths", "until"]]


def plot_paths(model: RecursiveLogit, paths: Table, ax: Axes | None = None) -> Axes:
    """Draw paths, with each move as wide as the number who make it. A level line is a stay."""
    from matplotlib.collections import LineCollection

    counts = path_counts(model, paths)
    if counts.empty:
        raise ValueError("No path has a second row, so there is no move to draw.")
    ax, height = _frame(model, ax)
    tail, head = (height[model.network.locate(counts[end])] for end in ("from", "to"))
    lines = np.column_stack([counts["step"], tail, counts["until"], head]).reshape(-1, 2, 2)
    most = counts["paths"].max()
    widths = 0.2 + min(8, 1 + most) * counts["paths"].to_numpy() / most
    ax.add_collection(LineCollection(list(lines), linewidths=widths, color="C0", alpha=0.8))
    ax.autoscale_view()
    ax.set_title(f"Paths (widest line: {most:,})")
    return ax


def plot_risk_weights(
    model: RecursiveLogit, deadline: int | None = None, risk: float = 1.0, ax: Axes | None = None
) -> Axes:
    """Shade each node and step by `model.risk_weights`. Paths can be drawn on the same axes."""
    weights = model.risk_weights(deadline, risk)["weight"].to_numpy()
    ax, height = _frame(model, ax)
    grid = weights.reshape(-1, len(height)).T[np.argsort(height)]
    across, up = np.arange(grid.shape[1] + 1) + 0.5, np.arange(len(height) + 1) - 0.5
    mesh = ax.pcolormesh(across, up, grid, cmap="OrRd", zorder=0)
    assert ax.figure is not None
    ax.figure.colorbar(mesh, ax=ax, label="risk weight")
    ax.set_title("Risk weights")
    return ax


def _frame(model: RecursiveLogit, ax: Axes | None) -> tuple[Axes, Integers]:
    """Labelled axes, and the height at which each node is drawn."""
    import matplotlib.pyplot as plt

    if ax is None:
        _, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
    nodes = model.network.nodes
    order = np.arange(len(nodes))
    if model.shelters:
        order = np.argsort(-model.graph.moves_to(model.safe)[order], kind="stable")
    ticks = np.arange(len(nodes))[:: -(1 + len(nodes) // 30)]
    labels = [
        f"{nodes[n]}{' (shelter)' * (n in model.shelter_nodes)}" for n in order[ticks].tolist()
    ]
    ax.set_yticks(ticks, labels, parse_math=False)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="step", ylabel="node")
    return ax, np.argsort(order)
