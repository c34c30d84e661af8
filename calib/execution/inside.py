"""What happens inside a worker process. It imports little, so that a worker starts quickly."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from calib.execution import generators, guard
from calib.execution.call import Call, Finished
from calib.execution.home import Home
from calib.execution.shipping import sendable, unpack
from calib.records.runs import Trial

_call: Call
_guard: subprocess.Popen[bytes]


def start(driver_pid: int) -> None:
    global _guard
    if sys.platform != "win32":
        os.setsid()  # Ctrl-C is for the driver, and the group holds what the simulator starts
    command = [sys.executable, "-P", guard.__file__, str(driver_pid), str(os.getpid())]
    _guard = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0)


def load(packed: bytes, path: list[str], is_alone: bool, home: Home | None) -> None:
    global _call
    sys.path[:] = path
    if home is not None:
        home.enter()
    _call = Call(unpack(packed))
    if not is_alone:
        generators.separate()


def run(trial: Trial, receipt: Path | None) -> tuple[Finished, int]:
    """The run, and the bytes of memory that the worker holds after it."""
    finished = _call(trial, receipt, lambda: _signal(guard.SAVING))
    _signal(guard.SAVED)
    if sys.stdout is not None:
        sys.stdout.flush()
    return sendable(finished), psutil.Process().memory_info().rss


def _signal(state: bytes) -> None:
    assert _guard.stdin is not None
    with suppress(OSError):
        _guard.stdin.write(state)
