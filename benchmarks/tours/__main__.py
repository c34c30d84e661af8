"""python -m benchmarks.tours [--only NAME ...]: about twelve minutes, then cached."""

import argparse

import numpy as np
import pandas as pd

from benchmarks.common import RESULTS, cached
from benchmarks.tours import paper, rivals, speed
from benchmarks.tours.problem import PAPER_RUNS, TARGET

PARTS = [*paper.METHODS, *rivals.SETTINGS, "speed"]
FOLDER = RESULTS / "tours"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=PARTS,
        default=[],
        help="run these afresh; show the others only if they have been run before",
    )
    only = parser.parse_args().only
    parts = [part for part in PARTS if not only or part in only or (FOLDER / part).exists()]
    standings: dict[str, rivals.Standing] = {}
    tables = [paper.experiment(m, fresh=m in only) for m in paper.METHODS if m in parts]
    if tables:
        standings |= _report_paper(pd.concat(tables))
    standings |= {m: rivals.standing(m, fresh=m in only) for m in rivals.SETTINGS if m in parts}
    if standings:
        _report_comparison(standings)
    if "speed" in parts:
        seconds = cached("tours/speed/seconds", speed.measure, fresh="speed" in only)
        print(
            "\nA run takes {run:.3f} s. An iteration takes {iteration:.3f} s, the plain version "
            "{plain:.3f} s:".format(**seconds),
            f"{seconds['plain'] / seconds['iteration']:.1f}x (target: 3x).",
        )


def _report_paper(table: pd.DataFrame) -> dict[str, rivals.Standing]:
    table.to_csv(FOLDER / "figure-1.csv", index=False)
    paper.draw(table, FOLDER / "figure-1.png")
    finals = paper.finals(table)
    records = finals.pivot_table("record", ["rate", "seed"], "method")
    print("Mean lowest discrepancy after 50 iterations, in noise floors:")
    print(records.groupby("rate").mean().round(1).to_string())
    if len(records.columns) == 2:
        # Seeds share a problem, so the independent differences are those of each seed's mean.
        gaps = (records["bolfi-mixture"] - records["bolfi-forest"]).groupby("seed").mean()
        print(f"Mixture less forest: {gaps.mean():+.2f}, standard error {gaps.sem():.2f}.")
    print(f"Figure 1 is {FOLDER / 'figure-1.png'}.")
    scores = finals.groupby(["method", "rate"]).score.median().groupby("method").min()
    return {
        method: rivals.Standing(score, score, PAPER_RUNS if score <= TARGET else np.inf, PAPER_RUNS)
        for method, score in scores.items()
    }


def _report_comparison(standings: dict[str, rivals.Standing]) -> None:
    print(f"\n{'':14}{f'at {PAPER_RUNS} runs':>12}{'lowest':>8}{f'runs to {TARGET}':>13}")
    for method, (early, lowest, runs, limit) in standings.items():
        reached = f"{runs:g}" if np.isfinite(runs) else f">{limit}"
        print(f"{method:14}{early:12.2f}{lowest:8.2f}{reached:>13}")
    ours = standings.get(rivals.DEFAULT)
    if ours and "bolfi-mixture" in standings:
        share = ours.at_paper_runs / standings["bolfi-mixture"].at_paper_runs
        print(f"The default's discrepancy is {share:.2f} of bolfi-mixture's (target: a third).")
    rest = [standings[m] for m in rivals.SETTINGS if m in standings and m != rivals.DEFAULT]
    if ours and rest:
        needed = min(min(other.runs_to_target, other.limit) for other in rest)
        bound = "" if any(other.runs_to_target == needed for other in rest) else "less than "
        verdict = f"needs {bound}{ours.runs_to_target / needed:.2f} of the best peer's runs"
        if np.isinf(ours.runs_to_target):
            verdict = f"does not reach {TARGET} floors in {ours.limit} runs"
        print(f"The default {verdict} (target: a quarter).")


if __name__ == "__main__":
    main()
