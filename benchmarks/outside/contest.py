"""Who competes, with which settings, and the median runs that each needs to meet each target."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

import calib
from benchmarks import peers
from benchmarks.common import cached
from benchmarks.outside import more_wild, published
from benchmarks.outside.case import Case, Referee

Entrant = Callable[[Referee], None]
Runs = dict[str, float]  # by target; infinite if it was not met

SETS: dict[str, tuple[Callable[[], list[str]], Callable[[str, int], Case], int]] = {
    "more-wild": (more_wild.names, more_wild.case, 3),
    "more-wild-noisy": (more_wild.names, partial(more_wild.case, noisy=True), 3),
    "published": (published.names, published.case, 9),
}
RIVALS = ("DFO-LS", "SciPy")  # the better of these on each problem is the one to beat
PEERS = (*RIVALS, "tranquilo", "ES-MDA")


def cases(group: str, problems: Sequence[str] = (), seeds: int | None = None) -> list[list[Case]]:
    """For each problem of a set whose name starts with one of `problems`, a case for each seed."""
    names, make, usual = SETS[group]
    chosen = [name for name in names() if name.startswith(tuple(problems) or "")]
    return [[make(name, seed) for seed in range(seeds or usual)] for name in chosen]


def play(case: Case, limit: int | None = None, **options: Any) -> Runs:
    """The runs that calib needs, through `Study(**options)`. It stops once all targets are met."""
    return _as_runs(Referee(case, limit or case.budget).watch(partial(_calib, **options)))


def _calib(referee: Referee, **options: Any) -> None:
    """Past 50 runs it is judged only every 2%, to save time."""
    case, judged = referee.case, 0
    options = {"scale": case.scale, "budget": case.budget, "seed": case.seed} | options
    study = calib.Study(case.parameters, case.observed, store=":memory:", **options)
    for trial in study:
        runs = referee.count()
        study.tell(trial, case.simulator(trial.params, trial.seed))
        if runs >= min(1.02 * judged, referee.limit):
            judged = runs
            referee.judge(study.result().best)


def settings(peer: str, case: Case) -> dict[str, Entrant]:
    """The settings that a peer tries. Its best on the problem, in hindsight, is its score."""
    grid: dict[str, Sequence[Any]]
    if peer == "DFO-LS":
        modes = ["restarts", "growing", *["noise", "averaged"] * case.noisy]
        method, grid = peers.dfols, {"mode": modes, "radius": (0.1, 0.3, 0.03)}
    elif peer == "SciPy":
        method = peers.scipy_least_squares
        steps = (0.1, 0.3, 0.03) if case.noisy else (1e-4, 1e-7)
        grid = {"step": steps, "method": ("trf", "dogbox"), "x_scale": (1.0, "jac")}
    elif peer == "tranquilo":
        method = peers.tranquilo
        grid = {"noisy": (False, True) if case.noisy else (False,), "radius": (0.1, 0.3)}
    elif peer == "ES-MDA":  # many problems fit exactly, so its errors are as large as the target
        method = partial(peers.es_mda, sd=min(case.targets.values()))
        members = [round(times * (case.dimension + 1)) for times in (1.5, 3.5)]
        grid = {"members": members, "steps": (4, 8, 20)}
    else:
        raise ValueError(f"There is no peer called {peer!r}.")
    chosen = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    return {
        ", ".join(f"{key} {value}" for key, value in one.items()): partial(method, **one)
        for one in chosen
    }


def peer_runs(peer: str, problem: Sequence[Case]) -> Runs:
    """The median over a problem's cases at the peer's best setting for each target. Cached."""
    first = problem[0]
    best = dict.fromkeys(first.targets, np.inf)
    for setting, entrant in settings(peer, first).items():
        # A setting matters only if it beats the best so far, so it gets no more runs than that.
        # The median of an even count can rest on one case that takes twice as long.
        limit = int(min(first.budget, max(best.values()) * (2 - len(problem) % 2)))
        results: list[Runs] = []
        for case in problem:
            results.append(_peer_on(case, f"{peer}, {setting}", entrant, limit))
            if sum(min(runs.values()) > limit for runs in results) > len(problem) // 2:
                break
        else:
            best = {target: min(best[target], runs) for target, runs in median(results).items()}
    return best


def best_peer(problem: Sequence[Case]) -> Runs:
    """The better of DFO-LS and SciPy, for each target."""
    scores = [peer_runs(peer, problem) for peer in RIVALS]
    return {target: min(score[target] for score in scores) for target in problem[0].targets}


def calib_runs(problem: Sequence[Case], *, fresh: bool) -> Runs:
    return median([cached(_key(c, "calib"), partial(play, c), fresh=fresh) for c in problem])


def median(results: Sequence[Runs]) -> Runs:
    return {target: float(np.median([runs[target] for runs in results])) for target in results[0]}


def _peer_on(case: Case, name: str, entrant: Entrant, limit: int) -> Runs:
    def compute() -> dict[str, Any]:
        return {"reached": Referee(case, limit).watch(entrant), "limit": limit}

    record = cached(_key(case, name), compute)
    if None in record["reached"].values() and record["limit"] < limit:
        record = cached(_key(case, name), compute, fresh=True)
    return _as_runs(record["reached"])


def _key(case: Case, entrant: str) -> str:
    return f"outside/{case.group}/{case.name}/{entrant}-{case.seed}"


def _as_runs(reached: dict[str, int | None]) -> Runs:
    return {target: np.inf if runs is None else runs for target, runs in reached.items()}
