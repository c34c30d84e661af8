"""The methods that BOLFI is compared with, each at the best of several settings."""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from benchmarks import peers
from benchmarks.common import cached
from benchmarks.tours.problem import PAPER_RUNS, SEEDS, TARGET, Referee, case_for

LIMIT = 800
DEFAULT = "default"


def default_method(referee: Referee) -> None:
    study = referee.case.study("auto")
    for trial in study:
        residuals = referee.residuals(trial.params["point"], trial.seed)
        study.tell(trial, referee.case.observed + residuals)
        if referee.due():
            referee.recommend(study.result().best["point"])


def spsa(referee: Referee, *, first_step: float, probe: float, stability: float = 10) -> None:
    """Simultaneous perturbation, with the gain sequences that Spall (1998) advises.

    Both runs of a pair share a seed. The gain is set so that, for gradients of the size seen in
    the first five pairs, a coordinate moves by `first_step`.
    """
    case = referee.case
    rng, point = np.random.default_rng(case.seed), case.start
    sizes: list[float] = []
    for pair in count():
        shift = probe / (pair + 1) ** 0.101 * rng.choice([-1, 1], case.dimension)
        seed = int(rng.integers(2**31))
        up, down = (
            np.linalg.norm(referee.residuals(np.clip(point + sign * shift, 0, 1), seed))
            for sign in (1, -1)
        )
        gradient = (up - down) / (2 * shift)
        sizes = [*sizes, abs(gradient[0])][:5]
        gain = first_step / np.mean(sizes) * ((1 + stability) / (pair + 1 + stability)) ** 0.602
        point = np.clip(point - gain * gradient, 0, 1)
        referee.recommend(point)


class Setting(NamedTuple):
    run: Callable[[Referee], None]
    limit: int


# The best of a search on another problem (seed 100), once for 60 runs and once for many.
SETTINGS = {
    DEFAULT: {"as shipped": Setting(default_method, LIMIT // 4)},
    "SPSA": {
        "step 0.15": Setting(partial(spsa, first_step=0.15, probe=0.03), PAPER_RUNS),
        "step 0.08": Setting(partial(spsa, first_step=0.08, probe=0.03), LIMIT),
    },
    "ES-MDA": {
        "15 members, 4 steps": Setting(partial(peers.es_mda, members=15, steps=4), PAPER_RUNS),
        "30 members, 2 steps": Setting(partial(peers.es_mda, members=30, steps=2), PAPER_RUNS),
        "100 members, 8 steps": Setting(partial(peers.es_mda, members=100, steps=8), LIMIT),
    },
    "CMA-ES": {"step 0.2": Setting(peers.cma_es, LIMIT)},
}


class Standing(NamedTuple):
    """Medians over the seeds, each at the method's best setting. Scores are in noise floors."""

    at_paper_runs: float
    lowest: float
    runs_to_target: float  # infinite if most seeds did not get there in `limit` runs
    limit: int


def standing(method: str, *, fresh: bool) -> Standing:
    medians = [_medians(method, setting, fresh) for setting in SETTINGS[method]]
    early, lowest, runs = np.min(medians, axis=0)
    return Standing(early, lowest, runs, max(limit for _, limit in SETTINGS[method].values()))


def _medians(method: str, setting: str, fresh: bool) -> tuple[float, float, float]:
    run, limit = SETTINGS[method][setting]
    early, lowest = [], []
    reached: list[float] = []
    for seed in SEEDS:
        # Once most seeds have missed the target, the median has too.
        decided = reached.count(np.inf) > len(SEEDS) // 2 and method != DEFAULT
        play = partial(_play, run, seed, PAPER_RUNS if decided else limit, method != DEFAULT)
        scores = cached(f"tours/{method}/{setting}-{seed}", play, fresh=fresh)
        early.append([np.inf, *(score for runs, score in scores if runs <= PAPER_RUNS)][-1])
        reached.append(next((runs for runs, score in scores if score <= TARGET), np.inf))
        if not decided:
            lowest.append(min(score for _, score in scores))
    return float(np.median(early)), float(np.median(lowest)), float(np.median(reached))


def _play(run: Callable[[Referee], None], seed: int, limit: int, generous: bool) -> object:
    return Referee(case_for(seed), limit, generous=generous).watch(run)
