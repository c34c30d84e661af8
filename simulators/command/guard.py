"""A small process between Python and a program, which ends the program's whole process tree.

A process killed with SIGKILL cleans up nothing, so the cleaning is left to this one. It reads a
job as a line of JSON, runs it, and prints the outcome as another. When its standard input closes
or its parent changes, the caller is gone. It is run as a script, and imports little, to start fast.
"""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
import time
from typing import Any

GRACE_SECONDS = 2.0  # between TERM and KILL
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


class Tree:
    """A program and all that it starts."""

    def __init__(self, job: dict[str, Any], wake: threading.Event) -> None:
        self.status: int | None = None
        self.empty = threading.Event()
        with (
            open(job["stdin"], "rb") as stdin,  # noqa: PTH123
            open(job["stdout"], "wb") as stdout,  # noqa: PTH123
            open(job["stderr"], "wb") as stderr,  # noqa: PTH123
        ):
            self.program = subprocess.Popen(
                job["command"],
                shell=isinstance(job["command"], str),
                cwd=job["folder"],
                env=job["env"],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                preexec_fn=_die_with_parent if sys.platform == "linux" else None,
            )
        threading.Thread(target=self._reap, args=(wake,), daemon=True).start()

    def _reap(self, wake: threading.Event) -> None:
        if sys.platform == "win32":
            self.status = self.program.wait()
            wake.set()
            return
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.wait()
                if pid == self.program.pid:
                    self.status = os.waitstatus_to_exitcode(status)
                    wake.set()
        self.empty.set()

    def end(self, gently: bool) -> None:
        if sys.platform == "win32":
            _signal_descendants(signal.SIGTERM)  # final there; the job ends any that this misses
            return
        if self.empty.wait(0.02):
            return
        if gently:
            _signal_descendants(signal.SIGTERM)
            self.empty.wait(GRACE_SECONDS)
        for _ in range(100):  # a process may fork between being listed and being killed
            _signal_descendants(signal.SIGKILL)
            if self.empty.wait(0.05):
                return


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)


def _signal_descendants(number: int) -> None:
    import psutil

    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def _adopt_descendants() -> None:
    """Make sure that a process whose own parent has gone can still be ended from here."""
    if sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, whose fifth word is LimitFlags.
        limits = (ctypes.c_uint32 * (36 if sys.maxsize > 2**32 else 28))()
        limits[4] = 0x2000  # JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        extended_limits, this_process = 9, ctypes.c_void_p(-1)
        if not (
            kernel.SetInformationJobObject(job, extended_limits, limits, ctypes.sizeof(limits))
            and kernel.AssignProcessToJobObject(job, this_process)
        ):
            raise ctypes.WinError(ctypes.get_last_error())
        return
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # Scripts signal their own group ("kill 0"). A handler, unlike SIG_IGN, is not inherited.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)


def _supervise(job: dict[str, Any], parent: int) -> dict[str, Any]:
    wake = threading.Event()

    def await_caller() -> None:
        os.read(0, 1)
        wake.set()

    try:
        _adopt_descendants()
        tree = Tree(job, wake)
    except (OSError, ValueError) as error:
        return {"problem": f"could not be started: {error}"}
    threading.Thread(target=await_caller, daemon=True).start()
    deadline = time.monotonic() + (job["timeout"] or float("inf"))
    # The parent is polled as well, because a fork of it may hold the pipe open.
    while os.getppid() == parent and not wake.wait(min(0.2, deadline - time.monotonic())):
        if time.monotonic() >= deadline:
            tree.end(gently=True)
            return {"problem": f"was stopped at its timeout of {job['timeout']:g} s"}
    status = tree.status
    tree.end(gently=False)
    return {"status": status}


def main() -> None:
    parent = os.getppid()
    job = json.loads(sys.stdin.buffer.readline())
    try:
        os.write(1, json.dumps(_supervise(job, parent)).encode() + b"\n")
    finally:
        if sys.platform != "win32":  # on macOS, orphans can be found only by their group
            os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(0)


if __name__ == "__main__":
    main()
