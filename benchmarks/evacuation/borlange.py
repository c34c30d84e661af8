"""The ordinary recursive logit on the trips of Fosgerau, Frejinger and Karlström (2013)."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from benchmarks.common import data_folder
from simulators.evacuation import Network, RecursiveLogit, estimate

# From Tien Mai's RecursiveLogit.Classical.V2, which also holds the data.
PUBLISHED = {"time": -2.494, "left_turn": -0.933, "link_constant": -0.411, "u_turn": -4.459}


def load(folder: Path) -> tuple[RecursiveLogit, pd.DataFrame]:
    """The model and the trips. The files have no nodes, only which link may follow which."""

    def triplets(name: str, *columns: str) -> pd.DataFrame:
        table = pd.DataFrame(np.loadtxt(folder / f"{name}.txt.gz"), columns=list(columns))
        return table.astype(dict.fromkeys(columns[:2], int))

    pair = ["from_link", "to_link"]
    allowed = triplets("linkIncidence", *pair, "allowed").query("allowed != 0")
    links = _links(allowed)
    turns = links.merge(links, left_on="to", right_on="from")[["link_x", "link_y"]]
    turns = turns.set_axis(pair, axis=1).merge(allowed, how="left")
    for name, column in [("ATTRIBUTEestimatedtime", "time"), ("ATTRIBUTEturnangles", "angle")]:
        turns = turns.merge(triplets(name, *pair, column), how="left")
    turns = turns.fillna(0)
    turns = turns.assign(
        banned=turns["allowed"] == 0,
        left_turn=turns["angle"].between(-3.1, -0.5236, inclusive="neither"),
        link_constant=turns["time"] > 0,
        u_turn=turns["angle"].abs() > 3.1,
    )
    # A trip's first entry only repeats its destination.
    trips = triplets("observationsForEstimBAI", "person", "step", "link").query(
        "step > 1 & link > 0"
    )
    return RecursiveLogit(Network(links, turns=turns), list(PUBLISHED)), trips


def _links(allowed: pd.DataFrame) -> pd.DataFrame:
    """Make a node of every set of link ends that turns tie together."""
    count = allowed["to_link"].max()
    ends = (count + allowed["from_link"] - 1, allowed["to_link"] - 1)
    ties = sparse.coo_array((np.ones(len(allowed)), ends), shape=(2 * count, 2 * count))
    _, node = connected_components(ties, directed=False)
    return pd.DataFrame({"link": np.arange(1, count + 1), "from": node[:count], "to": node[count:]})


def run() -> pd.DataFrame:
    began = time.process_time()
    model, trips = load(data_folder() / "borlange-route-choice")
    fit = estimate(model, trips, start=dict.fromkeys(PUBLISHED, -1.0))
    print(fit, f"{time.process_time() - began:.1f} s of CPU, loading included", sep="\n")
    return fit.table.assign(published=pd.Series(PUBLISHED))
