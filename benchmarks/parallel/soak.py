"""A study whose simulator crashes and hangs, and whose driver is killed again and again.

The simulator keeps a log of its own, against which the store is checked. POSIX only.
"""

import os
import random
import resource
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

import calib

WORKERS, TIMEOUT = 4, 2.0
CRASHES, HANGS = 0.10, 0.02

_ROOT = Path(__file__).parents[2]
_DISK_BYTES = 40_000


def fate(seed: int) -> str:
    draw = random.Random(seed).random()
    return "crash" if draw < CRASHES else "hang" if draw < CRASHES + HANGS else "return"


def outputs(params: dict[str, float], seed: int) -> list[float]:
    rng = random.Random(seed + 1)
    return [params["a"] + params["b"] * x / 10 + rng.gauss(0, 0.05) for x in range(40)]


def unreliable(params: dict[str, float], seed: int) -> list[float]:
    _note("began", seed)
    time.sleep(random.Random(seed + 2).uniform(0, 0.4))
    if fate(seed) == "crash":
        os.kill(os.getpid(), signal.SIGSEGV) if seed % 2 else os._exit(3)
    if fate(seed) == "hang":
        subprocess.run(["sh", "-c", "trap '' TERM; sleep 600"])
    _note("returned", seed)
    return outputs(params, seed)


def _note(event: str, seed: int) -> None:
    with Path("log").open("a") as log:
        log.write(f"{event} {seed}\n")


def _logged(folder: Path, event: str) -> Counter[int]:
    lines = (folder / "log").read_text().split("\n")[:-1]
    return Counter(int(line.split()[1]) for line in lines if line.startswith(event))


class Driver:
    """The study in a process of its own.

    All that it starts inherit its standard error, so the end of that pipe shows that none is left.
    """

    def __init__(self, folder: Path, runs: int, disk_bytes: int = resource.RLIM_INFINITY) -> None:
        folder.mkdir(exist_ok=True)
        with (folder / "log").open("a") as log:
            log.write("driver 0\n")
        command = [sys.executable, "-m", __name__, str(folder), str(runs), str(disk_bytes)]
        self.process = subprocess.Popen(command, cwd=_ROOT, stderr=subprocess.PIPE, text=True)
        self.errors: list[str] = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self.process.stderr is not None
        with self.process.stderr as lines:
            self.errors.extend(lines)

    def left_processes(self) -> bool:
        self.process.wait()
        self._reader.join(10)
        return self._reader.is_alive()


def _finished(folder: Path) -> dict[int, Any]:
    records = calib.load(folder / "study.calib").records
    return {run.seed: run for run in records if run.status != "pending"}


def soak(folder: Path, runs: int, kills: int) -> dict[str, int]:
    rng = random.Random(0)
    stored: dict[int, Any] = {}  # each run as first seen finished
    known: list[set[int]] = [set()]  # the seeds that were stored as each driver began
    left = killed = 0
    for mark in (runs * (kill + 1) // (kills + 2) for kill in range(kills)):
        driver = Driver(folder, runs)
        while len(_logged(folder, "began")) < mark and driver.process.poll() is None:
            time.sleep(0.05)
        time.sleep(rng.uniform(0, 0.3))
        driver.process.kill()
        left += driver.left_processes()
        if driver.process.returncode not in (0, -signal.SIGKILL):
            raise RuntimeError("The driver stopped by itself:\n" + "".join(driver.errors[-40:]))
        killed += driver.process.returncode == -signal.SIGKILL
        stored = _finished(folder) | stored
        known.append(set(stored))
    left += Driver(folder, runs).left_processes()
    final, calls = _finished(folder), _logged(folder, "began")
    return {
        "runs": len(final),
        "kills": killed,
        "crashed": sum("exit status" in (run.failure or "") for run in final.values()),
        "timed out": sum("timeout" in (run.failure or "") for run in final.values()),
        "wrong": sum(not _as_fated(run) for run in final.values()) + len(calls.keys() ^ final),
        "lost": sum(final.get(seed) != run for seed, run in stored.items()),
        **_repeats(folder, known),
        "drivers that left a process": left,
    }


def _repeats(folder: Path, known: list[set[int]]) -> dict[str, int]:
    """Calls for a run that had returned or was stored. A driver's first may be its one check."""
    finished: set[int] = set()
    checks = repeats = 0
    drivers, first = iter(known), False
    for event, seed in map(str.split, (folder / "log").read_text().splitlines()):
        if event == "driver":
            stored, first = next(drivers), True
            finished |= stored
        elif event == "returned":
            finished.add(int(seed))
        else:
            is_check = first and int(seed) in stored
            checks += is_check
            repeats += int(seed) in finished and not is_check
            first = False
    return {"checks on resuming": checks, "finished runs made again": repeats}


def _as_fated(run: Any) -> bool:
    if fate(run.seed) == "return":
        return run.outputs == outputs(run.params, run.seed)
    return {"crash": "exit status", "hang": "timeout"}[fate(run.seed)] in (run.failure or "")


def fill_disk(folder: Path, runs: int, disk_bytes: int = _DISK_BYTES) -> dict[str, Any]:
    """Writes fail past a limit on a file's size, as they do on a full disk. Then it is lifted."""
    driver = Driver(folder, runs, disk_bytes)
    left = driver.left_processes()
    before = _finished(folder)
    left |= Driver(folder, runs).left_processes()
    after = _finished(folder)
    return {
        "error": next((line.strip() for line in driver.errors if "StoreError: " in line), None),
        "runs when full": len(before),
        "runs after resuming": len(after),
        "lost": sum(after.get(seed) != run for seed, run in before.items()),
        "left a process": left,
    }


def _drive(folder: str, runs: str, disk_bytes: str) -> None:
    os.chdir(folder)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if int(disk_bytes) != resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(disk_bytes), int(disk_bytes)))
    calib.calibrate(
        unreliable,
        {"a": (0, 1), "b": (0, 1)},
        outputs({"a": 0.3, "b": 0.6}, 0),
        budget=int(runs),
        workers=WORKERS,
        timeout=TIMEOUT,
        store="study.calib",
    )


if __name__ == "__main__":
    _drive(*sys.argv[1:])
