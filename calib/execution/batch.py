"""What happens inside a batch job: `python -m calib.execution.batch FOLDER TIMEOUT`.

The driver may be dead, so the job itself tells a run's failure from its own loss. It makes the run
in a child process, and records that child's crash or timeout. If the job is told to end, it records
nothing, and the run is made again. Whatever is heavy is imported in the child only.
"""

import mmap
import os
import pickle
import signal
import sys
import time
from pathlib import Path

from calib.execution import threads
from calib.records.job_files import failure_of

ORDER, STARTED = "order", "started"  # files in a job's folder
_DRAFT = "failure"

_LOADING, _RUNNING, _SAVING, _DONE = range(4)
_TICK = 0.05
_LONGEST_TICK = 5.0  # a longer one means that the job was suspended, which is not the run's time
_SECONDS_TO_EXIT = 2.0
# A scheduler signals a job's processes one by one, so the run may fail before this one hears.
_SECONDS_TO_HEAR = 1.0


def main(folder: Path, timeout: float) -> None:
    receipt = folder.with_suffix("")
    if not (folder / ORDER).exists() or failure_of(receipt).exists():
        return  # the scheduler has started a finished job again
    if cores := threads.job_cores():
        for name in threads.VARIABLES:
            os.environ.setdefault(name, str(cores))
    stage = mmap.mmap(-1, 1)
    child = os.fork()
    if not child:
        _make(folder, receipt, stage)
        return
    heard: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR2, signal.SIGXCPU):
        signal.signal(number, lambda number, _: heard.append(number))
    status, seconds = _await(child, stage, timeout, heard)
    if stage[0] == _DONE and receipt.exists():
        (folder / ORDER).unlink(missing_ok=True)
    elif stage[0] == _LOADING or (stage[0] == _DONE and not (folder / _DRAFT).exists()):
        sys.exit(0 if stage[0] == _DONE else 1)  # the driver has taken the run, or none was made
    else:
        time.sleep(0 if heard or status is None else _SECONDS_TO_HEAR)
        if not heard:
            _record_failure(folder, failure_of(receipt), status, seconds, timeout)
        sys.exit(1)


def _make(folder: Path, receipt: Path, stage: mmap.mmap) -> None:
    with (folder / ORDER).open("rb") as order:
        pickle.load(order).enter()
        from calib.execution import generators
        from calib.execution.call import Call
        from calib.execution.shipping import unpack
        from calib.records import receipts

        trial, call = pickle.load(order), Call(unpack(order.read()))
    generators.separate()
    (folder / _DRAFT).unlink(missing_ok=True)
    (folder / STARTED).touch()

    def returned() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        stage[0] = _SAVING

    stage[0] = _RUNNING
    finished = call(trial, receipt, returned)
    if finished.outputs is None:
        failure = finished.failure or "The simulator returned None."
        receipts.write(folder / _DRAFT, failure, finished.seconds)
    stage[0] = _DONE


def _await(
    child: int, stage: mmap.mmap, timeout: float, heard: list[int]
) -> tuple[int | None, float]:
    """The child's exit status, or None if it had to be ended; and the seconds that the run took."""
    spent, last = [0.0] * 4, time.monotonic()
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        now = stage[0]
        overdue = now == _RUNNING and spent[_RUNNING] > timeout
        if overdue or spent[_DONE] > _SECONDS_TO_EXIT or (heard and now != _SAVING):
            import psutil

            from calib.execution.guard import end_tree

            end_tree(psutil.Process(child))
            return None, spent[_RUNNING]
        time.sleep(_TICK)
        before, last = last, time.monotonic()
        spent[now] += min(last - before, _LONGEST_TICK)
    return os.waitstatus_to_exitcode(ended[1]), spent[_RUNNING]


def _record_failure(
    folder: Path, path: Path, status: int | None, seconds: float, timeout: float
) -> None:
    from calib.execution.call import died, timed_out
    from calib.records import receipts

    failure = timed_out(timeout) if status is None else died(status)
    receipts.write(path, *receipts.read(folder / _DRAFT) or (failure, seconds))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
