"""`Command`: values in, one run in a fresh folder, outputs back."""

import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import dakota, pest_templates, process
from .files import RUNS, Files, digest, inside, read_text, split, write_text
from .free_text import UNNAMED
from .outputs import Output
from .printed import OutputError
from .values import Filler, leaves, plain, replaced

_SAFE_IN_SHELL = re.compile(r"[\w.+,:/@=-]+")
_LEAST_SECONDS = 0.001  # left for a later command, since a timeout of zero would mean none

Line = str | Sequence[str]
OutputEntry = str | Mapping[str, Any]


class CommandError(RuntimeError):
    """A run failed. `folder` holds its files and logs; `status` is its exit status, if any."""

    def __init__(self, message: str, folder: Path | None = None, status: int | None = None) -> None:
        super().__init__(message)
        self.folder, self.status = folder, status


class Command:
    """An external program as a simulator, run in a fresh folder each time.

    Args:
        command: The program and its arguments, which may hold `{name}`, `{seed}` and
            `{directory}`. A string is split into words.
        commands: In place of `command`, several to run in turn in the same folder.
        templates: For each input file, its template: a PEST template, or text with `{name}`.
        json_file: A file to write the parameters and the seed to, as a JSON object.
        dakota_file: A file to write the parameters to, in Dakota's format.
        stdin: A file in the run's folder to give the (first) program as its standard input.
        copy: Files and folders to copy into each run's folder.
        outputs: `"stdout"`, a file's name, a mapping with `file` and any of `format`, `names`,
            `index`, `instructions` and `gaps`, or a list of those.
        env: More environment variables, whose values may hold placeholders.
        shell: Whether `command` is a line for the system's shell.
        timeout: Seconds after which the run, and all that it started, is stopped.
        directory: Where relative paths start.
        runs_directory: Where runs' folders are made.
        keep: Whether to keep the folders of successful runs too.
    """

    def __init__(
        self,
        command: Line | None = None,
        *,
        commands: Sequence[Line] | None = None,
        templates: Mapping[str, str] | None = None,
        json_file: str | None = None,
        dakota_file: str | None = None,
        stdin: str | None = None,
        copy: Sequence[str] = (),
        outputs: OutputEntry | Sequence[OutputEntry] = "stdout",
        env: Mapping[str, str] | None = None,
        shell: bool = False,
        timeout: float | None = None,
        directory: str | os.PathLike[str] = ".",
        runs_directory: str | os.PathLike[str] = f"{RUNS}/folders",
        keep: bool = False,
    ) -> None:
        self.commands = _lines(command, commands, shell)
        self.command = self.commands[0] if len(self.commands) == 1 else self.commands
        _check(templates, timeout)
        self.shell, self.timeout, self.keep = shell, timeout, keep
        self.directory = Path(directory).resolve()
        self.runs_directory = self.directory / runs_directory
        self.env = {name: str(value) for name, value in (env or {}).items()}
        self.json_file = json_file and inside(json_file, "json_file")
        self.dakota_file = dakota_file and inside(dakota_file, "dakota_file")
        self.stdin = stdin and inside(stdin, "stdin")
        self._templates = {
            inside(target, "A template's target"): (source, read_text(self.directory, source))
            for target, source in (templates or {}).items()
        }
        self._pest = {
            target: pest_templates.Template(text, source)
            for target, (source, text) in self._templates.items()
            if pest_templates.is_template(text)
        }
        entries = [outputs] if isinstance(outputs, str | Mapping) else outputs
        self._outputs = [Output(entry, self.directory) for entry in entries or ["stdout"]]
        copy = [copy] if isinstance(copy, str) else copy
        self._files = Files(self.directory, copy, self._made(), self.runs_directory)
        if self.stdin:
            self._files.argument(self.stdin, in_shell=True)
        self._words = [self._locate(line) for line in self.commands]

    def _made(self) -> set[str]:
        """The files that each run makes anew."""
        inputs = [*self._templates, *filter(None, (self.json_file, self.dakota_file))]
        made = [*inputs, *{process.STDOUT, process.STDERR, *(o.file for o in self._outputs)}]
        for name in inputs:
            if made.count(name) > 1:
                raise ValueError(
                    f"{name!r} is both an input and another input or an output. Give each a file "
                    "of its own, so that what went in is never read as a result."
                )
        return set(made)

    def _locate(self, line: Line) -> list[str]:
        """The command's words, with the user's files found; a shell's line stays as it is."""
        if self.shell:
            for word in re.findall(r"""[^\s;&|<>()"']+|"[^"]*"|'[^']*'""", str(line)):
                named = word.strip("\"'").replace("{directory}", str(self.directory))
                self._files.argument(named, in_shell=True)
            return []
        words = split(line) if isinstance(line, str) else list(line)
        words = [word.replace("{directory}", str(self.directory)) for word in words]
        program = self._files.program(words[0], self.env.get("PATH"))
        return [program, *map(self._files.argument, words[1:])]

    def __repr__(self) -> str:
        return f"Command({self.command!r})"

    def fingerprint(self) -> dict[str, Any]:
        """All that decides a run's result. It stays the same when the directory is moved."""
        instructions = [o.instructions for o in self._outputs if o.format == "pest"]
        return {
            "command": self.command,
            "shell": self.shell,
            "files": self._files.digests(),
            "templates": {target: digest(text) for target, (_, text) in self._templates.items()},
            "json_file": self.json_file,
            "dakota_file": self.dakota_file,
            "stdin": self.stdin,
            "outputs": json.loads(json.dumps([o.settings for o in self._outputs], default=str)),
            "instructions": [digest(repr(items)) for items in instructions],
            "env": {name: digest(value) for name, value in self.env.items()},  # may be secrets
        }

    def received(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """The values that the program really gets, since a narrow PEST field rounds them."""
        values = plain(params)
        rounded = replaced(values, self._fit(values, seed=0)[1])
        return {
            name: given if rounded[name] == values[name] else _like(given, rounded[name])
            for name, given in params.items()
        }

    def _fit(self, values: dict[str, Any], seed: int) -> tuple[dict[str, str], dict[str, float]]:
        """The text for each PEST field, and the floats which those texts stand for."""
        flat = {**dict(leaves(values)), "seed": seed}
        texts = pest_templates.fitted(self._pest.values(), flat)
        return texts, {n: float(text) for n, text in texts.items() if isinstance(flat[n], float)}

    def __call__(self, params: Mapping[str, Any], seed: int = 0) -> Any:
        """Run once. The result is a dict of outputs, or the numbers alone if they have no name."""
        commands, env, inputs = self._prepare(plain(params), int(seed))
        self.runs_directory.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"seed-{seed}-", dir=self.runs_directory))
        self._fill_folder(folder, inputs)
        outcome = self._run(commands, folder, env)
        try:
            outputs = self._read(folder)
        except OutputError as error:
            raise _failure(f"{error} {outcome}", folder, outcome) from None
        if not self.keep:
            shutil.rmtree(folder, ignore_errors=True)
        return outputs

    def write(
        self, params: Mapping[str, Any], folder: str | os.PathLike[str], seed: int = 0
    ) -> list[list[str] | str]:
        """Make `folder` as a run would find it, and return the commands that it would run there."""
        commands, _, inputs = self._prepare(plain(params), int(seed))
        self._fill_folder(Path(folder).resolve(), inputs)
        return commands

    def _run(
        self, commands: list[list[str] | str], folder: Path, env: Mapping[str, str]
    ) -> process.Outcome:
        """Each command in turn, within one timeout. The last one's logs have the usual names."""
        started, left = time.monotonic(), self.timeout
        for number, command in enumerate(commands, 1):
            if isinstance(command, list):
                command[0] = str(folder / command[0])  # matters only where the program is a copy
            outcome = process.run(command, folder, env, self.stdin if number == 1 else None, left)
            if outcome.status != 0:
                which = f"Command {number}, {self.commands[number - 1]!r:.200}, failed. "
                raise _failure(f"{which * (len(commands) > 1)}{outcome}", folder, outcome)
            for log in (process.STDOUT, process.STDERR) if number < len(commands) else ():
                if (folder / log).exists():
                    (folder / log).replace(folder / f"{number}.{log}")
            if self.timeout is not None:
                left = max(self.timeout - (time.monotonic() - started), _LEAST_SECONDS)
        return outcome

    def _fill_folder(self, folder: Path, inputs: Mapping[str, str]) -> None:
        self._files.copy_to(folder)
        for path in (folder / output.file for output in self._outputs):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)  # where case is ignored, OUT.CSV was copied as out.csv
        for name, text in inputs.items():
            write_text(folder / name, text)

    def _prepare(
        self, values: dict[str, Any], seed: int
    ) -> tuple[list[list[str] | str], dict[str, str], dict[str, str]]:
        """The commands, their environment and the text of each input file."""
        if "seed" in values:
            raise ValueError("A parameter is named 'seed', as the run's own seed is. Rename it.")
        fields, rounded = self._fit(values, seed)
        values = replaced(values, rounded)
        filler = Filler({"directory": str(self.directory), **values, "seed": seed})
        lines = zip(self.commands, self._words, strict=True)
        commands = [self._fill_command(filler, line, words) for line, words in lines]
        env = {name: filler.fill(value, f"env {name}") for name, value in self.env.items()}
        inputs = {
            target: self._pest[target].fill(fields)
            if target in self._pest
            else filler.fill(text, source)
            for target, (source, text) in self._templates.items()
        }
        texts = {name: filler.texts[name] for name, _ in leaves(values)}
        if self.json_file:
            inputs[self.json_file] = json.dumps({**values, "seed": seed}, indent=2) + "\n"
        if self.dakota_file:
            responses = [name for output in self._outputs for name in output.names]
            inputs[self.dakota_file] = dakota.parameters_file(texts, responses, seed)
        unused = [name for name in texts if name not in filler.used and name not in fields]
        if unused and not (self.json_file or self.dakota_file):
            raise ValueError(
                f"The parameter {unused[0]!r} never reaches the program. Put {{{unused[0]}}} in "
                "the command or a template, or set json_file or dakota_file."
            )
        return commands, env, inputs

    def _fill_command(self, filler: Filler, line: Line, words: list[str]) -> list[str] | str:
        command: list[str] | str
        if self.shell:
            command = filler.fill(str(line), "The command")
        else:
            command = [words[0], *(a for word in words[1:] for a in filler.arguments(word))]
        # No quoting is safe in every place on a line, and Windows runs batch files in its shell.
        if self.shell or command[0].lower().endswith((".bat", ".cmd")):
            for name in filler.used - {"directory"}:
                if not _SAFE_IN_SHELL.fullmatch(filler.texts[name]):
                    raise ValueError(
                        f"{name} is {filler.texts[name]!r}, which a shell would not take as plain "
                        "text. Pass it through env or a file, or use no shell."
                    )
        return command

    def _read(self, folder: Path) -> Any:
        outputs: dict[str, Any] = {}
        for output in self._outputs:
            found = output.read(folder)
            if UNNAMED in found and len(self._outputs) > 1:
                raise OutputError(f"The numbers in {output.file} have no name. Set its 'names'.")
            for name in found.keys() & outputs.keys():
                raise OutputError(f"{output.file} repeats the output {name!r}. Set its 'names'.")
            outputs |= found
        return outputs[UNNAMED] if list(outputs) == [UNNAMED] else outputs


