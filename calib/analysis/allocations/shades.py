"""The allocations that a study ran as strips of grey, like Table 4 of Jian et al. (2017)."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from calib.analysis.allocations.finding import find

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from calib.analysis.record import Record

_MEANINGS = {"volume": "share of the total", "ratio": "share of the group's cap"}


def allocation_shades(
    result: Record, scheme: str = "volume", *, name: str | None = None
) -> pd.DataFrame:
    """A row for each point run and group: `position`, `loss`, `group`, `amount` and `grey`.

    Positions run from the worst mean loss to the best. Grey is 255 for nothing, and 0 for the
    whole total (`"volume"`, equation 6) or for the group's whole cap (`"ratio"`, equation 7).
    `name` is the allocation's, if the study has several.
    """
    if scheme not in _MEANINGS:
        raise ValueError(f"scheme is {scheme!r}, but must be 'volume' or 'ratio'.")
    history = result.history
    name, allocation, groups = find(history.space, name)
    means = pd.DataFrame(history.outcomes).groupby(history.sites).mean()
    losses = history.goal.loss(means.to_numpy()) if len(history) else np.empty(0)
    order = np.argsort(-losses, kind="stable")
    runs = [result.records[number] for number in history.ids[means.index[order]]]
    amounts = np.reshape([allocation.amounts(run.params[name]) for run in runs], (-1, len(groups)))
    full = allocation.total if scheme == "volume" else np.where(allocation.caps, allocation.caps, 1)
    return pd.DataFrame(
        {
            "position": np.arange(len(runs)).repeat(len(groups)),
            "loss": losses[order].repeat(len(groups)),
            "group": groups * len(runs),
            "amount": amounts.ravel(),
            "grey": 255 * (1 - amounts / full).clip(0, 1).ravel(),
        }
    )


def plot_allocations(
    result: Record, scheme: str = "volume", *, name: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw `allocation_shades`: a column for each point, with the best on the right."""
    import matplotlib.pyplot as plt

    table = allocation_shades(result, scheme, name=name)
    if table.empty:
        raise ValueError("The study has no usable run to draw. See `runs` for their status.")
    groups = table.loc[table["position"] == 0, "group"]
    if ax is None:
        ax = plt.subplots(figsize=(7, 3), layout="constrained")[1]
    shares = 1 - table["grey"].to_numpy().reshape(-1, len(groups)).T / 255
    image = ax.imshow(shares, cmap="gray_r", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    if len(groups) <= 30:
        ax.set_yticks(range(len(groups)), [str(group) for group in groups], parse_math=False)
    ax.set_xlabel("allocations that were run, from worst to best")
    ax.figure.colorbar(image, ax=ax, label=_MEANINGS[scheme])  # type: ignore[union-attr]
    return ax
