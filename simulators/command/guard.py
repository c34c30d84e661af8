"""A small process between Python and a program, which ends the program's whole process tree.

A process killed with SIGKILL cleans up nothing, so the cleaning is left to this one. It reads a
job as a line of JSON, runs it, and prints the outcome as another. When it reads an empty line, its
standard input closes or its parent changes, the caller is gone. It is run as a script.
"""

import contextlib
import ctypes
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from typing import Any

GRACE_SECONDS = 2.0  # between TERM and KILL
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


class Inbox:
    """Lines from the caller, and the exit status of the program."""

    def __init__(self) -> None:
        self.events: queue.SimpleQueue[bytes | int] = queue.SimpleQueue()
        self._parent = os.getppid()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for line in sys.stdin.buffer:
            self.events.put(line.strip())
        self.events.put(b"")

    def wait(self, timeout: float | None = None) -> bytes | int | None:
        """The next event: an empty line once the caller is gone, or None at the timeout."""
        deadline = time.monotonic() + (timeout or float("inf"))
        # The parent is polled as well, because a fork of it may hold the pipe open.
        while os.getppid() == self._parent:
            if (left := deadline - time.monotonic()) <= 0:
                return None
            with contextlib.suppress(queue.Empty):
                return self.events.get(timeout=min(0.2, left))
        return b""


class Tree:
    """A program and all that it starts."""

    def __init__(self, job: dict[str, Any], inbox: Inbox) -> None:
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
        threading.Thread(target=self._reap, args=(inbox,), daemon=True).start()

    def _reap(self, inbox: Inbox) -> None:
        if sys.platform == "win32":
            inbox.events.put(self.program.wait())
            return
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.wait()
                if pid == self.program.pid:
                    # Told so, Popen does not wait for this id again when another process has it.
                    self.program.returncode = os.waitstatus_to_exitcode(status)
                    inbox.events.put(self.program.returncode)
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


def _supervise(job: dict[str, Any], inbox: Inbox) -> dict[str, Any]:
    try:
        _adopt_descendants()
        tree = Tree(job, inbox)
    except (OSError, ValueError) as error:
        return {"problem": f"could not be started: {error}"}
    event = inbox.wait(job["timeout"])
    tree.end(gently=event is None)
    if event is None:
        return {"problem": f"was stopped at its timeout of {job['timeout']:g} s"}
    if not isinstance(event, int):
        return {"problem": "was interrupted"}
    # Only Linux can tell that nothing is left. Elsewhere this process's own end sees to that.
    return {"status": event, "ready": sys.platform == "linux" and tree.empty.is_set()}


def main() -> None:
    inbox, ready = Inbox(), True
    try:
        while ready and isinstance(line := inbox.wait(), bytes) and line:
            report = _supervise(json.loads(line), inbox)
            os.write(1, json.dumps(report).encode() + b"\n")
            ready = report.get("ready", False)
    finally:
        if sys.platform != "win32":  # on macOS, orphans can be found only by their group
            os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(0)


if __name__ == "__main__":
    main()
