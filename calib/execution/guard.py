"""Ending a worker and all that it started, even after the driver was killed.

Each worker runs this file as a script. A thread would not do: a simulator that is stuck in compiled
code holds the interpreter's lock, and one that has crashed takes its threads with it.
"""

import os
import signal
import sys
import threading
import time
from contextlib import suppress

import psutil

# What a worker writes to its guard, which spares it while it writes a finished run's receipt.
SAVING, SAVED = b"[", b"]"
_SECONDS_TO_SAVE = 60.0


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
    saved = threading.Event()
    saved.set()
    threading.Thread(target=_follow, args=[saved], daemon=True).start()
    with suppress(psutil.NoSuchProcess):
        driver = psutil.Process(driver_pid)
        while alive(driver) and alive(worker):
            time.sleep(0.2)
    deadline = time.monotonic() + _SECONDS_TO_SAVE
    while alive(worker) and time.monotonic() < deadline:
        with suppress(psutil.Error):
            worker.suspend()  # so that no run ends between looking and killing
            time.sleep(0.05)
            if saved.is_set():
                break
            worker.resume()
            saved.wait(1.0)
    end_tree(worker)


def _follow(saved: threading.Event) -> None:
    while state := os.read(0, 1):
        saved.clear() if state == SAVING else saved.set()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows sends Ctrl-C to every process
    main(*map(int, sys.argv[1:]))
