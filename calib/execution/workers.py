"""Runs in local worker processes.

Each worker is a loky pool of one. A pool breaks as a whole when one of its processes dies, so this
way a crash or a timeout costs one run.
"""

import os
import signal
import sys
import time
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from multiprocessing import connection
from pathlib import Path
from typing import Any

import loky
import psutil
from loky.backend.context import LokyContext

from calib.execution import guard, inside, threads
from calib.execution.call import Finished, died, timed_out
from calib.execution.home import Home
from calib.execution.runner import Runner
from calib.records.runs import Trial
from calib.support.process import uninterrupted

MOST_WORKERS = 1024
GROWTH_ALLOWED = 300_000_000  # bytes since its first run, or half its size then if that is more

_SECONDS_TO_EXIT = 2.0
_ENDED_BY_CTRL_C = (-signal.SIGINT, 0xC000013A)  # exit statuses; the second is Windows'


class Workers(Runner):
    """Up to `count` processes, each started when first needed and replaced when it is lost."""

    def __init__(
        self,
        packed: bytes,
        count: int,
        timeout: float | None,
        *,
        among_others: bool = False,
        home: Home | None = None,
        cores: int | None = None,
    ) -> None:
        self._home, self._cores = home, cores
        self._packed, self._count, self._timeout = packed, count, timeout
        self._is_alone = count == 1 and not among_others  # the next copy of the simulator
        self._idle: list[Worker] = []
        self._busy: list[Worker] = []
        self._retiring = ThreadPoolExecutor()  # no finished run waits for a worker to exit

    def capacity(self) -> int:
        return self._count

    def submit(self, trial: Trial, receipt: Path | None = None) -> None:
        with uninterrupted():
            while True:
                worker = self._idle.pop() if self._idle else self._start()
                if worker.begin(trial, receipt, self._timeout):
                    self._busy.append(worker)
                    return
                worker.kill()  # it died between two runs

    def _start(self) -> "Worker":
        is_alone, self._is_alone = self._is_alone, False
        return Worker(self._packed, _environment(self._count, self._cores), is_alone, self._home)

    def wait(self, *others: Future[Any]) -> None:
        # In short steps, as a run's clock starts only once its worker has loaded the simulator.
        futures = [*(worker.future for worker in self._busy), *others]
        while not wait(futures, 0.05, FIRST_COMPLETED).done:
            if any(worker.ended() for worker in self._busy):
                return

    def collect(self) -> list[Finished]:
        ended = [worker for worker in self._busy if worker.ended() and not worker.stop_cause()]
        if not ended:
            for error in filter(None, (worker.stop_cause() for worker in self._busy)):
                raise error
        # Outputs go first, since clearing up after a crash or a timeout takes a while.
        ended = [worker for worker in ended if worker.returned()] or ended[:1]
        finished = [worker.finish() for worker in ended]
        self._busy = [worker for worker in self._busy if worker not in ended]
        for worker in ended:
            if worker.overgrown:
                self._retiring.submit(_retire, [worker])
            elif not worker.killed:
                self._idle.append(worker)
        return finished

    def close(self) -> None:
        with uninterrupted():
            for worker in self._busy:
                worker.kill()
            _retire(self._idle)
            self._retiring.shutdown()
            self._busy, self._idle = [], []


class _Context(LokyContext):
    """Keeps the process that a pool starts. By name, the context may be joblib's slower copy."""

    def Process(self, **options: Any) -> Any:
        self.started = super().Process(**options)
        return self.started


