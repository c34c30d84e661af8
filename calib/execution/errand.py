"""What an executor's process does for one run."""

import multiprocessing
import os
import secrets
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from calib.execution import generators, threads
from calib.execution.call import Call, Finished
from calib.execution.home import Home
from calib.execution.runner import Runner
from calib.execution.shipping import pack, sendable, unpack
from calib.records.runs import Trial
from calib.support.errors import SimulatorError

_IDLE_SECONDS = 30.0  # for which a process waits for its study's next run

_idle: dict[str, list[tuple[Runner, threading.Timer]]] = defaultdict(list)
_idle_lock = threading.Lock()


class Errand:
    """A simulator that the standard pickle can carry, lambdas included.

    With a `timeout`, or `on_dask`, the run is made in a child process. Only a process can be
    stopped; and a run that held the interpreter's lock would make a Dask worker look dead.
    """

    def __init__(
        self, simulator: Callable[..., Any], timeout: float | None, on_dask: bool, home: Home | None
    ) -> None:
        self._simulator, self._timeout = simulator, timeout
        self._on_dask, self._home = on_dask, home
        self._packed: bytes | None = None
        self.key = secrets.token_hex(8)

    def __getstate__(self) -> dict[str, Any]:
        self._packed = self._packed or pack(self._simulator)
        return vars(self) | {"_simulator": None}

    def __call__(self, trial: Trial, receipt: Path | None) -> Finished | SimulatorError:
        """The error is returned, since some executors turn one that is raised into text."""
        try:
            if self._on_dask or self._timeout is not None:
                return self._in_child(trial, receipt)
            simulator = self._simulator
            if simulator is None and self._packed is not None:
                simulator = unpack(self._packed)
                generators.separate()
            return sendable(Call(simulator)(trial, receipt))
        except SimulatorError as error:
            return error

    def _in_child(self, trial: Trial, receipt: Path | None) -> Finished:
        from calib.execution.workers import Workers

        # Dask marks its processes as daemons, which may start none lest they leave orphans; a
        # worker's guard sees to that.
        multiprocessing.current_process().daemon = False
        child = _take(self.key) or Workers(
            self._packed or pack(self._simulator),
            1,
            self._timeout,
            among_others=True,
            home=self._home,
            cores=_cores_on_dask() if self._on_dask else None,
        )
        try:
            finished = child.run(trial, receipt)
        except BaseException:
            child.close()
            raise
        timer = threading.Timer(_IDLE_SECONDS, dismiss, [self.key])
        timer.daemon = True
        with _idle_lock:
            _idle[self.key].append((child, timer))
            timer.start()
        return finished


def _cores_on_dask() -> int | None:
    """A run's share of the batch job that holds this worker, which Dask limits to one thread."""
    import psutil
    from distributed import get_worker

    if (cores := threads.job_cores()) is None or os.environ.get("OMP_NUM_THREADS", "1") != "1":
        return None
    worker, processes = get_worker(), 1
    if worker.nanny:  # whose process has started all of the job's workers
        siblings = psutil.Process(os.getppid()).children()
        with suppress(psutil.Error):  # one of them has just ended
            processes = sum("--multiprocessing-fork" in one.cmdline() for one in siblings)
    return max(cores // (max(processes, 1) * worker.state.nthreads), 1)


def dismiss(key: str) -> None:
    """End the idle children that this process keeps for an errand."""
    while child := _take(key):
        child.close()


def _take(key: str) -> Runner | None:
    with _idle_lock:
        if not _idle.get(key):
            return None
        child, timer = _idle[key].pop()
    timer.cancel()
    return child
