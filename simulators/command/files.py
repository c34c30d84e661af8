"""The user's files that a run needs: finding, copying and hashing them."""

import hashlib
import os
import shlex
import shutil
import stat
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

RUNS = "calib-runs"
_NEVER_COPIED = (RUNS, "*.calib", "*.calib[-.]*", "__pycache__", ".git")
_SCRIPTS = {".py", ".r", ".jl", ".sh", ".m", ".jar", ".js", ".pl", ".rb", ".lua", ".ps1"}


def inside(name: object, role: str) -> str:
    """A path within the run's folder, in one spelling."""
    path = Path(os.path.normpath(name)) if isinstance(name, str | os.PathLike) else None
    if path is None or _leaves(path) or not path.name:
        raise ValueError(f"{role} is {name!r}, but must be a path inside the run's folder.")
    return path.as_posix()


def _leaves(path: Path) -> bool:
    return bool(path.anchor) or ".." in path.parts


def existing(directory: Path, name: str) -> Path:
    path = directory / name
    if not path.exists():
        raise FileNotFoundError(f"There is no {path}. Relative paths start from {directory}.")
    return path


def read_text(directory: Path, name: str) -> str:
    """Text that `write_text` turns back into the same bytes, whatever its encoding."""
    return existing(directory, name).read_bytes().decode(errors="surrogateescape")


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(errors="surrogateescape"))


def digest(source: Path | str) -> str:
    if isinstance(source, str):
        return hashlib.sha256(source.encode(errors="surrogateescape")).hexdigest()
    with source.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def split(line: str) -> list[str]:
    """Words as a shell would split them, but with backslashes kept, for Windows paths."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    try:
        return list(lexer)
    except ValueError:
        raise ValueError(f"The command {line!r} opens a quote that is never closed.") from None


class Files:
    """`copies` maps a path in the run's folder to its source; `programs` stay where they are."""

    def __init__(self, directory: Path, copy: Sequence[str], made: Collection[str], runs: Path):
        self.directory, self.made, self.runs = directory, made, runs
        self.copies: dict[str, Path] = {}
        self.programs: dict[str, Path] = {}
        self._digests: dict[tuple[Path, int, int, int], str] = {}
        for name in copy:
            source, relative = existing(directory, name), Path(os.path.normpath(name))
            self.copies.update(
                self._walk(source, Path(source.name) if _leaves(relative) else relative)
            )

    def _walk(self, source: Path, target: Path) -> Iterator[tuple[str, Path]]:
        # What a run makes is left out, so that the output of an earlier one is never read as new.
        if target.as_posix() in self.made or source == self.runs or not source.exists():
            return
        yield target.as_posix(), source
        for child in sorted(source.iterdir()) if source.is_dir() else ():
            is_report = child.suffix == ".html" and child.with_suffix(".calib").exists()
            if not is_report and not any(fnmatch(child.name, one) for one in _NEVER_COPIED):
                yield from self._walk(child, target / child.name)

    def program(self, word: str, search_path: str | None) -> str:
        """The program to start: beside the user's files if it is there, or else on the PATH."""
        local = self.directory / word
        suffixes = os.environ.get("PATHEXT", "").split(";") if os.name == "nt" else []
        places = [f"{local}{suffix}" for suffix in ("", *suffixes)]
        if Path(word).name == word:
            places.append(word)
        found = next(
            filter(None, (shutil.which(place, path=search_path) for place in places)), None
        )
        if found is None and os.path.isfile(local):  # noqa: PTH113
            raise PermissionError(
                f"{local} is not executable. Use chmod +x, or name its interpreter."
            )
        if found is None:
            raise FileNotFoundError(
                f"There is no program {word!r} in {self.directory} or on the PATH. Give the "
                "program and each argument as items of a list; shell syntax needs shell=True."
            )
        self.programs[Path(word).name] = path = Path(found).absolute()
        return next((name for name, source in self.copies.items() if source == path), str(path))

    def argument(self, word: str, in_shell: bool = False) -> str:
        """Make a word that names one of the user's files mean that file in the run's folder too."""
        source, relative = self.directory / word, Path(os.path.normpath(word))
        if not os.path.isfile(source) or relative.as_posix() in (*self.made, *self.copies):  # noqa: PTH113
            return word
        is_program = source.suffix.lower() in _SCRIPTS or (in_shell and os.access(source, os.X_OK))
        if not _leaves(relative) and (in_shell or not is_program):
            self.copies[relative.as_posix()] = source
            return word
        if is_program:  # run in place, where it finds the modules beside it
            self.programs[source.name] = source
        return str(source)

    def copy_to(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, source in self.copies.items():
            target = folder / name
            if source.is_relative_to(folder):  # an earlier copy is not copied into itself
                continue
            (target if source.is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
            if source.is_file():
                shutil.copy(source, target)
                target.chmod(target.stat().st_mode | stat.S_IWUSR)

    def digests(self) -> dict[str, str]:
        named = {**self.programs, **self.copies}
        return {name: self._digest(path) for name, path in named.items() if path.is_file()}

    def _digest(self, path: Path) -> str:
        """A study asks between runs, so a file is read again only once it has been touched."""
        found = path.stat()
        key = path, found.st_size, found.st_mtime_ns, found.st_ctime_ns
        if key not in self._digests:
            self._digests[key] = digest(path)
        return self._digests[key]
