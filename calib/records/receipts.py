"""A run's outputs in a file of their own, written by the process that made the run.

A receipt needs no lock and no driver. Its name says which run it answers, and it is either whole or
ignored, so whoever is about to make a run can first look whether that has been done.
"""

import hashlib
import os
import secrets
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from calib.support import plain


def name(*identity: Any) -> str:
    """A file name that differs whenever the plain data in `identity` do."""
    return hashlib.sha256(plain.as_bytes(plain.encode(identity))).hexdigest()[:24]


def write(path: Path, outputs: Any, seconds: float | None) -> None:
    """Put the outputs on disk, if this process can reach the folder and it has room."""
    partial = path.with_name(f".{secrets.token_hex(8)}")
    try:
        with partial.open("xb") as file:
            data = plain.as_bytes(plain.encode([outputs, seconds]))
            file.write(_checksum(data))
            file.write(data)
        partial.replace(path)  # before the slow part, so that a kill during it loses nothing
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    except OSError:
        discard(partial)


def read(path: Path | None) -> tuple[Any, float | None] | None:
    """The outputs and the seconds that they took, or None if there is no whole receipt."""
    if path is None:
        return None
    try:
        with path.open("rb") as file:
            checksum, data = file.read(4), file.read()
    except OSError:
        return None
    return tuple(plain.loads(data)) if data and checksum == _checksum(data) else None


def discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)
