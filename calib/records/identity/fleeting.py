"""Values that an unchanged script makes anew each time it starts."""

import datetime
import os
import re
import time
from pathlib import PurePath
from typing import Any

import psutil

_STAMP = re.compile(r"(20\d\d)[-_./]?(\d\d)[-_./]?(\d\d)([-_. T/]{0,2}\d\d[-_.:h]?\d\d)?")
_EPOCH_SECONDS = re.compile(r"(?<!\d)\d{10}")
_TEMPORARY = re.compile(r"(?<![^/\\])tmp[a-z0-9_]{8}(?!\w)")  # as `tempfile` names them
_LONGEST_NAME = 500
_SLACK_SECONDS = 5.0  # the system knows a process's start only roughly


def is_fleeting(value: Any) -> bool:
    """Whether this is a time since the process began, a name stamped with one, or scratch."""
    if isinstance(value, datetime.datetime):
        since = datetime.datetime.fromtimestamp(_began(), value.tzinfo)
        return since <= value <= datetime.datetime.now(value.tzinfo)
    if isinstance(value, int | float):
        return value > 1e9 and _began() <= value <= time.time()
    if not isinstance(value, str | PurePath) or len(text := str(value)) > _LONGEST_NAME:
        return False
    counted = any(is_fleeting(int(digits)) for digits in _EPOCH_SECONDS.findall(text))
    return counted or _is_dated(text) or _TEMPORARY.search(text) is not None


def without_inherited(mapping: dict[Any, Any]) -> dict[Any, Any]:
    """Of a copy of the environment, only what the script set: each shell and job has its own."""
    if "PATH" not in mapping or 2 * len(mapping.keys() & os.environ.keys()) <= len(os.environ):
        return mapping
    return {name: value for name, value in mapping.items() if os.environ.get(name) != value}


def _is_dated(text: str) -> bool:
    """A date with no time of day is a stamp only in a folder's name: elsewhere it may be data."""
    for year, month, day, hour in _STAMP.findall(text):
        for clock in (time.localtime, time.gmtime):
            first, last = (clock(moment)[:3] for moment in (_began(), time.time()))
            if first <= (int(year), int(month), int(day)) <= last and (hour or os.path.isdir(text)):  # noqa: PTH112
                return True
    return False


def _began() -> float:
    return psutil.Process().create_time() - _SLACK_SECONDS
