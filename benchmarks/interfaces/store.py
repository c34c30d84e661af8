"""A store of runs with 10 parameters and 100 outputs."""

import shutil
from collections.abc import Iterator
from functools import partial

import calib
from benchmarks.interfaces.inputs import Curved, calibrate
from benchmarks.interfaces.timing import Case, Table, at_two_sizes
from calib.analysis.run_table import run_table
from simulators import write_table

_MODEL = Curved(10, 100)


def measure() -> Table:
    return at_two_sizes(_cases)


def _cases(factor: int) -> Iterator[Case]:
    runs = 1000 * factor
    earlier, size = _MODEL.earlier(runs), f"{runs:,} runs"
    store = calibrate(_MODEL, 10, earlier=earlier).store
    assert store

    def resume() -> None:
        calibrate(_MODEL, 11, store=shutil.copy(store, "resumed.calib"))

    result = calib.load(store)
    yield Case("`earlier=`, and one run", size, partial(calibrate, _MODEL, 1, earlier=earlier))
    yield Case("Resuming, and one run", size, resume)
    yield Case("`load`", size, partial(calib.load, store))
    yield Case("Exporting as CSV", size, lambda: write_table(run_table(result), "runs.csv"))
