"""The one loop, for every method and every runner."""

from contextlib import closing
from itertools import islice

from calib.errors import SimulatorError
from calib.process import uninterrupted
from calib.result import Result
from calib.running.progress import progress_bar
from calib.running.runner import Finished, Runner
from calib.study import Study

# Failures in a row after which the simulator is taken to be broken.
_PATIENCE_AT_FIRST = 8
_PATIENCE_LATER = 30


def drive(study: Study, runner: Runner, *, progress: bool = True) -> Result:
    """Run the study to its end."""
    try:
        with closing(runner), progress_bar(study, shown=progress) as update:
            running = streak = 0
            while True:
                for trial in islice(study, runner.capacity - running):
                    runner.submit(trial)
                    running += 1
                if not running:
                    break
                ended = runner.collect()
                _record(study, ended)
                running -= len(ended)
                for finished in ended:
                    streak = streak + 1 if study.runs[finished.trial.id].status == "failed" else 0
                _stop_if_broken(study, streak)
                update()
        _require_usable_run(study)
    except BaseException as error:
        if study.store is not None:
            error.add_note(f"Finished runs are kept. To resume, pass store={str(study.store)!r}.")
        raise
    return study.result()


def _record(study: Study, ended: list[Finished]) -> None:
    """Store every run, even if telling one of them raises."""
    errors = []
    with uninterrupted():
        for finished in ended:
            try:
                if finished.failure is None:
                    study.tell(finished.trial, finished.outputs, seconds=finished.seconds)
                else:
                    study.fail(finished.trial, finished.failure, seconds=finished.seconds)
            except Exception as error:
                errors.append(error)
    if errors:
        raise errors[0]


def _stop_if_broken(study: Study, streak: int) -> None:
    if streak < _PATIENCE_AT_FIRST:
        return
    if streak >= _PATIENCE_LATER or not any(run.status == "ok" for run in study.runs):
        raise _failures(study, f"{streak} runs in a row failed, so the study stopped.")


def _require_usable_run(study: Study) -> None:
    if len(study.history()):
        return
    if all(run.status == "failed" for run in study.runs):
        raise _failures(study, f"All {len(study.runs)} runs failed.")
    raise SimulatorError(
        f"None of the {len(study.runs)} runs met the condition within the parameters' ranges. "
        "Loosen the condition, move the ranges or raise the budget."
    )


def _failures(study: Study, summary: str) -> SimulatorError:
    last = next(run for run in reversed(study.runs) if run.status == "failed")
    return SimulatorError(
        f"{summary} Run {last.id}, with params={last.params!r:.500} and seed={last.seed}, gave:\n"
        f"{last.failure}"
    )
