"""python -m benchmarks.vaccine [tables] [sixty] [race]; with no argument, all three."""

import sys

import pandas as pd

from benchmarks.vaccine import contest, scenarios, tables


def show(title: str, table: pd.DataFrame, digits: int = 2) -> None:
    print(f"\n{title}\n{table.round(digits).to_string()}", flush=True)


def paper_tables() -> None:
    sizes = tables.point_sets()["set"].value_counts().to_dict()
    print(f"{tables.MODEL!r}, five runs a point. Points in each set: {sizes}")
    show("Table 1: relative error in per cent", tables.table_1())
    show("Table 2: the same on held-out points, by the share trained on", tables.table_2())
    show("Table 3: the best allocation of HSAGA on each fitness", tables.table_3())
    print("The contact level was fitted to the paper's cases, so agreeing with them tests nothing.")
    show("Table 5: Spearman correlation on training points", tables.table_5(), 4)
    show("Fidelity on held-out points", tables.held_out(), 4)
    seconds = tables.predictions("thq").attrs["network seconds"]
    print(f"The network fits {len(tables.point_sets())} points in {seconds:.1f} s of CPU.")


def sixty() -> None:
    plans = contest.sixty_runs()
    show(f"{scenarios.PAPER.model!r}: minimize with a budget of 60", plans)
    print(f"Median above the best known: {plans['above best known %'].median():.2f}%")


def race() -> None:
    best = {
        one.name: contest.millions(one.best_known)
        | {"pro rata above it %": 100 * one.regret(one.allocation.pro_rata())}
        for one in (scenarios.PAPER, *scenarios.OTHERS)
    }
    show("The best known allocations, in millions", pd.DataFrame(best).T)
    show(f"Median runs to come within {scenarios.TARGET:.1%}", contest.race())


def main() -> None:
    parts = {"tables": paper_tables, "sixty": sixty, "race": race}
    if unknown := set(sys.argv[1:]) - parts.keys():
        raise SystemExit(f"There is no part {unknown.pop()!r}. Usage: {__doc__}")
    for name in sys.argv[1:] or parts:
        parts[name]()


if __name__ == "__main__":
    main()