def _lines(command: Any, commands: Any, shell: Any) -> list[Line]:
    if commands is not None and (
        command is not None or not isinstance(commands, list | tuple) or not commands
    ):
        raise ValueError("commands takes the place of command, as a list like ['./mesh', './run'].")
    for line in commands or [command]:
        if not isinstance(line, str | list | tuple) or not "".join(map(str, line)).strip():
            raise ValueError(f"command is {line!r}, but must be like ['./model', '{{beta}}'].")
        if not isinstance(line, str) and any(isinstance(word, list | tuple) for word in line):
            raise ValueError(f"command is {line!r:.200}. For several in turn, use commands.")
        if not isinstance(shell, bool) or (shell and not isinstance(line, str)):
            raise ValueError(
                "shell must be true or false, and if true the command must be one string."
            )
    return [one if isinstance(one, str) else [*map(str, one)] for one in commands or [command]]


def _check(templates: Any, timeout: Any) -> None:
    if not isinstance(templates, Mapping | None):
        raise ValueError(
            f"templates is {templates!r}, but must be like {{'model.in': 'model.tpl'}}."
        )
    if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
        raise ValueError(f"timeout is {timeout!r}, but must be a positive number of seconds.")


def _like(given: Any, rounded: Any) -> Any:
    """Rounded values in the container that they came in."""
    if not getattr(given, "ndim", 0):
        return rounded
    copied = given.copy()
    copied[:] = list(rounded.values()) if isinstance(rounded, dict) else rounded
    return copied


def _failure(cause: str, folder: Path, outcome: process.Outcome) -> CommandError:
    message = f"{cause} Its files are kept in {folder}{process.last_words(folder)}"
    return CommandError(message, folder, outcome.status)
