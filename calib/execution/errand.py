"""What an executor's process does for one run."""

import multiprocessing
import secrets
import threading
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from calib.execution import generators
from calib.execution.call import Call, Finished
from calib.execution.runner import Runner
from calib.execution.shipping import pack, sendable, unpack
from calib.records.runs import Trial
from calib.support.errors import SimulatorError

_IDLE_SECONDS = 30.0  # for which a process waits for its study's next run

_idle: dict[str, list[tuple[Runner, threading.Timer]]] = defaultdict(list)
_idle_lock = threading.Lock()


class Errand:
    """A simulator that the standard pickle can carry, lambdas included.

    With a `timeout`, or `apart`, the run is made in a child process. Only a process can be stopped;
    and a run that held the interpreter's lock would make a Dask worker look dead.
    """

    def __init__(self, simulator: Callable[..., Any], timeout: float | None, apart: bool) -> None:
        self._simulator, self._timeout = simulator, timeout
        self._apart = apart or timeout is not None
        self._packed: bytes | None = None
        self.key = secrets.token_hex(8)

    def __getstate__(self) -> dict[str, Any]:
        self._packed = self._packed or pack(self._simulator)
        return vars(self) | {"_simulator": None}

    def __call__(self, trial: Trial, receipt: Path | None) -> Finished | SimulatorError:
        """The error is returned, since some executors turn one that is raised into text."""
        try:
            if self._apart:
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
            self._packed or pack(self._simulator), 1, self._timeout, among_others=True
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
