"""Evacuation coefficients from paths, and generators of schedules from diaries."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.common import data_folder
from benchmarks.evacuation import table2
from benchmarks.interfaces.timing import Case, Table, at_two_sizes
from simulators import schedules
from simulators.evacuation import Network, RecursiveLogit, estimate, grid_links

_GENERATORS = [
    "regression-forest",
    "fitted-neighbours",
    "activity-forest",
    "markov-2",
    "clock-chain",
]


def measure() -> Table:
    with warnings.catch_warnings(action="ignore"):
        return at_two_sizes(_evacuation) + at_two_sizes(_schedules)


def _evacuation(factor: int) -> Iterator[Case]:
    paths, size = table2.survey(0, factor), "500 paths"
    fit = partial(estimate, table2.MODEL, *paths, bias=table2.BIAS, survived_by=table2.DEADLINE)
    for estimator in ("pooled", "weighted", "conditioned"):
        yield Case(f"`estimate`, {estimator}", size, partial(fit, estimator=estimator))
    yield Case("`estimate`, by NPL", size, partial(fit, algorithm="npl"))

    rng, links = np.random.default_rng(0), grid_links(10, 20 * factor)
    links["link_cost"] = rng.uniform(0.5, 1.5, len(links))
    roads = RecursiveLogit(Network(links), ["link_cost"])
    origins = dict.fromkeys(rng.choice(200 * factor, 100, replace=False).tolist(), 2)
    trips = roads.solve({"link_cost": -2.0}, 0).sample(origins, seed=1)
    route_choice = partial(estimate, roads, trips, start={"link_cost": -3.0})
    yield Case("`estimate`, route choice", "200 nodes", route_choice)


def _schedules(factor: int) -> Iterator[Case]:
    survey, rng = schedules.read_atus(data_folder() / "atus-2014"), np.random.default_rng(0)
    diaries = survey.at_most(500 * factor, rng)
    people = survey.people.sample(5000 * factor, replace=True, random_state=0)
    for name in _GENERATORS:
        generator = schedules.make_generator(name)
        known = (
            diaries[: 30 * factor] if name == "activity-forest" else diaries
        )  # by far the slowest
        yield Case(f"`{name}`: `fit`", f"{len(known)} diaries", partial(generator.fit, known))
        yield Case(f"`{name}`: `generate`", "5,000 people", partial(generator.generate, people, 0))
    states = diaries.people[[]].assign(state=rng.choice(["NY", "FL", "WY", "TX"], len(diaries)))
    regression = partial(schedules.duration_regression, diaries)
    yield Case("`duration_regression`", "500 diaries", regression)
    yield Case(
        "`compare_states`", "500 diaries", partial(schedules.compare_states, diaries.join(states))
    )
