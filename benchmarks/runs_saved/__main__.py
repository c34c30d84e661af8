"""Print the comparison. Finished cases are cached, so it can be stopped and continued."""

import argparse
from statistics import geometric_mean

import numpy as np

from benchmarks.common import cached
from benchmarks.runs_saved import contest, precision, unseen
from benchmarks.runs_saved.contest import Score
from benchmarks.runs_saved.problem import Case, Problem, Referee

PEERS = ["DFO-LS", "ES-MDA", "CMA-ES", "Optuna TPE", "Optuna GP", "BoTorch"]
ERROR_RUNS = 60


def default_score(problem: Problem, *, fresh: bool) -> Score:
    runs = contest.median_runs(
        problem, "calib", contest.default_method, problem.budget, fresh=fresh
    )
    return Score(runs or problem.budget, censored=runs is None)


def best_peer(problem: Problem, scores: dict[str, Score]) -> float:
    """A peer that does not get there counts as the budget."""
    return min(problem.budget if score.censored else score.runs for score in scores.values())


def runs(problems: list[Problem], *, fresh: bool) -> None:
    print(f"| Problem | Parameters | calib | {' | '.join(PEERS)} | Saved |")
    print("|---|" + "--:|" * (len(PEERS) + 3))
    saved, over_optuna, at_worst = {}, [], []
    for problem in problems:
        ours = default_score(problem, fresh=fresh)
        scores = {peer: s for peer in PEERS if (s := contest.peer_score(peer, problem))}
        saved[problem.name] = best_peer(problem, scores) / ours.runs
        if optuna := [score.runs for peer, score in scores.items() if "Optuna" in peer]:
            over_optuna.append(min(optuna) / ours.runs)
        at_worst.append(min(score.runs for score in scores.values()) / ours.runs)
        marks = "~" * (problem.simulate is not None) + "†" * problem.held_out
        cells = [f"{problem.name} {marks}".strip(), problem.dimension, ours]
        cells += [*(scores.get(peer, "") for peer in PEERS), f"{saved[problem.name]:.2f}"]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    groups = {
        "all": problems,
        **{
            size: [p for p in problems if p.size_class == size]
            for size in ("small", "medium", "large")
        },
        "stochastic": [p for p in problems if p.simulate],
        "deterministic": [p for p in problems if not p.simulate],
        "held out": [p for p in problems if p.held_out],
        "unseen": problems[-len(unseen.PROBLEMS) :],
    }
    print("\nGeometric mean of runs saved over the best peer on each problem:")
    for name, members in groups.items():
        print(f"  {name}: {geometric_mean(saved[p.name] for p in members):.2f}")
    print(f"  all, had every cut-off peer got there at once: {geometric_mean(at_worst):.2f}")
    print(f"Over Optuna's better sampler, where run: at least {geometric_mean(over_optuna):.1f}")


def errors(problems: list[Problem], *, fresh: bool) -> None:
    """Where a low loss can mislead: the distance to the true point, as a share of the ranges."""
    print(f"| Median error at {ERROR_RUNS} runs | Method | |\n|---|---|--:|")
    for problem in (p for p in problems if p.name in ("die-outs", "sparse counts")):
        entrants = {"calib": {"default": contest.default_method}}
        entrants |= {peer: contest.settings(peer, problem) for peer in PEERS[:4]}
        for name, options in entrants.items():
            medians = [
                median_error(problem, f"{name}, {setting}", entrant, fresh and name == "calib")
                for setting, entrant in options.items()
            ]
            print(f"| {problem.name} | {name} | {min(medians):.3f} |", flush=True)


def median_error(problem: Problem, name: str, entrant: contest.Entrant, fresh: bool) -> float:
    def play() -> list[float]:
        cases = (Case(problem, seed) for seed in range(contest.SEEDS))
        return [Referee(c, ERROR_RUNS, stop_when_good=False).watch(entrant)["error"] for c in cases]

    return float(np.median(cached(f"runs_saved/{problem.name}/error, {name}", play, fresh=fresh)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["runs", "errors", "precision", "calib"])
    parser.add_argument("--fresh", action="store_true", help="measure calib again, not the peers")
    options = parser.parse_args()
    problems = [make() for make in contest.PROBLEMS]
    if options.only == "calib":  # its column alone, with no peer to run
        for problem in problems:
            print(f"| {problem.name} | {default_score(problem, fresh=options.fresh)} |", flush=True)
    if options.only in (None, "runs"):
        runs(problems, fresh=options.fresh)
    if options.only in (None, "errors"):
        errors(problems, fresh=options.fresh)
    if options.only in (None, "precision"):
        precision.report(fresh=options.fresh)


if __name__ == "__main__":
    main()
