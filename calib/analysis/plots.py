"""The fit and the progress, drawn."""

from __future__ import annotations

from typing import TYPE_CHECKING

import matplotlib.dates
import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

from calib.problem.goals.observations import Observations

if TYPE_CHECKING:
    from calib.analysis.record import Record

_MOST_PANELS = 11
_COLOURS = {"search": "C7", "confirmation": "C1", "baseline": "C2", "imported": "C4"}


def overview(result: Record) -> list[Axes]:
    calibrating = isinstance(result.history.goal, Observations)
    panels = fit_panels(result.fit_table()) if calibrating else {}
    count = len(panels) + 1
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    figure = plt.figure(figsize=(4.8 * columns, 3.4 * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, at + 1) for at in range(count)]
    for panel, (title, table) in zip(axes, panels.items(), strict=False):
        draw_fit(panel, title, table)
    draw_progress(axes[-1], result.progress_table())
    axes[-1].set_ylabel("loss" if calibrating else "objective")
    return axes


def fit_panels(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """A panel for each series. Single numbers, and series past the first few, share one."""
    sizes = table.groupby("output", sort=False).size()
    series = sizes.index[sizes > 1][: _MOST_PANELS - 1]
    panels = {name: table[table["output"] == name] for name in series}
    rest = table[~table["output"].isin(series)]
    if len(rest):
        panels["other outputs" if panels else "outputs"] = rest.assign(index=rest["output"])
    return panels


def draw_fit(axes: Axes, title: str, table: pd.DataFrame) -> None:
    where = table["index"].infer_objects()
    ordered = where.dtype.kind in "iufM"
    if ordered:
        table = table.assign(index=where).sort_values("index")
    x = table["index"] if ordered else range(len(table))
    if (table["high"] > table["low"]).any():
        band = axes.fill_between if ordered else axes.vlines
        band(x, table["low"], table["high"], alpha=0.3, color="C0", label="runs at best")
    axes.plot(x, table["fitted"], "-" if ordered else "_", color="C0", ms=12, label="fitted mean")
    size = 4 if len(table) <= 100 else 1.2
    axes.plot(x, table["observed"], "o", color="black", ms=size, label="observed")
    if where.dtype.kind == "M":
        locator = axes.xaxis.get_major_locator()
        axes.xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(locator))
    elif not ordered and len(table) <= 30:
        labels = [str(label) for label in where]
        axes.set_xticks(x, labels, rotation=45, ha="right", parse_math=False)
    axes.set_title(title, parse_math=False)
    axes.legend(frameon=False, loc="best" if len(table) <= 1000 else "upper right")  # for speed


def draw_progress(axes: Axes, table: pd.DataFrame) -> None:
    for kind, rows in table.groupby("run_kind"):
        colour = _COLOURS[kind]
        axes.plot(rows["id"] + 1, rows["loss"], "o", ms=3, color=colour, label=f"{kind} run")
    axes.step(table["id"] + 1, table["lowest"], where="post", color="C0", label="lowest so far")
    if table["loss"].min() > 0 and table["loss"].max() > 30 * table["loss"].min():
        axes.set_yscale("log")
    axes.set(title="progress", xlabel="run", ylabel="loss")
    axes.legend(loc="upper right", fontsize="small", framealpha=0.7)
