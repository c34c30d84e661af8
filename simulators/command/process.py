"""Running a program under its guard, and saying how it ended."""

import atexit
import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

STDOUT, STDERR = "stdout.log", "stderr.log"
_GUARD = Path(__file__).with_name("guard.py")
_TAIL_BYTES, _TAIL_LINES = 2000, 15

# Starting a guard takes longer than many a program does, so those that are ready again are kept.
_idle: list[subprocess.Popen[bytes]] = []
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_idle.clear)


@dataclass(frozen=True)
class Outcome:
    status: int | None = None  # negative for a signal
    problem: str | None = None  # why there is no status

    def __str__(self) -> str:
        if self.status is None:
            return f"The program {self.problem}."
        cause = f" ({signal.strsignal(-self.status)})" if -signal.NSIG < self.status < 0 else ""
        return f"The program ended with exit status {self.status}{cause}."


def run(
    command: list[str] | str,
    folder: Path,
    env: Mapping[str, str],
    stdin: str | None,
    timeout: float | None,
) -> Outcome:
    """Run a list of arguments, or a string through the shell. Nothing is left running after."""
    job = {
        "command": command,
        "folder": str(folder),
        "env": {**os.environ, "PWD": str(folder), **env},
        "stdin": str(folder / stdin) if stdin else os.devnull,
        "stdout": str(folder / STDOUT),
        "stderr": str(folder / STDERR),
        "timeout": timeout,
    }
    guard, ready = _guard(), False
    assert guard.stdin and guard.stdout
    try:
        guard.stdin.write(json.dumps(job).encode() + b"\n")
        guard.stdin.flush()
        if line := guard.stdout.readline():
            report = json.loads(line)
            ready = report.pop("ready", False)
            return Outcome(**report)
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(guard.pid, signal.SIGKILL)
        return Outcome(problem="was killed from outside")
    finally:
        (_idle.append if ready else _dismiss)(guard)


def _guard() -> subprocess.Popen[bytes]:
    with contextlib.suppress(IndexError):
        while (guard := _idle.pop()).poll() is not None:
            _dismiss(guard)
        return guard
    # In a session of its own, the guard survives a signal sent to this process's group.
    return subprocess.Popen(
        [sys.executable, "-P", str(_GUARD)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


def _dismiss(guard: subprocess.Popen[bytes]) -> None:
    """Tell the guard to end, and wait until it has cleaned up: after Ctrl-C, say."""
    guard.communicate(b"\n")


@atexit.register
def _dismiss_idle() -> None:
    while _idle:
        _dismiss(_idle.pop())


def last_words(folder: Path) -> str:
    """The end of standard error or, if that is empty, of standard output."""
    for log in (folder / STDERR, folder / STDOUT):
        if log.is_file() and (size := log.stat().st_size):
            with log.open("rb") as file:
                file.seek(max(0, size - _TAIL_BYTES))
                lines = file.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
            return "\n    ".join([f"\n{log.name} ends:", *lines])
    return ""
