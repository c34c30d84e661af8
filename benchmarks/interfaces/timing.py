"""Timing a call beside its peer, at two sizes."""

import gc
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

Work = Callable[[], object]
Table = list[dict[str, str]]

_ENOUGH_SECONDS, _MOST_REPEATS = 0.2, 7


def cpu_time() -> float:
    """Of this process and of those that it has waited for."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


@dataclass(frozen=True)
class Case:
    """A call to time, on an input of the `size` named. Times are divided by `count`."""

    name: str
    size: str
    work: Work
    peer: str = ""
    peer_work: Work | None = None
    count: int = 1
    clock: Callable[[], float] = cpu_time
    warm_up: bool = True
    remark: Callable[[], str] = str


def at_two_sizes(cases: Callable[[int], Iterator[Case]]) -> Table:
    """A row for each of `cases(1)`, beside the one of the same name in `cases(10)`."""
    usual = [(case, *_time(case, case.warm_up)) for case in cases(1)]
    large = {case.name: _time(case, warm_up=False) for case in cases(10)}
    rows = []
    for case, *first in usual:
        both = [first, *([large[case.name]] if case.name in large else [])]
        times, ratios, remarks = zip(*both, strict=True)
        rows.append(
            {
                "Call": case.name,
                "Usual input": case.size,
                "Time": times[0],
                "At ten times": "".join(times[1:]),
                "Peer": case.peer,
                "Time / peer's": ", ".join(filter(None, ratios)),
                "Remark": ", ".join(filter(None, remarks)),
            }
        )
    return rows


def _time(case: Case, warm_up: bool) -> tuple[str, str, str]:
    ours = _least(case.work, case.clock, warm_up)
    print(f"{case.name}: {spell(ours)}", file=sys.stderr, flush=True)
    ratio = f"{ours / _least(case.peer_work, case.clock, warm_up):.2g}" if case.peer_work else ""
    return spell(ours / case.count), ratio and f"{float(ratio):g}", case.remark()


def _least(work: Work, clock: Callable[[], float], warm_up: bool) -> float:
    """The least of several times. A first call may import or compile, hence `warm_up`."""
    times = [seconds(work, clock) for _ in range(1 + warm_up)]
    while sum(times) < _ENOUGH_SECONDS and len(times) < _MOST_REPEATS:
        times.append(seconds(work, clock))
    return min(times)


def seconds(work: Work, clock: Callable[[], float] = cpu_time) -> float:
    gc.freeze()  # so that the work does not pay for sweeping what other benchmarks have loaded
    started = clock()
    work()
    elapsed = clock() - started
    gc.unfreeze()
    return elapsed


def spell(seconds: float) -> str:
    value, unit = (seconds, "s") if seconds >= 0.995 else (1000 * seconds, "ms")
    return f"{value:.{(value < 9.95) + (value < 0.995)}f} {unit}"


def python(*arguments: str, **env: str) -> None:
    """Run Python in a new process."""
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | env, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"python {' '.join(arguments)} failed:\n{done.stderr}")
