"""One writer for a store.

The lock is SQLite's own, on an empty file. The system drops it with its process, and a forked child
does not inherit it, so none is ever stale.
"""

import sqlite3
from pathlib import Path


def acquire(store: Path, patience: float) -> sqlite3.Connection | None:
    """The lock, which is held until it is closed; or None if another has it."""
    lock = sqlite3.connect(_file(store), timeout=patience, check_same_thread=False)
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        lock.close()
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return None
    return lock


def in_use(store: Path) -> bool:
    """Whether a study is writing to the store now."""
    try:
        if not _file(store).exists():
            return False
        if (lock := acquire(store, patience=0)) is None:
            return True
        lock.close()
    except sqlite3.Error:  # a folder that this user may only read
        pass
    return False


def _file(store: Path) -> Path:
    return store.with_name(f".{store.name}.lock")
