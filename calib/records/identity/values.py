"""Plain data in a few characters, which differ when the data do."""

import datetime
import hashlib
import json
import os
import re
from enum import Enum
from numbers import Number
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from calib.records.identity.fleeting import is_fleeting

_SCALARS = Number | np.generic | bytes | range | datetime.date | datetime.timedelta | Enum
_PLAIN = _SCALARS | str | PurePath | tuple | list | dict | set | frozenset | None
_TABLES = np.ndarray | pd.DataFrame | pd.Series | pd.Index
_SECRET = re.compile(r"(?i)(password|passwd|secret|token|(api|access|secret)_?key)\W*$")
_MOST_ENTRIES = 2**24  # of an array; a larger one is sampled evenly


def is_plain(value: Any) -> bool:
    return isinstance(value, _PLAIN | _TABLES)


def marks(name: str, value: Any) -> dict[str, Any]:
    """A number as it is, and other data as a digest, since text may be a secret.

    Folders differ between machines and scratch paths between sessions, so an absolute path counts
    only by the name of its file, if there is one. A password does not count at all, as a weak one
    can be found from its digest.
    """
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, str | PurePath) and Path(value).is_absolute():
        return marks(name, Path(value).name) if os.path.isfile(value) else {}  # noqa: PTH113
    if is_fleeting(value) or (isinstance(value, str | bytes) and _SECRET.search(name)):
        return {}
    if value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**64):
        return {name: value}
    try:
        content = sorted(value.items(), key=_key) if isinstance(value, dict) else value
        return {name: digest(json.dumps(content, default=_simpler, skipkeys=True))}
    except (ValueError, RecursionError):  # it holds itself
        return {}


def digest(content: str | bytes) -> str:
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:12]


def _key(item: tuple[Any, Any]) -> str:
    return repr(item[0])


def _simpler(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return list(value.items())
    if isinstance(value, pd.Series):
        return value.index, value.to_numpy()
    if isinstance(value, pd.Index):
        return value.to_numpy()
    if isinstance(value, np.ndarray):
        array, step = np.asarray(value), 1 + value.size // _MOST_ENTRIES
        # NumPy's `flat` corrupts strings of variable width.
        entries = array.ravel()[::step] if value.dtype.hasobject else array.flat[::step]
        return value.shape, entries.tolist() if value.dtype.hasobject else digest(entries.tobytes())
    if isinstance(value, set | frozenset):
        return sorted(json.dumps(item, default=_simpler) for item in list(value))
    return str(value) if isinstance(value, _SCALARS | PurePath) else type(value).__name__
