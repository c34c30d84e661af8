"""One run. `Command` is timed by the wall clock, since its work is in other processes."""

import subprocess
import time
from collections.abc import Iterator
from functools import partial

import numpy as np

import simulators
from benchmarks.interfaces.timing import Case, Table, at_two_sizes
from simulators import hymod


def measure() -> Table:
    return at_two_sizes(_cases)


def _cases(factor: int) -> Iterator[Case]:
    for name, people in [
        ("Outbreak", 763),
        ("Influenza", 200_000),
        ("Tours", 35_000),
        ("Schedules", 50_000),
        ("Evacuation", 1000),
    ]:
        run = partial(getattr(simulators, name)(people=people * factor), {}, 1)
        run()  # builds the population
        yield Case(f"`{name}`", f"{people:,} people", run)

    rain, evaporation = np.random.default_rng(0).exponential(2, (2, 1827 * factor))
    catchment = simulators.Hymod(rain, evaporation, area=1.8)
    plain = partial(hymod._runoff.py_func, rain, evaporation, *catchment.defaults.values())
    yield Case("`Hymod`", "5 years", partial(catchment, {}), "Its loop in Python", plain)

    values = np.random.default_rng(0).random(100 * factor)
    yield Case(
        "`Command`, of `echo`",
        f"{len(values)} numbers",
        partial(simulators.Command(["echo", "{x}"]), {"x": values}),
        "`subprocess.run`",
        lambda: np.loadtxt([subprocess.check_output(["echo", *map(str, values)], text=True)]),
        clock=time.perf_counter,
    )
