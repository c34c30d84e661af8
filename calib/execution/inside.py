"""What happens inside a worker process. It imports little, so that a worker starts quickly."""

import os
import subprocess
import sys

import psutil

from calib.execution import guard
from calib.execution.call import Call, Finished
from calib.execution.shipping import sendable, unpack
from calib.records.runs import Trial

_call: Call
_guard: subprocess.Popen[bytes]


def start(driver_pid: int) -> None:
    global _guard
    if sys.platform != "win32":
        os.setsid()  # Ctrl-C is for the driver, and the group holds what the simulator starts
    command = [sys.executable, "-P", guard.__file__, str(driver_pid), str(os.getpid())]
    _guard = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)


def load(packed: bytes, path: list[str]) -> None:
    global _call
    sys.path[:] = path
    _call = Call(unpack(packed))


def run(trial: Trial) -> tuple[Finished, int]:
    """The run, and the bytes of memory that the worker holds after it."""
    finished = sendable(_call(trial))
    if sys.stdout is not None:
        sys.stdout.flush()
    return finished, psutil.Process().memory_info().rss
