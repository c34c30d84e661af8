"""Print the grid: each bundled simulator and job, under each surrogate with HSAGA."""

import argparse

import pandas as pd

from benchmarks.grid.contest import METHODS, SURROGATES, cell
from benchmarks.grid.problems import JOBS, SIMULATORS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.grid", description=__doc__)
    parser.add_argument("--seeds", type=int, default=9)
    parser.add_argument("--simulators", nargs="+", choices=SIMULATORS, default=list(SIMULATORS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument(
        "--again", nargs="+", choices=METHODS, default=[], help="not from the cache"
    )
    options = parser.parse_args()
    methods = list(dict.fromkeys(["random", *options.methods]))
    studies = pd.DataFrame(
        {"problem": f"{simulator}, {job}", "method": method, "seed": seed} | study
        for simulator in options.simulators
        for job in JOBS
        for method in methods
        for seed, study in enumerate(
            cell(simulator, job, method, range(options.seeds), method in options.again)
        )
    )
    show(studies)


def show(studies: pd.DataFrame) -> None:
    """A method beats random search if its median score is lower."""
    cells = studies.groupby(["problem", "method"], sort=False)
    scores = studies.set_index(["problem", "seed", "method"])["score"].unstack(sort=False)
    medians = scores.groupby("problem", sort=False).median()
    wins = scores.lt(scores["random"], axis=0).groupby("problem", sort=False).sum()
    ratios = medians.div(medians["random"], axis=0)
    table = ratios.map("{:.2f}".format) + " (" + wins.astype(str) + ")"
    table["random"] = medians["random"].map("{:.4g}".format)
    print(f"Median score, as a multiple of random search's (and seeds won)\n{table.to_string()}\n")
    spearman = cells["spearman"].median().unstack(sort=False).filter(SURROGATES)
    print(f"Median held-out Spearman\n{spearman.to_string(float_format='{:.2f}'.format)}\n")
    beaten = ratios.drop(columns="random").stack() < 1
    print(f"{beaten.sum()} of {len(beaten)} cells beat random search.")
    for problem, method in beaten.index[~beaten]:
        print(f"  not {problem}, {method}")
    clear = (wins.drop(columns="random") >= studies["seed"].max()).to_numpy().sum()
    print(f"{clear} cells win all seeds or all but one.")
    seconds = studies.groupby("method", sort=False)["seconds"].sum().round().to_dict()
    print(f"CPU seconds: {seconds}")


if __name__ == "__main__":
    main()
