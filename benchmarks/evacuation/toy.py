"""The toy networks attributed to Zimmermann and Frejinger's tutorial on recursive models."""

from pathlib import Path

import pandas as pd

from benchmarks.common import data_folder
from simulators import read_table
from simulators.evacuation import Network, RecursiveLogit


def differences(folder: Path) -> pd.Series:
    """The largest absolute difference from each published table."""
    found = {}
    values = read_table(folder / "small_values.csv").set_index(["network", "node"])["value"]
    for name, links in read_table(folder / "small_links.csv").groupby("network"):
        solution = RecursiveLogit(Network(links), ["cost"]).solve({"cost": -1}, destination=4)
        chances = solution.probabilities().sort_values("link")["probability"].to_numpy()
        found[f"{name} values"] = solution.values().set_index("node")["value"] - values[name]
        found[f"{name} probabilities"] = chances - links["choice_probability"]
    links = read_table(folder / "tutorial_links.csv").assign(constant=1)
    model = RecursiveLogit(Network(links), ["travel_time", "constant"])
    solution = model.solve({"travel_time": -2, "constant": -0.01}, destination="d")
    found["tutorial flows"] = solution.flows({"o": 100})["flow"] - links["flow"]
    return pd.Series({name: gap.abs().max(skipna=False) for name, gap in found.items()})


def run() -> pd.DataFrame:
    return differences(data_folder() / "rl-toy-networks").to_frame("largest difference")
