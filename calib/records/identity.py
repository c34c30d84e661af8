"""What can be seen of a simulator without running it.

This never shows that it is the same: only its outputs can (`reproducing.py`). It says when to look
again in mid-study, and what to name when something has changed.
"""

import ast
import functools
import hashlib
import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

from calib.support import plain

Fingerprint = dict[str, Any]


def fingerprint(simulator: Any) -> Fingerprint:
    """What the simulator says of itself; or else digests of its source, and its bound numbers."""
    if describes_itself(simulator):
        return plain.copy({"class": type(simulator).__name__, **simulator.fingerprint()})
    if isinstance(simulator, functools.partial):  # text is left out, as it may be a secret
        numbers = {k: v for k, v in simulator.keywords.items() if isinstance(v, int | float)}
        return fingerprint(simulator.func) | {"settings": numbers}
    owner = inspect.unwrap(simulator) if inspect.isroutine(simulator) else type(simulator)
    helpers: dict[str, str] = {}
    _add_helpers(owner, helpers)
    return {"source": _digest(owner), "functions": helpers}


def describes_itself(simulator: Any) -> bool:
    stated = inspect.getattr_static(simulator, "fingerprint", None) is not None
    return stated and not inspect.isclass(simulator) and callable(simulator.fingerprint)


def changes(before: Fingerprint | None, now: Fingerprint | None) -> list[str]:
    """The names of the parts that both have, and that differ."""
    return list(_changes(before or {}, now or {}))


def _changes(before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    for name in sorted(before.keys() & now.keys(), key=str):
        if isinstance(before[name], dict) and isinstance(now[name], dict):
            yield from _changes(before[name], now[name])
        elif plain.dumps(before[name]) != plain.dumps(now[name]):
            yield str(name)


def _add_helpers(function: Any, found: dict[str, str]) -> None:
    """The functions and classes of its own module that a function names, and so on from those."""
    for name in getattr(getattr(function, "__code__", None), "co_names", ()):
        helper = getattr(function, "__globals__", {}).get(name)
        is_code = inspect.isfunction(helper) or inspect.isclass(helper)
        if is_code and name not in found and helper.__module__ == function.__module__:
            found[name] = _digest(helper)
            _add_helpers(helper, found)


def _digest(owner: Any) -> str:
    """Of the source, apart from comments and layout. A lambda's would be the whole calling line."""
    text = getattr(owner, "__name__", "")
    try:
        if text != "<lambda>":
            text = ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(owner))))
    except (OSError, TypeError, SyntaxError):  # typed at a prompt, or compiled
        pass
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]
