"""Print the runs that calib and its peers need. Finished cases are cached.

Saved is the runs of the better of DFO-LS and SciPy over calib's, each a median over the seeds.
A method that does not meet a target counts as the budget.
"""

import argparse
from statistics import geometric_mean

import numpy as np

from benchmarks.outside import contest
from benchmarks.outside.case import Case

_BEHIND = {"more-wild": 0.8, "more-wild-noisy": 0.8, "published": 0.9}  # a loss worth naming


def compare(problems: list[list[Case]], options: argparse.Namespace) -> None:
    group, targets = problems[0][0].group, list(problems[0][0].targets)
    columns = ["calib"] * (not options.peers_only) + options.peers
    print(f"\n{group}: median runs over {len(problems[0])} seeds to {' / '.join(targets)}\n")
    print(f"| Problem | Parameters | {' | '.join(columns)} | Saved |")
    print("|---|" + "--:|" * (len(columns) + 2))
    saved: dict[str, dict[str, dict[str, float]]] = {c: {t: {} for t in targets} for c in columns}
    for problem in problems:
        case, rival = problem[0], contest.best_peer(problem)
        cells = [case.name, str(case.dimension)]
        for column in columns:
            if column == "calib":
                runs = contest.calib_runs(problem, fresh=options.fresh)
            else:
                runs = contest.peer_runs(column, problem)
            cells.append(" / ".join(_shown(runs[target], case) for target in targets))
            for target in targets:
                theirs, ours = min(rival[target], case.budget), min(runs[target], case.budget)
                saved[column][target][case.name] = theirs / ours
        cells.append(" / ".join(f"{by[case.name]:.2f}" for by in saved.get("calib", {}).values()))
        print(f"| {' | '.join(cells)} |", flush=True)
    print("\nGeometric mean of runs saved over the better of DFO-LS and SciPy:")
    for column in columns:
        for target, ratios in saved[column].items():
            behind = sum(ratio < _BEHIND[group] for ratio in ratios.values())
            print(
                f"  {column}, {target}: {geometric_mean(ratios.values()):.2f}, "
                f"with {behind} of {len(ratios)} problems under {_BEHIND[group]}"
            )


def _shown(runs: float, case: Case) -> str:
    return f"{runs:g}" if np.isfinite(runs) else f">{case.budget}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", nargs="+", choices=contest.SETS, default=list(contest.SETS))
    parser.add_argument("--problems", nargs="+", default=(), help="names, or how they start")
    parser.add_argument("--seeds", type=int, help="3 for Moré-Wild and 9 for published models")
    parser.add_argument(
        "--peers", nargs="*", choices=contest.PEERS, default=list(contest.RIVALS), help="to show"
    )
    parser.add_argument("--peers-only", action="store_true", help="leave calib out")
    parser.add_argument("--fresh", action="store_true", help="measure calib again, not the peers")
    options = parser.parse_args()
    sets = [contest.cases(group, options.problems, options.seeds) for group in options.set]
    if not any(sets):
        parser.error(f"no problem in {', '.join(options.set)} starts with {options.problems}")
    for problems in filter(None, sets):
        compare(problems, options)


if __name__ == "__main__":
    main()
