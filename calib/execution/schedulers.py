"""Batch schedulers, each known by its commands to submit, list and cancel jobs."""

import logging
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from calib.support.errors import SimulatorError, listing, suggestion

log = logging.getLogger("calib")

_SECONDS_TO_ANSWER = 120.0
_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")


class SchedulerError(SimulatorError):
    """One of a scheduler's commands has failed."""


class Scheduler:
    """A batch scheduler, as an `executor`. Each run is a job that outlives the driver.

    A command is a list of words, or a string to be split into words. No shell reads it.

    Args:
        submit: Queues the file `{script}`, or without that its standard input, and prints the
            job's id. It may use `{name}` for the job's name and `{log}` for its output.
        status: Lists the jobs that are queued or running, each on a line that starts with its id.
        cancel: Ends the job `{id}`. Without that placeholder, the id comes last.
        setup: Lines for bash that each job runs first, such as `module load gcc`.
        python: What starts Python in a job. By default the driver's own.
        detach: Collect and submit what can be, then raise `Detached` rather than wait.
    """

    seconds_to_appear = 60.0  # in the list, which some sites serve from a cache

    def __init__(
        self,
        submit: str | Sequence[str],
        status: str | Sequence[str],
        cancel: str | Sequence[str],
        *,
        setup: str | Sequence[str] = (),
        python: str | None = None,
        detach: bool = False,
    ) -> None:
        self._submit = _words("submit", submit, ["script", "name", "log"])
        self._status = _words("status", status, [])
        self._cancel = _words("cancel", cancel, ["id"])
        if not _uses(self._cancel, "id"):
            self._cancel.append("{id}")
        lines = [setup] if isinstance(setup, str) else setup
        if not _are_texts(lines) or not isinstance(python, str | None):
            raise ValueError(
                f"setup is {setup!r} and python is {python!r}, but both must be text, as in "
                "setup='module load gcc'."
            )
        if not isinstance(detach, bool):
            raise ValueError(f"detach is {detach!r}, but must be true or false.")
        self.setup, self.detach = "\n".join(lines), detach
        self.python = python or shlex.quote(sys.executable)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({shlex.join(self._submit)!r})"

    def submit(self, script: Path, name: str, output: Path, answer: Path) -> None:
        """The command itself writes its `answer`, so that no kill of the driver can lose the id."""
        words = _filled(self._submit, script=str(script), name=name, log=self._pattern(output))
        said = self._run(words, None if _uses(self._submit, "script") else script, answer)
        if job_id(said) is None:
            raise SchedulerError(f"`{shlex.join(words)}` printed no job's id, but {said!r:.300}.")

    def find(self, jobs: Mapping[str, str | None]) -> dict[str, list[str]]:
        """Given ids by name, where they are known: the ids of those that are queued or running."""
        names = {_stem(number): name for name, number in jobs.items() if number}
        found: dict[str, list[str]] = {}
        for first, *others in filter(None, map(str.split, self._run(self._status).splitlines())):
            if name := names.get(_stem(first)):  # the list may cut the id short
                found.setdefault(name, []).insert(0, str(jobs[name]))
            else:
                for named in jobs.keys() & others:
                    found.setdefault(named, []).append(first)
        return {name: list(dict.fromkeys(numbers)) for name, numbers in found.items()}

    def cancel(self, numbers: Sequence[str]) -> None:
        for number in numbers:
            with suppress(SchedulerError):  # it may have ended just now
                self._run(_filled(self._cancel, id=number))

    def limit_passed(self, output: str) -> str | None:
        """The failure, if a job's output shows that it was ended for what its run needed."""
        return None

    def _pattern(self, output: Path) -> str:
        return str(output)

    def _environment(self) -> dict[str, str]:
        return dict(os.environ)

    def _run(self, words: list[str], stdin: Path | None = None, answer: Path | None = None) -> str:
        with (
            (stdin or Path(os.devnull)).open("rb") as source,
            answer.open("w+b") if answer else tempfile.TemporaryFile() as said,
            tempfile.TemporaryFile() as complaint,
        ):
            try:
                status = subprocess.run(
                    words,
                    stdin=source,
                    stdout=said,
                    stderr=complaint,
                    env=self._environment(),
                    timeout=_SECONDS_TO_ANSWER,
                    start_new_session=True,  # out of reach of what ends the driver
                    check=False,
                ).returncode
            except (OSError, subprocess.TimeoutExpired) as error:
                raise SchedulerError(
                    f"The scheduler's command {words[0]} did not run: {error}. Run calib where "
                    "jobs can be submitted, with that command on the PATH."
                ) from None
            said.seek(0)
            complaint.seek(0)
            out, errors = (file.read().decode(errors="replace") for file in (said, complaint))
        if status:
            raise SchedulerError(
                f"`{shlex.join(words)}` ended with exit status {status}:\n"
                f"{(errors or out).strip()[-2000:]}"
            )
        return out


