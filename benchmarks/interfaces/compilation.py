"""The first call after installing, when Numba compiles, and a later one, each in a new process."""

import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.interfaces.timing import Table, cpu_time, python, seconds, spell

_SCRIPTS = {
    "`Hymod`": "import simulators; simulators.Hymod([1.0], [1.0], 1)({})",
    **{
        f"`{name}`": f"import simulators; simulators.{name}(people=1000)({{}}, 0)"
        for name in ("Influenza", "Tours", "Schedules", "Evacuation")
    },
    "`ForestMixture`": "import surrogates\n"
    "surrogates.ForestMixture().fit([[x] for x in range(9)], range(9)).predict([[1]], True)",
}


def measure() -> Table:
    commands = {name: ("-c", script) for name, script in _SCRIPTS.items()}
    commands["`calib demo`"] = ("-m", "calib", "demo")
    return [_row(name, arguments) for name, arguments in commands.items()]


def _row(name: str, arguments: tuple[str, ...]) -> dict[str, str]:
    run = partial(python, *arguments, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=Path.cwd()))
    row = {"Call": name}
    for turn in ("First", "Later"):
        started = cpu_time()
        row[f"{turn}, wall clock"] = spell(seconds(run, time.perf_counter))
        row[f"{turn}, CPU"] = spell(cpu_time() - started)
    return row
