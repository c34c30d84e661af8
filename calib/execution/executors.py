"""Runs on the user's own executor or Dask cluster, which is left running afterwards."""

import functools
import multiprocessing
import os
import sys
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any

from calib.execution.call import Call, Finished
from calib.execution.runner import Runner
from calib.execution.shipping import pack, sendable, unpack
from calib.records.runs import Trial
from calib.support.errors import SimulatorError


class OnExecutor(Runner):
    """Keeps `count` runs on the executor, or by default as many as it has room for."""

    def __init__(
        self, simulator: Callable[..., Any], executor: Any, count: int | None, timeout: float | None
    ) -> None:
        self._client = executor if _is_dask_client(executor) else None
        self._executor = executor.get_executor(pure=False) if self._client else executor
        if not callable(getattr(self._executor, "submit", None)) or isinstance(executor, type):
            raise ValueError(
                f"executor is {executor!r:.200}, but must be a concurrent.futures.Executor or a "
                "Dask Client. For a Dask cluster, pass Client(cluster)."
            )
        self._job, self._count = _Job(simulator, timeout), count
        self._running: dict[Future[Finished], Trial] = {}

    def capacity(self) -> int:
        if self._count is not None:
            return self._count
        if self._client is not None:  # asked each time, as a cluster's jobs come and go
            return max(sum(self._client.nthreads().values()), 1)
        return getattr(self._executor, "_max_workers", None) or os.cpu_count() or 1

    def submit(self, trial: Trial) -> None:
        try:  # bound, or Dask would take the trial apart in search of tasks
            future = self._executor.submit(functools.partial(self._job, trial))
        except RuntimeError as error:
            raise _stopped(error) from error
        self._running[future] = trial

    def wait(self, *others: Future[Any]) -> None:
        # In steps, as a cancelled future wakes nobody. A bigger cluster also ends the wait.
        capacity, futures = self.capacity(), [*self._running, *others]
        while not wait(futures, 1.0, FIRST_COMPLETED).done:
            if any(future.cancelled() for future in futures) or self.capacity() > capacity:
                return

    def collect(self) -> list[Finished]:
        done = [future for future in self._running if future.done()]
        ended = [future for future in done if _fatal(future) is None]
        if not ended:
            for error in filter(None, map(_fatal, done)):
                raise error
        return [_finished(future, self._running.pop(future)) for future in ended]

    def close(self) -> None:
        for future in self._running:
            future.cancel()


class _Job:
    """A simulator that the standard pickle can carry, lambdas included."""

    def __init__(self, simulator: Callable[..., Any], timeout: float | None) -> None:
        self._simulator, self._timeout = simulator, timeout
        self._packed: bytes | None = None

    def __getstate__(self) -> dict[str, Any]:
        self._packed = self._packed or pack(self._simulator)
        return vars(self) | {"_simulator": None}

    def __call__(self, trial: Trial) -> Finished:
        simulator = self._simulator if self._packed is None else unpack(self._packed)
        if self._timeout is None:
            return sendable(Call(simulator)(trial))
        from calib.execution.workers import Workers

        # Only a process can be stopped. Dask marks its own as daemons, which may start none
        # lest they leave orphans; a worker's guard sees to that.
        multiprocessing.current_process().daemon = False
        return Workers(simulator, 1, self._timeout).run_once(trial)


def _fatal(future: Future[Finished]) -> BaseException | None:
    """The error, if the executor is at fault and not the run, which then stays pending."""
    if future.cancelled():
        return _stopped("a run was cancelled")
    error = future.exception()
    if isinstance(error, BrokenExecutor):
        return _stopped(error)
    return error if isinstance(error, SimulatorError | KeyboardInterrupt) else None


def _finished(future: Future[Finished], trial: Trial) -> Finished:
    error = future.exception()
    if error is None:
        return future.result()
    return Finished(trial, None, f"The executor lost the run. {type(error).__name__}: {error}")


def _stopped(cause: object) -> SimulatorError:
    return SimulatorError(
        f"The executor has stopped ({cause}). Resume with a new one. If the simulator crashed it, "
        "set a timeout, which gives each run a process of its own, or use workers= instead."
    )


def _is_dask_client(executor: Any) -> bool:
    distributed = sys.modules.get("distributed")
    return distributed is not None and isinstance(executor, distributed.Client)
