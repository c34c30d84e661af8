"""A study on SLURM whose jobs are cancelled and hang, and whose driver is killed again and again.

The simulator keeps a log of its own, against which the store is checked. It runs on the SLURM that
CALIB_SLURM_CONF names, which `.ci/slurm.sh` starts, and never on one that merely is at hand.
"""

import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

import calib

# A job imports nothing but this, so that hundreds can start on two cores.
_MODEL = """
import os, random, time

def fate(seed):
    draw = random.Random(seed).random()
    return "crash" if draw < 0.04 else "hang" if draw < 0.09 else "return"

def outputs(params, seed):
    rng = random.Random(seed + 1)
    return {"y": [params["a"] + params["b"] * x / 10 + rng.gauss(0, 0.05) for x in range(10)]}

def note(event, seed):
    with open("log", "a") as log:
        log.write(f"{event} {seed} {os.environ['SLURM_JOB_ID']} {os.environ['SLURM_JOB_NAME']}\\n")

def simulate(params, seed):
    note("began", seed)
    time.sleep(600 if fate(seed) == "hang" else random.Random(seed + 2).uniform(0.3, 1.5))
    if fate(seed) == "crash":
        note("crashed", seed)
        os._exit(3)
    made = outputs(params, seed)
    note("returned", seed)
    return made
"""
_STUDY = """
budget = {runs}
workers = 20    # more than the node has room for, so that some are queued
timeout = 4
executor = "slurm"
simulator.function = "unreliable.py:simulate"
parameters = {{ a = [0, 1], b = [0, 1] }}
observed.values.y = [0.3, 0.36, 0.42, 0.48, 0.54, 0.6, 0.66, 0.72, 0.78, 0.84]
"""
_CANCELLED = 0.08  # of the jobs, once they are seen queued or running


class Soak:
    def __init__(self, folder: Path, runs: int) -> None:
        folder.mkdir()
        (folder / "unreliable.py").write_text(_MODEL)
        (folder / "study.toml").write_text(_STUDY.format(runs=runs))
        (folder / "log").touch()
        self._folder, self._runs, self._rng = folder.resolve(), runs, random.Random(0)
        self._environment = os.environ | {"SLURM_CONF": os.environ["CALIB_SLURM_CONF"]}
        self._seen: set[str] = set()
        self._cancelled = 0
        self._stored: dict[int, Any] = {}  # each run as first seen finished

    def with_kills(self, kills: int) -> dict[str, int]:
        killed = 0
        for kill in range(kills + 1):
            driver = self._driver()
            mark = self._runs * (kill + 1) // (kills + 1) if kill < kills else float("inf")
            while driver.poll() is None and len({seed for seed, _ in self._log("began")}) < mark:
                self._meddle(0.3)
            time.sleep(self._rng.uniform(0, 0.3))
            if driver.poll() is None:
                os.killpg(driver.pid, signal.SIGKILL)
            killed += self._state(driver) == "killed"
            if kill < kills:
                self._meddle(self._rng.uniform(0, 3))
        return {"kills": killed, **self._audit()}

    def detached(self) -> dict[str, int]:
        calls = 1
        while self._state(self._driver("--detach")) != "finished":
            calls += 1
            for _ in range(12):
                self._meddle(0.5)
        return {"calls": calls, **self._audit()}

    def _driver(self, *options: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [sys.executable, "-m", "calib", "run", self._folder / "study.toml", "--json", *options],
            env=self._environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
        )

    def _state(self, driver: subprocess.Popen[str]) -> str:
        printed = driver.communicate()[0]
        if driver.returncode not in (0, -signal.SIGKILL):
            raise RuntimeError(f"The driver stopped by itself: {printed}")
        self._stored = self._finished() | self._stored
        return "killed" if driver.returncode else json.loads(printed)["state"]

    def _slurm(self, *command: str) -> str:
        return subprocess.check_output(command, env=self._environment, text=True)

    def _queue(self) -> list[str]:
        lines = self._slurm("squeue", "--noheader", "--format=%i %o").splitlines()
        return [line.split()[0] for line in lines if str(self._folder) in line]

    def _meddle(self, seconds: float) -> None:
        time.sleep(seconds)
        for job in sorted(set(self._queue()) - self._seen):
            self._seen.add(job)
            if self._rng.random() < _CANCELLED:
                self._slurm("scancel", "--quiet", job)
                self._cancelled += 1

    def _log(self, *events: str) -> list[tuple[int, bool]]:
        """The seed of each such event, and whether its job was a check of the simulator."""
        lines = map(str.split, (self._folder / "log").read_text().split("\n")[:-1])
        return [(int(seed), "check" in name) for what, seed, _, name in lines if what in events]

    def _finished(self) -> dict[int, Any]:
        records = calib.load(self._folder / "study.calib").records
        return {run.id: run for run in records if run.status != "pending"}

    def _audit(self) -> dict[str, int]:
        left = len(self._queue())
        model: dict[str, Any] = {}
        exec(_MODEL, model)

        def is_as_fated(run: Any) -> bool:
            if (fate := model["fate"](run.seed)) == "return":
                return run.outputs == model["outputs"](run.params, run.seed)
            return {"crash": "exit status 3", "hang": "timeout"}[fate] in (run.failure or "")

        final = self._finished()
        returned = Counter(seed for seed, is_check in self._log("returned") if not is_check)
        wanted = Counter(run.seed for run in final.values() if run.status == "ok")
        return {
            "runs": len(final),
            "jobs cancelled": self._cancelled,
            "crashed": sum("exit status" in (run.failure or "") for run in final.values()),
            "timed out": sum("timeout" in (run.failure or "") for run in final.values()),
            "checks on resuming": sum(is_check for _, is_check in self._log("returned")),
            "wrong": sum(not is_as_fated(run) for run in final.values()),
            "lost": sum(final.get(number) != run for number, run in self._stored.items()),
            "finished runs made again": (returned - wanted).total(),
            "jobs left": left,
            "files left": len(list(self._folder.glob("study.calib-inbox/*"))),
        }