class Slurm(Scheduler):
    """SLURM, as an `executor`. Each run is a job that outlives the driver.

    `options` are those of `sbatch`, such as `partition="normal"`, `cpus_per_task=4`, `mem="8G"`,
    `time="2:00:00"` and `exclusive=True`. The other arguments are those of `Scheduler`.
    """

    seconds_to_appear = 0.0

    _OWN = ("array", "chdir", "error", "job-name", "open-mode", "output", "quiet", "wait", "wrap")
    _NEVER_STARTS = re.compile(r"Partition(Time|Node|Config)|PerJob|Invalid|BadConstraints")
    _ABOUT_THE_CLUSTER = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT")

    def __init__(
        self,
        *,
        setup: str | Sequence[str] = (),
        python: str | None = None,
        detach: bool = False,
        **options: Any,
    ) -> None:
        named = {name.replace("_", "-").lstrip("-"): value for name, value in options.items()}
        for name in named.keys() & self._OWN:
            raise ValueError(f"calib needs the option {name!r} of sbatch for itself. Leave it out.")
        where = _options({name: named[name] for name in named.keys() & {"clusters"}})
        own = ["--parsable", "--job-name={name}", "--output={log}", "--open-mode=append"]
        super().__init__(
            ["sbatch", *own, *_options(named), "{script}"],
            ["squeue", "--noheader", "--all", "--me", "--sort=i", "--format=%i %j %r", *where],
            ["scancel", *where],
            setup=setup,
            python=python,
            detach=detach,
        )
        self._reasons: set[str] = set()

    def find(self, jobs: Mapping[str, str | None]) -> dict[str, list[str]]:
        """By name alone, since an id may be used again, or not be known if sbatch timed out."""
        found: dict[str, list[str]] = {}
        for line in self._run(self._status).splitlines():
            number, name, reason = [*line.split(maxsplit=2), "", "", ""][:3]
            if name not in jobs:
                continue
            if "requeued held" in reason:  # its node failed it, and nobody will release it
                self.cancel([number])
                continue
            found.setdefault(name, []).append(number)
            if self._NEVER_STARTS.search(reason) and reason not in self._reasons:
                self._reasons.add(reason)
                log.warning(
                    f"Job {number} may never start: SLURM gives the reason {reason}. If so, "
                    "`calib cancel` the study's jobs and change their options."
                )
        return found

    def cancel(self, numbers: Sequence[str]) -> None:
        if numbers:
            with suppress(SchedulerError):
                self._run([*self._cancel[:-1], *numbers])

    def limit_passed(self, output: str) -> str | None:
        if re.search(r"\*\*\* JOB \d+ .* DUE TO TIME LIMIT", output):
            return "SLURM ended the job at its time limit. Raise the option time."
        if re.search(r"Detected \d+ oom.kill|Exceeded job memory limit", output):
            return "SLURM ended the job at its memory limit. Raise the option mem."
        return None

    def _pattern(self, output: Path) -> str:
        return str(output).replace("%", "%%")

    def _environment(self) -> dict[str, str]:
        """Without the user's filters on jobs, or the size of a job that the driver itself is in."""
        inherited = ["SLURM_"] if "SLURM_JOB_ID" in os.environ else []
        dropped = ("SQUEUE_", "SCANCEL_", "SBATCH_WAIT", "SBATCH_ARRAY", *inherited)
        return {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(dropped) or name.startswith(self._ABOUT_THE_CLUSTER)
        }


def job_id(answer: str) -> str | None:
    """From `7;cluster`, `7.server`, `Job <7> is submitted` and the like, after any banner."""
    for line in reversed(answer.splitlines()):
        words = line.split()
        if len(words) == 1 and re.search(r"\d", line):
            return words[0].partition(";")[0]
        if number := re.search(r"(?<![\w.-])\d+(?![\w-])", line):
            return number[0]
    return None


def _stem(number: str) -> str:
    return number.partition(".")[0]


def _are_texts(items: Any) -> bool:
    return isinstance(items, list | tuple) and all(isinstance(item, str) for item in items)


def _words(role: str, command: Any, placeholders: list[str]) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else command
    except ValueError:
        raise ValueError(f"{role} is {command!r}, which opens a quote and never ends it.") from None
    if not words or not _are_texts(words):
        raise ValueError(f"{role} is {command!r}, but must be a command, or a list of its words.")
    for name in set(_PLACEHOLDER.findall(" ".join(words))) - set(placeholders):
        remedy = f"It may hold {listing(placeholders)}.{suggestion(name, placeholders)}"
        raise ValueError(
            f"{role} holds {{{name}}}. "
            + (remedy if placeholders else "It must list all your jobs at once, and takes no id.")
        )
    return list(words)


def _uses(words: list[str], placeholder: str) -> bool:
    return placeholder in _PLACEHOLDER.findall(" ".join(words))


def _filled(words: list[str], **values: str) -> list[str]:
    return [_PLACEHOLDER.sub(lambda match: values[match[1]], word) for word in words]


def _options(named: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in named.items():
        if len(name) < 2 or isinstance(value, Mapping):
            raise ValueError(
                f"{name}={value!r} is no option of sbatch. Give each by its long name, as in "
                "cpus_per_task=4."
            )
        if value is True:
            words.append(f"--{name}")
        elif value is not None and value is not False:
            text = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
            words.append(f"--{name}={text}")
    return words
