"""How often smooth deterministic fits reach the optimum to four digits in 300 runs."""

from functools import partial

import calib
from benchmarks import peers
from benchmarks.common import cached
from benchmarks.runs_saved import curves, small
from benchmarks.runs_saved.problem import Case, Referee

RUNS = 300
SEEDS = 10
PROBLEMS = [small.catchment, small.lynx_hare, small.drug_levels, small.bioreactor, *curves.PROBLEMS]


def default_method(referee: Referee) -> None:
    case = referee.case
    fit = calib.calibrate(
        case.simulator,
        case.parameters(),
        case.observed,
        budget=RUNS,
        seed=case.seed,
        store=":memory:",
        progress=False,
    )
    referee.recommend(case.space.encode(fit.best))


ENTRANTS = {
    "calib": default_method,
    "DFO-LS": partial(peers.dfols, radius=0.1),
    "DFO-LS, restarts": partial(peers.dfols, radius=0.1, mode="restarts"),
}


def excess(case: Case, name: str, *, fresh: bool) -> float:
    """The loss after all runs, relative to the best attainable, less one."""
    referee = partial(Referee, case, RUNS, stop_when_good=False)
    key = f"runs_saved/{case.problem.name}/precision, {name}-{case.seed}"
    return cached(key, lambda: referee().watch(ENTRANTS[name]), fresh=fresh)["loss"] - 1


def report(*, fresh: bool) -> None:
    print(f"| Fits to four digits, of {SEEDS} | {' | '.join(ENTRANTS)} |\n|---|--:|--:|--:|")
    for make in PROBLEMS:
        problem = make()
        cases = [Case(problem, seed) for seed in range(SEEDS)]
        counts = [
            sum(excess(case, name, fresh=fresh and name == "calib") < 1e-4 for case in cases)
            for name in ENTRANTS
        ]
        print(f"| {problem.name} | {' | '.join(map(str, counts))} |", flush=True)
