"""The one loop, for every method and every runner."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from calib.execution.call import Finished
from calib.execution.runner import Runner
from calib.records import receipts
from calib.records.runs import Run, Trial
from calib.study import detaching
from calib.study.failures import PATIENCE_AT_FIRST, PATIENCE_LATER
from calib.study.progress import progress_bar
from calib.study.result import Result
from calib.study.study import Study
from calib.support.errors import Detached, SimulatorError
from calib.support.process import uninterrupted

# The point to confirm is chosen only when at most this share of the runs is still under way.
_UNHEARD_SHARE = 0.2
_LONG_SECONDS = 3600.0  # in which someone may well have edited a file that the simulator reads


def drive(study: Study, runner: Runner, *, progress: bool = True) -> Result:
    """Run the study to its end."""
    began = time.monotonic()
    try:
        with closing(runner), progress_bar(study, shown=progress and not runner.detaches) as update:
            pending = {study._inbox.receipt(study.runs[number]) for number in study._cut_off}
            runner.take_over(study._inbox.folder, pending)
            _Loop(study, runner, update).run()
        _require_usable_run(study)
        long = runner.detaches or time.monotonic() - began > _LONG_SECONDS
        if long and study._stopping.stopped != "time":
            study._check_at_end()
    except BaseException as error:
        if study.store is not None and not isinstance(error, Detached):
            error.add_note(f"Finished runs are kept. To resume, pass store={str(study.store)!r}.")
        raise
    return study.result()


def is_time_to_ask(study: Study, under_way: int) -> bool:
    """False while the next trial would confirm a point that too many runs may yet better."""
    if study._cut_off or not under_way or study.runs[-1].kind != "search":
        return True
    history = study.history()
    made = history.spent + len(history.imported)  # cheap runs count only at their cost
    return history.remaining != 0 or under_way <= made * _UNHEARD_SHARE


class _Loop:
    def __init__(self, study: Study, runner: Runner, update: Callable[[], None]) -> None:
        self._study, self._runner, self._update = study, runner, update
        self._running = self._streak = 0
        if runner.detaches:
            self._streak = detaching.streak(study.runs, study._facts["settled"])
        self._ended: list[Finished] = []  # and not told yet

    def run(self) -> None:
        try:
            while self._step():
                self._record()
        except BaseException as error:
            with suppress(Exception, KeyboardInterrupt):  # the first error is the one to show
                self._record(failures_too=isinstance(error, Exception))
            raise
        if self._looks_broken():
            summary = f"{self._streak} runs in a row failed, so the study stopped."
            raise _failures(self._study.runs, summary)

    def _step(self) -> bool:
        """Start a run or wait for one. False when there is nothing left to do."""
        under_way = self._running > 0
        trial = self._next_trial() if self._may_start() else None
        if trial is not None:
            self._runner.submit(trial, self._receipt(trial))
            self._running += 1
        elif self._running and not self._ended:
            self._runner.wait()
        return under_way or trial is not None

    def _next_trial(self) -> Trial | None:
        """A proposal may take long, so a second thread stores the runs that end meanwhile."""
        if not self._running:
            return next(self._study, None)
        proposed: Future[None] = Future()
        with ThreadPoolExecutor(1) as thread:
            try:
                recording = thread.submit(self._record_until, proposed)
                trial = next(self._study, None)
            finally:
                with uninterrupted():
                    proposed.set_result(None)
                    thread.shutdown()
        recording.result()
        return trial

    def _record_until(self, proposed: Future[None]) -> None:
        while self._running and not proposed.done():
            self._runner.wait(proposed)
            self._record(failures_too=False)

    def _may_start(self) -> bool:
        if self._running >= self._runner.capacity():
            return False
        # Failures often come sooner than successes, so the runs under way may yet end a streak.
        if self._looks_broken():
            return self._runner.detaches and bool(self._study._cut_off)
        return is_time_to_ask(self._study, self._running)

    def _looks_broken(self) -> bool:
        if self._streak < PATIENCE_AT_FIRST:
            return False
        made = (run for run in self._study.runs if run.kind != "imported")
        return self._streak >= PATIENCE_LATER or not any(run.status == "ok" for run in made)

    def _record(self, *, failures_too: bool = True) -> None:
        """Store every run that has ended, even if telling one of them raises.

        Ctrl-C reaches a run's processes too, and only the main thread hears of it. So that thread
        alone stores failures, and after Ctrl-C it leaves them pending.
        """
        errors, told = [], False
        with uninterrupted() as interrupts:
            while True:
                wanted = failures_too and not interrupts
                due = [at for at, one in enumerate(self._ended) if wanted or one.failure is None]
                if due:
                    told = True
                    try:
                        self._tell(self._ended.pop(due[0]))
                    except Exception as error:
                        errors.append(error)
                elif ended := self._runner.collect():
                    self._running -= len(ended)
                    self._ended += map(self._rescued, ended)
                else:
                    break
        if errors:
            raise errors[0]
        if told:
            self._update()

    def _receipt(self, trial: Trial) -> Path | None:
        return self._study._inbox.receipt(self._study.runs[trial.id])

    def _rescued(self, finished: Finished) -> Finished:
        """A worker may be lost after it has written the run's receipt."""
        made = finished.failure and receipts.read(self._receipt(finished.trial))
        return Finished(finished.trial, made[0], None, made[1]) if made else finished

    def _tell(self, finished: Finished) -> None:
        if finished.failure is None:
            self._study.tell(finished.trial, finished.outputs, seconds=finished.seconds)
        else:
            self._study.fail(finished.trial, finished.failure, seconds=finished.seconds)
        failed = self._study.runs[finished.trial.id].status == "failed"
        self._streak = self._streak + 1 if failed else 0


def _require_usable_run(study: Study) -> None:
    history = study.history()
    if len(history):
        return
    current = (run for run in study.runs if run.status != "outdated")
    real = [run for run in current if history.space.level_of(run.params) == -1]
    runs = f"{len(real)} runs" + " of the real model" * bool(history.cheap)
    if real and all(run.status == "failed" for run in real):
        raise _failures(real, f"All {runs} failed.")
    raise SimulatorError(
        f"None of the {runs} met the condition within the parameters' ranges. "
        "Loosen the condition, move the ranges or raise the budget."
    )


def _failures(runs: list[Run], summary: str) -> SimulatorError:
    last = next(run for run in reversed(runs) if run.status == "failed")
    return SimulatorError(
        f"{summary} Run {last.id}, with params={last.params!r:.500} and seed={last.seed}, gave:\n"
        f"{last.failure}"
    )
