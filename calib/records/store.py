"""The SQLite file that holds a study."""

import os
import sqlite3
import tempfile
import time
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from calib.records import locking, schema
from calib.records.runs import OnDisk, Run
from calib.support.errors import StoreError, StoreInUse

MEMORY = ":memory:"


class Store:
    """Runs, and named facts about their study. One process may write while others read."""

    def __init__(self, path: str | os.PathLike[str] | None, *, writing: bool = True) -> None:
        self.path: Path | None = None
        self._writing, self._cleanup = writing, ExitStack()
        self.close = weakref.finalize(self, self._cleanup.close)
        if writing and path == MEMORY:
            return
        self.path = self._file = Path(_new_file() if path is None else path).expanduser().resolve()
        try:
            with _explained("open", self._file):
                if writing:
                    self._lock()
                self._connect()
        except BaseException:
            self.close()
            raise

    def read(self) -> tuple[dict[str, Any], list[Run]]:
        """The facts and the runs, as they stood at one moment."""
        if self.path is None:
            return {}, []
        with _explained("read", self._file):
            try:
                with self._database:
                    self._database.execute("BEGIN")
                    self._revision = schema.pragma(self._database, "data_version")
                    if not schema.pragma(self._database, "page_count"):
                        return {}, []
                    runs = list(schema.read_runs(self._database, self._shelf))
                    return schema.read_facts(self._database), runs
            except sqlite3.DatabaseError as error:
                if not schema.is_damage(error):
                    raise
            return self._recover()

    def glance(self, names: Iterable[str]) -> tuple[dict[str, Any], Counter[tuple[str, str]]]:
        """Some facts, and how many runs have each kind and status. No outputs are read."""
        with _explained("read", self._file), self._database:
            self._database.execute("BEGIN")
            counts = Counter(self._database.execute("SELECT kind, status FROM runs"))
            return schema.read_facts(self._database, names), counts

    def write(self, runs: Sequence[Run] = (), facts: Mapping[str, Any] | None = None) -> list[Run]:
        """Put runs and facts on disk, all or none. Returns the runs, with large outputs left there.

        Some cluster disks lock only within a node. So nothing is written if anyone else has
        written since `read`, whoever holds the lock.
        """
        if not self.close.alive:
            raise StoreError("The study is closed. Make a new Study with the same store to go on.")
        if self.path is None:
            return list(runs)
        with _explained("write", self._file), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            if self.is_overtaken():
                raise StoreError(
                    f"Another study has written to {self.path}, perhaps from another machine, so "
                    "this one has stopped. No run is lost. Let only one study use a store."
                )
            schema.upgrade(self._database, self._shelf)
            schema.write_facts(self._database, facts or {})
            return [schema.write_run(self._database, run, self._shelf) for run in runs]

    def is_overtaken(self) -> bool:
        """Whether anyone else has written since `read`."""
        if self.path is None:
            return False
        with _explained("read", self._file):
            return schema.pragma(self._database, "data_version") != self._revision

    def _shelf(self, number: int, checksum: int) -> OnDisk:
        return OnDisk(partial(_outputs, self._file, number, checksum))

    def _lock(self) -> None:
        path = self._file
        if path.is_dir():
            raise StoreError(f"{path} is a folder. Name a file, such as {path / 'study.calib'}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if (lock := locking.acquire(path, patience=0.25)) is None:  # outwaits a call to in_use
            raise StoreInUse(
                f"{path} is in use by another study, and only one may write to it. Stop or "
                "close() that one, or use another store. calib.load can read it meanwhile."
            )
        self._cleanup.callback(lock.close)

    def _connect(self) -> None:
        path = self._file
        if not self._writing and not path.is_file():
            raise FileNotFoundError(f"There is no stored study at {path}.")
        self._database = database = self._cleanup.enter_context(closing(_connection(path)))
        database.execute("PRAGMA writable_schema = ON")  # so that a damaged file is still known
        with database:
            database.execute("BEGIN")
            application, version, pages, self._revision = (
                schema.pragma(database, name)
                for name in ("application_id", "user_version", "page_count", "data_version")
            )
        database.execute("PRAGMA writable_schema = OFF")
        if application != schema.APPLICATION_ID and pages:
            raise StoreError(f"{path} is not a calib study, and was left as it is. Check the path.")
        if version > schema.FORMAT_VERSION:
            raise StoreError(
                f"{path} has store format {version}, and this calib reads up to "
                f"{schema.FORMAT_VERSION}. Upgrade calib."
            )

    def _recover(self) -> tuple[dict[str, Any], list[Run]]:
        """A writer starts a sound file with what is left, and keeps the damaged one beside it."""
        facts, runs = schema.salvage(self._database)
        whole = sum(run.status != "pending" for run in runs)
        if "parameters" not in facts and not (self._writing and whole):
            raise schema.damage()
        note = f"{_damage(self._file)} {whole} finished runs were recovered from it."
        facts |= {"verdict": None, "progress": {"state": {}, "plan": None}}
        facts["notes"] = [*facts.get("notes", []), note]
        if self._writing:
            self._database.close()
            self._file.rename(f"{self._file}-damaged-{time.strftime('%Y%m%d-%H%M%S')}")
            self._connect()
            runs = self.write(runs, facts)
        return facts, runs


def _connection(path: Path) -> sqlite3.Connection:
    # A rollback journal, unlike a write-ahead log, works on a cluster's shared disk and leaves the
    # whole study in one file.
    return sqlite3.connect(path, timeout=120, check_same_thread=False)


def _outputs(path: Path, number: int, checksum: int) -> Any:
    outputs = None
    if path.is_file():
        with _explained("read", path), closing(_connection(path)) as database:
            outputs = schema.read_outputs(database, number, checksum)
    if outputs is None:
        raise StoreError(
            f"The outputs of run {number} are large, so they were left in {path}, which has since "
            "been moved or changed. Load the study again from where it is now."
        )
    return outputs


def _damage(path: Path) -> str:
    return (
        f"{path.name} is damaged, as when it is copied in part, or during a write or after a kill "
        f"without its file {path.name}-journal. If the original is there, calib.load it, which "
        "mends it, and copy it again."
    )


@contextmanager
def _explained(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise
    except (sqlite3.Error, OSError) as error:
        remedy = "Check that the path names a calib study, in a folder that you may use."
        if schema.is_damage(error):
            remedy = _damage(path)
        elif action == "write":
            remedy = "Earlier runs are safe. Check that the disk has room, then repeat the call."
        raise StoreError(f"Cannot {action} the store {path}: {error}. {remedy}") from error


def _new_file() -> str:
    folder = Path("calib-runs")
    folder.mkdir(exist_ok=True)
    handle, name = tempfile.mkstemp(".calib", time.strftime("%Y-%m-%d-%H%M%S-"), folder)
    os.close(handle)
    return name
