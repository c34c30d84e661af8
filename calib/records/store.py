"""The SQLite file that holds a study. docs/store.md gives the format."""

import os
import sqlite3
import tempfile
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from calib.records.runs import Run
from calib.support import plain
from calib.support.errors import StoreError

FORMAT_VERSION = 1
MEMORY = ":memory:"

_APPLICATION_ID = int.from_bytes(b"CALB")
_COLUMNS = [field.name for field in fields(Run)]
_ENCODED = ("params", "outputs")
_SCHEMA = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, params TEXT NOT NULL, seed INTEGER NOT NULL, kind TEXT NOT NULL,
    status TEXT NOT NULL, outputs TEXT NOT NULL, failure TEXT, condition_met INTEGER NOT NULL,
    objective REAL, seconds REAL
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Store:
    """Runs, and named facts about their study. One process may write while others read."""

    def __init__(self, path: str | os.PathLike[str] | None, *, writing: bool = True) -> None:
        self.path: Path | None = None
        cleanup = ExitStack()
        self.close = weakref.finalize(self, cleanup.close)
        if writing and path == MEMORY:
            return
        self.path = Path(_new_file() if path is None else path).expanduser().resolve()
        try:
            with self._explained("open"):
                if writing:
                    self._lock(self.path, cleanup)
                self._connect(self.path, writing, cleanup)
        except BaseException:
            self.close()
            raise

    def read(self) -> tuple[dict[str, Any], list[Run]]:
        """The facts and the runs, as they stood at one moment."""
        if self.path is None:
            return {}, []
        with self._explained("read"):
            with self._database:
                self._database.execute("BEGIN")
                facts = self._database.execute("SELECT name, value FROM facts").fetchall()
                query = f"SELECT {', '.join(_COLUMNS)} FROM runs ORDER BY id"
                rows = self._database.execute(query).fetchall()
            return {name: plain.loads(text) for name, text in facts}, [_run(row) for row in rows]

    def write(self, runs: Sequence[Run] = (), facts: Mapping[str, Any] | None = None) -> None:
        """Put runs and facts on disk, all or none."""
        if not self.close.alive:
            raise StoreError("The study is closed. Make a new Study with the same store to go on.")
        if self.path is None:
            return
        rows = [_row(run) for run in runs]
        texts = [(name, plain.dumps(value)) for name, value in (facts or {}).items()]
        insert = (
            f"REPLACE INTO runs ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
        )
        with self._explained("write"), self._database:
            self._database.executemany(insert, rows)
            self._database.executemany("REPLACE INTO facts VALUES (?, ?)", texts)

    def _lock(self, path: Path, cleanup: ExitStack) -> None:
        # The operating system drops the lock with its process, so none is ever stale.
        if path.is_dir():
            raise StoreError(f"{path} is a folder. Name a file, such as {path / 'study.calib'}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            cleanup.enter_context(_lock_of(path, patience=0.25))  # outwaits a call to in_use
        except Timeout:
            raise StoreError(
                f"{path} is in use by another study, and only one may write to it. Stop or "
                "close() that one, or use another store. calib.load can read it meanwhile."
            ) from None

    def _connect(self, path: Path, writing: bool, cleanup: ExitStack) -> None:
        if not writing and not path.is_file():
            raise FileNotFoundError(f"There is no stored study at {path}.")
        # A rollback journal, unlike a write-ahead log, works on a cluster's shared disk and
        # leaves the whole study in one file.
        self._database = sqlite3.connect(path, timeout=120, check_same_thread=False)
        cleanup.callback(self._database.close)
        application, version, pages = (
            self._database.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "page_count")
        )
        if writing and pages == 0:
            self._database.executescript(_SCHEMA)
        elif application != _APPLICATION_ID:
            raise StoreError(f"{path} is not a calib study, and was left as it is. Check the path.")
        elif version > FORMAT_VERSION:
            raise StoreError(
                f"{path} has store format {version}, and this calib reads up to {FORMAT_VERSION}. "
                "Upgrade calib."
            )

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise
        except (sqlite3.Error, OSError) as error:
            remedy = (
                "Earlier runs are safe. Check that the disk has room, then repeat the call."
                if action == "write"
                else "Check that the path names a calib study, in a folder that you may use."
            )
            raise StoreError(f"Cannot {action} the store {self.path}: {error}. {remedy}") from error


def in_use(path: Path) -> bool:
    """Whether a study is writing to the store now."""
    lock = _lock_of(path, patience=0)
    if not Path(lock.lock_file).exists():
        return False
    try:
        with lock:
            return False
    except Timeout:
        return True
    except OSError:  # a folder that this user may only read
        return False


def _lock_of(path: Path, patience: float) -> FileLock:
    return FileLock(path.with_name(f".{path.name}.lock"), timeout=patience, thread_local=False)


def _new_file() -> str:
    folder = Path("calib-runs")
    folder.mkdir(exist_ok=True)
    handle, name = tempfile.mkstemp(".calib", time.strftime("%Y-%m-%d-%H%M%S-"), folder)
    os.close(handle)
    return name


def _row(run: Run) -> list[Any]:
    values = vars(run) | {name: plain.dumps(getattr(run, name)) for name in _ENCODED}
    return [values[name] for name in _COLUMNS]


def _run(row: Sequence[Any]) -> Run:
    values = dict(zip(_COLUMNS, row, strict=True))
    values |= {name: plain.loads(values[name]) for name in _ENCODED}
    values["condition_met"] = bool(values["condition_met"])
    return Run(**values)
