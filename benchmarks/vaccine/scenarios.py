"""The problems, the best allocation known for each, and how an allocation is judged."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

import calib
from benchmarks.common import cached
from calib.problem.space.space import Space
from calib.support.arrays import Array
from simulators import Influenza

NATION = 22_120_000
SCALE = 50  # people of the nation for each one simulated
TARGET = 0.005
# Deaths for each case. Illustrative: as steep in age as seasonal influenza, and fitted to nothing.
FATALITY = np.array([0.02, 0.005, 0.005, 0.005, 0.02, 0.1, 1.5]) / 100

_JUDGING_SEEDS = 2**31 + np.arange(40)  # a study's seeds are all lower
_REFERENCE_RUNS, _REFERENCE_REPLICATES = 90, 5


@dataclass
class Scenario:
    name: str
    doses: int = 2_500_000
    vaccine_day: int = 30
    peer_limit: int = 28  # runs after which a peer is stopped
    weights: Array = field(default_factory=lambda: np.ones(7))

    def __post_init__(self) -> None:
        self.model = Influenza(NATION // SCALE, vaccine_day=self.vaccine_day)
        caps = list(self.model.group_sizes.values())
        self.allocation = calib.Allocation(self.doses // SCALE, caps, 10_000 // SCALE)
        self.parameters = {"doses": self.allocation}
        self.space = Space(self.parameters)
        self._runs: dict[tuple[Any, ...], float] = {}

    def objective(self, outputs: dict[str, Any]) -> float:
        return float(outputs["cases_by_age"] @ self.weights)

    def run(self, doses: Any, seed: int) -> float:
        key = (*doses, seed)
        if key not in self._runs:
            self._runs[key] = self.objective(self.model({"doses": doses}, int(seed)))
        return self._runs[key]

    @cached_property
    def best_known(self) -> list[int]:
        """From a search of 450 runs, each point the mean of five."""

        def averaged(params: dict[str, Any], seed: int) -> dict[str, Any]:
            runs = [
                self.model(params, 2**32 * (1 + n) + seed) for n in range(_REFERENCE_REPLICATES)
            ]
            return {"cases_by_age": sum(run["cases_by_age"] for run in runs) / len(runs)}

        def search() -> list[int]:
            study = calib.Study(
                self.parameters, objective=self.objective, seed=99, store=":memory:"
            )
            for _ in range(_REFERENCE_RUNS):
                trial = study.ask()
                study.tell(trial, averaged(trial.params, trial.seed))
            return study.result().best["doses"].tolist()

        return cached(f"vaccine/{self.name}/best", search)

    def regret(self, doses: Any, *, in_full: bool = False) -> float:
        """How far the mean objective is above the best known, as a share, on fresh paired seeds.

        Unless `in_full`, judging ends once the side of the target is plain.
        """
        pairs = []
        for count, seed in enumerate(_JUDGING_SEEDS, start=1):
            pairs.append((self.run(doses, seed), self.run(self.best_known, seed)))
            own, best = np.transpose(pairs)
            gaps = (own - best) / best.mean()
            if count >= 2 and not in_full:
                error = gaps.std(ddof=1) / count**0.5 + 0.02 / count**2
                if abs(gaps.mean() - TARGET) > 3 * error:
                    break
        return float(gaps.mean())


PAPER = Scenario("paper")
OTHERS = [
    Scenario("weighted deaths", weights=FATALITY),
    Scenario("more doses", doses=5_000_000, peer_limit=64),
    Scenario("later vaccine", vaccine_day=50),
]
