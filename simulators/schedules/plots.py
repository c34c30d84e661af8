"""The drawing behind a `Comparison`."""

from itertools import cycle
from typing import TYPE_CHECKING

import pandas as pd

from .days import CLOCK, DAY

if TYPE_CHECKING:
    from matplotlib.axes import Axes

OBSERVED = "observed"  # the true days, where they stand among generators


def _axes(ax: "Axes | None", height: float = 4.0) -> "Axes":
    import matplotlib.pyplot as plt

    ax = ax or plt.subplots(figsize=(7.5, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def bars(values: pd.Series, ax: "Axes | None") -> "Axes":
    ax = _axes(ax, 1 + 0.25 * len(values))
    values = values.sort_values(ascending=False)
    ax.bar_label(ax.barh(values.index, values), fmt="%.4g", padding=3)
    ax.set(xlabel=f"{values.name} (lower is better)", xlim=(0, 1.12 * values.max()))
    return ax


def lines(
    table: pd.DataFrame, x: str, y: str, ax: "Axes | None", style: str | None = None
) -> "Axes":
    """A colour for each generator, black for the truth, and a kind of line for each `style`."""
    ax = _axes(ax)
    levels = table[style].unique() if style else []
    dashes = dict(zip(levels, cycle(["-", "--", ":", "-."])))
    colours = cycle(f"C{i}" for i in range(10))
    for name, rows in table.groupby("generator", sort=False):
        true = name == OBSERVED
        colour, width = ("black", 2.2) if true else (next(colours), 1.3)
        ax.plot([], [], color=colour, linewidth=width, label=name)
        for level, part in rows.groupby(style) if style else [(None, rows)]:
            ax.plot(part[x], part[y], dashes.get(level, "-"), color=colour, linewidth=width)
    for level, dash in dashes.items():
        ax.plot([], [], dash, color="grey", label=level)
    ax.legend(frameon=False, fontsize="small")
    return ax


def clock_axis(ax: "Axes") -> "Axes":
    ticks = range(0, DAY + 1, 240)
    ax.set_xticks(ticks, [CLOCK[tick % DAY] for tick in ticks])
    ax.set(xlabel="Time of day", xlim=(0, DAY))
    return ax
