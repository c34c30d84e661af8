"""From the arguments `workers`, `timeout` and `executor` to a runner."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from calib.execution.call import Call
from calib.execution.runner import InProcess, Runner
from calib.execution.schedulers import Scheduler
from calib.support.errors import whole_number


@dataclass(frozen=True)
class Venue:
    """A simulator, and where its runs are made."""

    simulator: Callable[..., Any]
    workers: int | None = None
    timeout: float | None = None
    executor: Any = None
    inbox: Path | None = None  # of the study's store, where a batch job's files belong

    @property
    def detaches(self) -> bool:
        return isinstance(self.executor, Scheduler) and self.executor.detach

    def runner(self) -> Runner:
        return make_runner(**vars(self))


def make_runner(
    simulator: Callable[..., Any],
    *,
    workers: int | None = None,
    timeout: float | None = None,
    executor: Any = None,
    inbox: Path | None = None,
) -> Runner:
    """Check the arguments. Nothing starts until a run is submitted."""
    if workers is None and timeout is None and executor is None:
        return InProcess(simulator)
    from calib.execution.executors import OnExecutor
    from calib.execution.on_scheduler import OnScheduler
    from calib.execution.shipping import pack
    from calib.execution.workers import MOST_WORKERS, Workers

    Call(simulator)  # refuses here what every worker would
    count = None if workers is None else whole_number("workers", workers, 1)
    if timeout is not None:
        if isinstance(timeout, bool) or not isinstance(timeout, Real) or not float(timeout) > 0:
            raise ValueError(
                f"timeout is {timeout!r}, but must be a positive number of seconds. "
                "For no limit, leave it out."
            )
        timeout = float(timeout)
    if isinstance(executor, Scheduler):
        return OnScheduler(simulator, executor, count, timeout, inbox)
    if executor is not None:
        return OnExecutor(simulator, executor, count, timeout)
    if (count or 1) > MOST_WORKERS:
        raise ValueError(
            f"workers is {count}, past the limit of {MOST_WORKERS} on one machine. "
            "Use fewer, or pass a cluster as executor."
        )
    return Workers(pack(simulator), count or 1, timeout)
