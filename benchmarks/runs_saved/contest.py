"""Who competes on a problem, with which settings, and the median runs that each needs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import calib
from benchmarks import peers
from benchmarks.common import cached
from benchmarks.runs_saved import large, medium, small, unseen
from benchmarks.runs_saved.problem import Case, Problem, Referee

Entrant = Callable[[Referee], None]

SEEDS = 9
PROBLEMS = [*small.PROBLEMS, *medium.PROBLEMS, *large.PROBLEMS, *unseen.PROBLEMS]

# Optuna and BoTorch think for up to seconds a run, so they get fewer runs than the budget, and
# none on the largest problems.
_SLOW_LIMITS = {
    "Optuna TPE": {"small": 300, "medium": 600},
    "Optuna GP": {"small": 200, "medium": 100},
    "BoTorch": {"small": 40},
}


@dataclass(frozen=True)
class Score:
    """Median runs over the seeds. If `censored`, most seeds did not get there in that many."""

    runs: float
    censored: bool
    setting: str = ""

    def __str__(self) -> str:
        return f"{'>' * self.censored}{self.runs:g}"


def default_method(referee: Referee) -> None:
    """calib through its public interface. Past 50 runs it is judged only every 2%, to save time."""
    case, judged = referee.case, 0
    study = calib.Study(case.parameters(), case.observed, seed=case.seed, store=":memory:")
    for trial in study:
        runs = referee.count()
        study.tell(trial, case.simulator(trial.params, trial.seed))
        if runs >= 1.02 * judged:
            judged = runs
            referee.recommend(case.space.encode(study.result().best))


def settings(peer: str, problem: Problem) -> dict[str, Entrant]:
    """The settings that a peer tries. Its best on the problem, in hindsight, is its score."""
    noisy, size = problem.simulate is not None, problem.size_class
    if peer == "DFO-LS":
        modes = ["noise", "one seed", "averaged"] if noisy else ["restarts"]
        radii = [0.3] if size == "large" else [0.1, 0.3]
        return {
            f"{mode}, radius {radius}": partial(peers.dfols, radius=radius, mode=mode)
            for mode in [*modes, "growing"]
            for radius in radii
        }
    if peer == "ES-MDA":
        sizes = {"small": (6, 10, 20, 40), "medium": (15, 25, 40, 75), "large": (50, 100, 170, 300)}
        return {
            f"{members} members, {steps} steps": partial(peers.es_mda, members=members, steps=steps)
            for members in sizes[size]
            for steps in (2, 4, 8)
        }
    return {
        "default": {
            "CMA-ES": peers.cma_es,
            "Optuna TPE": partial(peers.optuna, sampler="tpe"),
            "Optuna GP": partial(peers.optuna, sampler="gp"),
            "BoTorch": peers.botorch_composite,
        }[peer]
    }


def peer_score(peer: str, problem: Problem) -> Score | None:
    """The score of a peer's best setting, or None where it is not affordable."""
    limit = _SLOW_LIMITS[peer].get(problem.size_class) if peer in _SLOW_LIMITS else problem.budget
    if limit is None:
        return None
    if peer == "BoTorch":  # too slow to run on once it can no longer be the best peer
        limit = int(min(limit, peer_score("DFO-LS", problem).runs))  # type: ignore[union-attr]
    best = Score(limit, censored=True)
    for setting, entrant in settings(peer, problem).items():
        # A setting matters only if it beats the best so far, so it gets no more runs than that.
        runs = median_runs(problem, f"{peer}, {setting}", entrant, int(best.runs))
        if runs is not None and (best.censored or runs < best.runs):
            best = Score(runs, False, setting)
    return best


def median_runs(
    problem: Problem, name: str, entrant: Entrant, limit: int, *, fresh: bool = False
) -> float | None:
    """The median over the seeds, or None if it is above `limit`."""
    reached: list[float] = []
    for seed in range(SEEDS):
        # Once most seeds are in, a further one matters only if it is below their median.
        cap = int(min([limit, *sorted(reached)[SEEDS // 2 :]]))

        def play(seed: int = seed, cap: int = cap) -> dict[str, object]:
            return Referee(Case(problem, seed), cap).watch(entrant)

        key = f"runs_saved/{problem.name}/{name}-{seed}"
        record = cached(key, play, fresh=fresh)
        if record["reached"] is None and record["limit"] < cap:
            record = cached(key, play, fresh=True)
        reached.append(record["reached"] if (record["reached"] or np.inf) <= limit else np.inf)
        if reached.count(np.inf) > SEEDS // 2:
            return None
    return float(np.median(reached))
