"""What every way of making runs provides, and the plainest one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from calib.execution.call import Call, Finished
from calib.records.runs import Trial
from calib.support import plain


class Runner(ABC):
    """Makes runs. Waiting is apart from collecting, so that Ctrl-C can stop only the first."""

    def capacity(self) -> int:
        """How many runs to keep going at once."""
        return 1

    @property
    def detaches(self) -> bool:
        """Whether `wait`, with no `others`, raises `Detached` rather than block."""
        return False

    def take_over(self, inbox: Path | None, pending: Collection[Path | None]) -> None:  # noqa: B027
        """End what earlier drivers have left running, but for the runs with these receipts."""

    @abstractmethod
    def submit(self, trial: Trial, receipt: Path | None = None) -> None:
        """Start a run. The process that makes it writes the `receipt`, if it can."""

    @abstractmethod
    def wait(self, *others: Future[Any]) -> None:
        """Block until a run has ended, there is room for more, or one of `others` is done."""

    @abstractmethod
    def collect(self) -> list[Finished]:
        """Runs that have ended, without waiting. It is empty only if none is left to collect."""

    def close(self) -> None:  # noqa: B027
        """Stop whatever is still running."""

    def run(self, trial: Trial, receipt: Path | None = None) -> Finished:
        """Make one run, while no other is under way."""
        self.submit(trial, receipt)
        while True:
            self.wait()
            for finished in self.collect():
                return finished

    def run_once(self, trial: Trial) -> Finished:
        """Make one run, and close."""
        with closing(self):
            return self.run(trial)


class InProcess(Runner):
    """One run at a time, in this process."""

    def __init__(self, simulator: Callable[..., Any]) -> None:
        self._call = Call(simulator)
        self._ended: list[Finished] = []

    def submit(self, trial: Trial, receipt: Path | None = None) -> None:
        self._next = trial, receipt

    def wait(self, *others: Future[Any]) -> None:
        self._ended.append(self._call(*self._next))

    def collect(self) -> list[Finished]:
        ended, self._ended = self._ended, []
        # Copies, since a simulator may fill the same array on its next run.
        return [replace(finished, outputs=plain.copy(finished.outputs)) for finished in ended]
