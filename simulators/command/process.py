"""Running a program under its guard, and saying how it ended."""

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
    # In a session of its own, the guard survives a signal sent to this process's group.
    with subprocess.Popen(
        [sys.executable, "-P", str(_GUARD)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    ) as guard:
        assert guard.stdin and guard.stdout
        try:
            guard.stdin.write(json.dumps(job).encode() + b"\n")
            guard.stdin.flush()
            report = guard.stdout.readline()
        except BaseException:  # Ctrl-C, say: tell the guard, and wait until it has cleaned up
            with contextlib.suppress(OSError):
                os.write(guard.stdin.fileno(), b"\n")
                guard.stdin.close()
            guard.wait()
            raise
        if not report and sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(guard.pid, signal.SIGKILL)
    return Outcome(**json.loads(report)) if report else Outcome(problem="was killed from outside")


def last_words(folder: Path) -> str:
    """The end of standard error or, if that is empty, of standard output."""
    for log in (folder / STDERR, folder / STDOUT):
        if log.is_file() and (size := log.stat().st_size):
            with log.open("rb") as file:
                file.seek(max(0, size - _TAIL_BYTES))
                lines = file.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
            return "\n    ".join([f"\n{log.name} ends:", *lines])
    return ""
