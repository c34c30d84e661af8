"""A calibration and a policy question for each bundled simulator, sized to run in milliseconds.

Simulators without real observations are fitted to one run of their own, at a point that each seed
draws from the middle of the ranges.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from typing import Any

import numpy as np

import calib
import simulators
from benchmarks.common import data_folder
from simulators.evacuation import Network, RecursiveLogit, grid_links

FRESH = 10**9  # the first of the seeds that score an answer


@dataclass(frozen=True)
class Problem:
    """With `observed` a calibration, and otherwise a search for the lowest `objective`."""

    simulator: Any
    parameters: dict[str, Any]
    repeats: int  # runs that score an answer
    observed: dict[str, Any] | None = None
    objective: Callable[[Any], float] = itemgetter("cost")

    @property
    def scale(self) -> float:
        return float(np.nanstd(np.concatenate([np.ravel(v) for v in self.observed.values()])))

    def solve(self, **options: Any) -> Any:
        if self.observed is None:
            return calib.minimize(self.simulator, self.parameters, self.objective, **options)
        return calib.calibrate(
            self.simulator, self.parameters, self.observed, scale=self.scale, **options
        )

    def score(self, params: dict[str, Any]) -> float:
        """The mean objective, or the root mean square of the mean outputs' scaled misfit."""
        runs = [self.simulator(params, FRESH + number) for number in range(self.repeats)]
        if self.observed is None:
            return float(np.mean([self.objective(run) for run in runs]))
        misfits = [
            np.ravel(np.mean([run[name] for run in runs], axis=0) - values)
            for name, values in self.observed.items()
        ]
        return float(np.sqrt(np.nanmean(np.concatenate(misfits) ** 2))) / self.scale


def _twin(simulator: Any, names: list[str], outputs: list[str], seed: int) -> Problem:
    parameters = {name: simulator.parameters[name] for name in names}
    rng, truth = np.random.default_rng(seed), {}
    for name, given in parameters.items():
        low, high = given if isinstance(given, tuple) else (given["low"], given["high"])
        share = rng.uniform(0.1, 0.9)
        is_log = isinstance(given, dict) and given.get("log")
        truth[name] = low * (high / low) ** share if is_log else low + share * (high - low)
    run = simulator(truth, FRESH - 1 - seed)
    return Problem(simulator, parameters, 10, {name: run[name] for name in outputs})


def outbreak(seed: int) -> tuple[Problem, Problem]:
    """When, how hard and how long to distance."""
    model = simulators.Outbreak()
    return Problem(model, model.parameters, 100, model.observed), Problem(
        model, model.policies, 100
    )


def hymod(seed: int) -> tuple[Problem, Problem]:
    """How large a reservoir to build, and how to ration it."""
    model = _catchment()
    return Problem(model, model.parameters, 1, model.observed), Problem(model, model.policies, 1)


@cache
def _catchment() -> simulators.Hymod:
    return simulators.Hymod.from_file(data_folder() / "hymod-catchment/hymod_input.csv", 1.783)


def evacuation(seed: int) -> tuple[Problem, Problem]:
    """Where to build 900 places for 1,000 people, among five sites."""
    small = simulators.Evacuation()
    town = _harbour()
    levers = {"capacities": town.policies["capacities"]}
    plan = Problem(town, levers, 10, objective=lambda outputs: 1 - outputs["safe"])
    return _twin(small, list(small.parameters), ["arrivals", "occupancy"], seed), plan


@cache
def _harbour() -> simulators.Evacuation:
    streets = grid_links(6, 5)
    streets["minutes"] = np.random.default_rng(0).integers(1, 4, len(streets))
    sites = dict.fromkeys([0, 5, 14, 24, 29], 500)
    network = Network(streets, stays={"sheltered": list(sites)})
    model = RecursiveLogit(
        network, ["minutes", "sheltered"], steps=14, travel_time="minutes", shelters=list(sites)
    )
    people = {2: 350, 7: 250, 16: 100, 19: 100, 22: 50, 27: 150}
    coefficients = {"minutes": -0.5, "sheltered": 2.0}
    return simulators.Evacuation(
        people, model=model, coefficients=coefficients, deadline=7, capacities=sites, places=900
    )


def influenza(seed: int) -> tuple[Problem, Problem]:
    """Which ages to give the paper's share of doses to."""
    model = simulators.Influenza(10_000, days=180, imported_share=0.005)
    doses = {"doses": calib.Allocation(1130, model.group_sizes, step=10)}
    plan = Problem(model, doses, 20, objective=itemgetter("cases"))
    return _twin(model, list(model.parameters), ["weekly_incidence", "cases_by_age"], seed), plan


def tours(seed: int) -> tuple[Problem, Problem]:
    """How to price roads and transit."""
    model = simulators.Tours(2000)
    names = [
        "day_pattern.constant.yes",
        "work_mode.constant.mrt",
        "work_mode.cost.all",
        "other_destination.cost.all",
    ]
    fit = _twin(model, names, ["tours_by_mode", "tours_by_purpose", "trips_by_mode"], seed)
    return fit, Problem(model, model.policies, 10)


def schedules(seed: int) -> tuple[Problem, Problem]:
    """How to flatten the rush hours."""
    model = _commuters()
    names = ["work_frequency", "work_duration", "shopping_frequency", "leisure_duration"]
    levers = {
        "remote_work": (0.0, 0.5),
        "staggered": (0.0, 1.0),
        "work_shift": (-120.0, 120.0),
        "school_shift": (-120.0, 120.0),
    }
    return _twin(model, names, ["minutes"], seed), Problem(model, levers, 10, objective=_delay)


@cache
def _commuters() -> simulators.Schedules:
    return simulators.Schedules(people=2000, day="weekday")


def _delay(outputs: dict[str, Any]) -> float:
    """The cost on the simulator's page of the manual."""
    travelling = outputs["travelling"]
    delay = (30 * travelling * 0.15 * (travelling / 0.06) ** 4).sum()
    return delay + (outputs["kept_home"] / 25) ** 2 + (outputs["shifted"] / 15) ** 2


SIMULATORS = {
    one.__name__: one for one in (outbreak, hymod, evacuation, influenza, tours, schedules)
}
JOBS = ("calibration", "policy")