class Worker:
    """One process, with the simulator loaded."""

    def __init__(
        self, packed: bytes, env: dict[str, str], is_alone: bool, home: Home | None
    ) -> None:
        self.killed = self.overgrown = False
        self._first_size: int | None = None
        self._loaded_at = float("inf")
        context = _Context()
        self._pool = loky.ProcessPoolExecutor(
            max_workers=1,
            context=context,
            initializer=inside.start,
            initargs=(os.getpid(),),
            env=env,
        )
        self._loading = self._pool.submit(inside.load, packed, list(sys.path), is_alone, home)
        self._loading.add_done_callback(self._note_loaded)
        self._child = context.started
        self.process = psutil.Process(self._child.pid)
        # With this end of the results' pipe left open, loky would wait for ever for the rest of a
        # result that a kill cut short. It has no public way to close it.
        self._pool._result_queue._writer.close()

    def begin(self, trial: Trial, receipt: Path | None, timeout: float | None) -> bool:
        """Start a run, unless the worker has died since its last."""
        self._trial, self._timeout, self._begun_at = trial, timeout, time.monotonic()
        self.future: Future[Any] = Future()
        if self._first_size is not None and not guard.alive(self.process):
            return False
        try:
            self.future = self._pool.submit(inside.run, trial, receipt)
        except BrokenExecutor as error:  # a death on starting may repeat, so it has to count
            self.future.set_exception(error)
        return True

    def ended(self) -> bool:
        overdue = self._timeout is not None and self._seconds() > self._timeout
        return self.future.done() or overdue

    def returned(self) -> bool:
        return self.future.done() and self.future.exception() is None

    def stop_cause(self) -> BaseException | None:
        """What ends the study and leaves the run pending: Ctrl-C, or a failure to load."""
        error = self.future.exception() if self.future.done() else None
        if isinstance(error, BrokenExecutor):
            self._child.join(_SECONDS_TO_EXIT)
        if isinstance(error, KeyboardInterrupt) or self._child.exitcode in _ENDED_BY_CTRL_C:
            return None if self.returned() else KeyboardInterrupt()
        error = self._loading.exception() if self._loading.done() else None
        return None if isinstance(error, BrokenExecutor) else error

    def finish(self) -> Finished:
        """The run that has ended. A worker that has crashed or is overdue is killed."""
        seconds = self._seconds()
        if not self.future.done():
            self.kill()
            failure = timed_out(self._timeout)
        elif isinstance(self.future.exception(), BrokenExecutor):
            self.kill()
            failure = died(self._child.exitcode)
        elif (error := self.future.exception()) is not None:
            failure = f"The run ended with {error!r}."
        else:
            finished, size = self.future.result()
            self._first_size = self._first_size or size
            self.overgrown = size - self._first_size > max(GROWTH_ALLOWED, self._first_size / 2)
            return finished
        return Finished(self._trial, None, failure, seconds)

    def ask_to_exit(self) -> None:
        self._pool.shutdown(wait=False)

    def await_exit(self, deadline: float) -> None:
        connection.wait([self._child.sentinel], max(deadline - time.monotonic(), 0))

    def kill(self, known: list[psutil.Process] | None = None) -> None:
        self.killed = True
        guard.end_tree(self.process, known)
        self._pool.shutdown(kill_workers=True)
        self._child.join()

    def _note_loaded(self, _: Future[None]) -> None:
        self._loaded_at = time.monotonic()

    def _seconds(self) -> float:
        return max(time.monotonic() - max(self._begun_at, self._loaded_at), 0.0)


def _retire(workers: list[Worker]) -> None:
    """Give idle workers a moment to exit by themselves, so that their files are flushed."""
    families = [guard.descendants(worker.process) for worker in workers]
    for worker in workers:
        worker.ask_to_exit()
    deadline = time.monotonic() + _SECONDS_TO_EXIT
    for worker, family in zip(workers, families, strict=True):
        worker.await_exit(deadline)
        worker.kill(family)


def _environment(workers: int, cores: int | None = None) -> dict[str, str]:
    """Each worker's `cores`; or else its share of all, unless the user has set a lower limit."""
    share = cores or max(loky.cpu_count() // workers, 1)
    stated = {name: "" if cores else os.environ.get(name, "") for name in threads.VARIABLES}
    limits = {
        name: value if value.isdecimal() and 0 < int(value) < share else str(share)
        for name, value in stated.items()
    }
    # loky would replace a growing worker itself, but unseen, and on the next run's clock.
    return limits | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e30"}
