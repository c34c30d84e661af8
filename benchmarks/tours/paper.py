"""The experiment of Kuzmanovski and Hollmen (2021), and their Figure 1."""

from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import cached
from benchmarks.tours.problem import PAPER_RUNS, SEEDS, case_for
from calib.methods import BolfiForest, BolfiMixture

METHODS = {"bolfi-mixture": BolfiMixture, "bolfi-forest": BolfiForest}
RATES = (0.3, 0.5, 0.8, 1.0)
INITIAL_RUNS = 10


def experiment(method: str, *, fresh: bool) -> pd.DataFrame:
    """A row for each variation rate, seed and iteration, in noise floors.

    `record` is the lowest discrepancy so far, and `score` the final best point's on fresh seeds.
    """
    frames = []
    for rate, seed in product(RATES, SEEDS):
        search = partial(_search, method, rate, seed)
        columns = cached(f"tours/{method}/rate {rate}-{seed}", search, fresh=fresh)
        frames.append(pd.DataFrame({"method": method, "rate": rate, "seed": seed, **columns}))
    return pd.concat(frames).reset_index(names="iteration")


def _search(method: str, rate: float, seed: int) -> dict[str, Any]:
    case = case_for(seed)
    study = case.study(METHODS[method](n_initial=INITIAL_RUNS, variation_rate=rate))
    for trial in islice(study, PAPER_RUNS):
        study.tell(trial, case.simulate(trial.params["point"], trial.seed))
    history = study.history()
    records = np.minimum.accumulate(history.losses / case.best_loss)[INITIAL_RUNS - 1 :]
    return {"record": records.tolist(), "score": case.score(history.points[history.best_row()])}


def finals(table: pd.DataFrame) -> pd.DataFrame:
    """For each search, the row of the iteration that first reached its final record."""
    table = table.reset_index(drop=True)
    return table.loc[table.groupby(["method", "rate", "seed"]).record.idxmin()]


def draw(table: pd.DataFrame, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 7), layout="constrained")
    axes = figure.subplot_mosaic([["progress", "progress"], ["iteration", "record"]])
    for (method, rate), rows in table.groupby(["method", "rate"], sort=False):
        axes["progress"].plot(
            rows.groupby("iteration").record.mean(),
            color=f"C{RATES.index(rate)}",
            linestyle="-" if method == "bolfi-mixture" else "--",
            label=f"{method}, rate {rate:g}",
        )
    axes["progress"].set(xlabel="Iteration", ylabel="Mean lowest discrepancy / noise floor")
    axes["progress"].legend(ncols=2, frameon=False)
    labels = {"iteration": "Iteration of the final record", "record": "Final discrepancy / floor"}
    for column, label in labels.items():
        _boxes(axes[column], finals(table), column)
        axes[column].set(xlabel="Variation rate", ylabel=label)
    figure.savefig(path, dpi=100)


def _boxes(axes: Any, rows: pd.DataFrame, column: str) -> None:
    handles = []
    for method, shift, colour in zip(
        METHODS, (-0.18, 0.18), ("lightsteelblue", "white"), strict=True
    ):
        boxes = axes.boxplot(
            [rows[column][(rows.method == method) & (rows.rate == rate)] for rate in RATES],
            positions=np.arange(len(RATES)) + shift,
            widths=0.3,
            whis=(0, 100),
            patch_artist=True,
            boxprops={"facecolor": colour},
            medianprops={"color": "black"},
        )
        handles.append(boxes["boxes"][0])
    axes.set_xticks(range(len(RATES)), [f"{rate:g}" for rate in RATES])
    axes.legend(
        handles, METHODS, ncols=2, frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1)
    )
