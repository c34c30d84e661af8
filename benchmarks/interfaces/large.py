"""One call on a very large stored study, in a new process, whose peak memory includes loading."""

import multiprocessing
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from operator import methodcaller
from pathlib import Path

import calib
from benchmarks.common import peak_gigabytes
from benchmarks.interfaces.inputs import Curved, calibrate
from benchmarks.interfaces.timing import Table, seconds, spell

Call = Callable[[calib.Result], object]

_CASES: list[tuple[str, Call, Curved, int]] = [
    ("`posterior(2000)`", methodcaller("posterior", 2000), Curved(5000, 200, noise=0), 100),
    ("`posterior(2000)`", methodcaller("posterior", 2000), Curved(5000, 200), 100),
    ("`report`", methodcaller("report", "report.html"), Curved(5, 40_000, named=True), 20),
]


def measure() -> Table:
    return [_row(*case) for case in _CASES]


def _row(name: str, call: Call, model: Curved, budget: int) -> dict[str, str]:
    # A process that is forked or spawned from this one would inherit its peak.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        time, peak = pool.submit(_cost, call, calibrate(model, budget).store).result()
    return {
        "Call": name,
        "Parameters": f"{model.dimension:,}",
        "Outputs": f"{model.outputs:,}" + " named" * model.named + " exact" * (not model.noise),
        "Runs": f"{budget:,}",
        "Time": spell(time),
        "Peak memory": f"{peak:.2f} GB",
    }


def _cost(call: Call, store: Path) -> tuple[float, float]:
    fit = calib.load(store)
    with warnings.catch_warnings(action="ignore", category=calib.UnreliablePosterior):
        return seconds(lambda: call(fit)), peak_gigabytes()
