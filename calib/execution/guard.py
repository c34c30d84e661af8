"""Ending a worker and all that it started, even after the driver was killed.

Each worker runs this file as a script. A thread would not do: a simulator that is stuck in compiled
code holds the interpreter's lock, and one that has crashed takes its threads with it.
"""

import os
import signal
import sys
import time
from contextlib import suppress

import psutil


def descendants(worker: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [child for child in worker.children(recursive=True) if child.pid != os.getpid()]
    return []


def end_tree(worker: psutil.Process, known: list[psutil.Process] | None = None) -> None:
    """Kill a worker, its descendants, those `known` from before, and its process group."""
    doomed: set[psutil.Process] = set()
    found = {worker, *(known or [])}
    while found:  # frozen first, since a process may fork between being listed and being killed
        for process in found:
            with suppress(psutil.Error):
                process.suspend()
        doomed |= found
        found = set(descendants(worker)) - doomed
    for process in doomed:
        with suppress(psutil.Error):
            process.kill()
    pid_reused = psutil.pid_exists(worker.pid) and not worker.is_running()
    if sys.platform != "win32" and not pid_reused:
        with suppress(OSError):
            os.killpg(worker.pid, signal.SIGKILL)


def alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def main(driver_pid: int, worker_pid: int) -> None:
    try:
        worker = psutil.Process(worker_pid)
    except psutil.NoSuchProcess:
        if sys.platform != "win32":  # it crashed at once; this process is still in its group
            os.killpg(worker_pid, signal.SIGKILL)
        return
    with suppress(psutil.NoSuchProcess):
        driver = psutil.Process(driver_pid)
        while alive(driver) and alive(worker):
            time.sleep(0.2)
    end_tree(worker)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
