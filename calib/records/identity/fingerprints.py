"""A simulator's fingerprint: plain data that changes when the simulator does.

That of a Python simulator holds its `source`, the `code` that it calls and the `values` that it
reads. The last two are compared only by the names that both fingerprints have.
"""

import argparse
import dataclasses
import functools
import inspect
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from calib.records.identity import code
from calib.records.identity.fleeting import without_inherited
from calib.records.identity.values import digest, is_plain, marks
from calib.support import plain

Fingerprint = dict[str, Any]

_VARIES = "varies"  # in place of a counter, log or cache that the simulator itself changes
_MOST_KEYS = 100  # of a dict whose entries are told apart
_MOST_DEPTH = 12


def fingerprint(simulator: Any) -> Fingerprint:
    """What the simulator says of itself, or else its source and all that it reads."""
    if _describes_itself(simulator):
        return plain.copy({"class": type(simulator).__name__, **simulator.fingerprint()})
    if isinstance(simulator, functools.partial):
        bound = _arguments(simulator)
        own, added = fingerprint(simulator.func), reach(bound)
        merged = {part: _part(own, part) | found for part, found in added.items()}
        return own | merged | {"arguments": sorted(bound)}
    walk = _Walk()
    walk.enter("", simulator, set(), 0)
    return {"source": digest(code.source(inspect.unwrap(simulator))), **walk.found}


def reach(named: dict[str, Any]) -> Fingerprint:
    """The `code` and `values` that some named objects hold, call and read."""
    walk = _Walk()
    for name, value in named.items():
        walk.visit(name, value, set(), 0)
    return walk.found


def differences(stored: Fingerprint, now: Fingerprint, budgets: tuple[Any, Any]) -> list[str]:
    """A clause for each thing that has changed, but for the study's own budget, then and now."""
    found = [
        "its source differs"
        if name == "source"
        else f"its {name} was {stored.get(name)!r:.200} and is now {now.get(name)!r:.200}"
        for name in sorted(stored.keys() | now.keys())
        if _differ(stored.get(name), now.get(name))
        if not (_part(stored, name) or _part(now, name))
    ]
    for part in ("code", "values"):
        for name, was, value in _changed(stored, now, part):
            if "budget" in name.lower() and (was, value) == budgets:
                continue
            shown = not isinstance(was, str) and not isinstance(value, str)
            found.append(f"{name} was {was} and is now {value}" if shown else f"{name} differs")
    return found


def settled(identity: Fingerprint, simulator: Any) -> Fingerprint:
    """The fingerprint, excusing the values that have changed since it was taken."""
    if not _part(identity, "values"):
        return identity
    changed = _changed(identity, fingerprint(simulator), "values")
    return _excusing(identity, [name for name, _, _ in changed])


def renewed(stored: Fingerprint | None, now: Fingerprint) -> Fingerprint:
    """The present fingerprint, excusing the values that the stored one does."""
    values = _part(stored, "values")
    return _excusing(now, [name for name, mark in values.items() if mark == _VARIES])


class _Walk:
    """Follows names from a simulator through the user's own functions, objects and modules."""

    def __init__(self) -> None:
        self.found: Fingerprint = {"code": {}, "values": {}}
        self._seen: set[tuple[int, str | None]] = set()

    def visit(self, name: str, value: Any, attributes: set[str], depth: int) -> None:
        """Note `value`, of which the code that names it may read these `attributes`."""
        if depth <= _MOST_DEPTH:
            with suppress(Exception):  # an object that cannot be looked into counts for nothing
                self._note(name, value, attributes, depth)

    def _note(self, name: str, value: Any, attributes: set[str], depth: int) -> None:
        if isinstance(value, tuple) and hasattr(value, "_asdict"):
            value = value._asdict()
        if isinstance(value, dict):
            value = without_inherited(value)
        if isinstance(value, dict) and _has_few_names(value):
            self.found["values"] |= marks(name, sorted(value))
            for key, item in list(value.items()):
                self.visit(f"{name}[{key!r}]", item, attributes, depth + 1)
        elif is_plain(value):
            self.found["values"] |= marks(name, value)
        elif _describes_itself(value):
            self.found["code"][name] = digest(plain.dumps(value.fingerprint()))
        elif isinstance(value, functools.partial):
            self.visit(name, value.func, attributes, depth + 1)
            for key, item in _arguments(value).items():
                self.visit(f"{name}'s {key}", item, attributes, depth + 1)
        elif (function := _function(value)) and not code.is_installed(function):
            self.found["code"][name] = digest(code.source(function))
            self.enter(name, value, attributes, depth)
        elif inspect.isroutine(value) or isinstance(value, np.ufunc):
            self.found["code"][name] = getattr(value, "__name__", "")  # a library's may be upgraded
        else:
            self.enter(name, value, attributes, depth)

    def enter(self, name: str, value: Any, attributes: set[str], depth: int) -> None:
        """Visit what a function reads, or the members of an object."""
        prefix = f"{name}." if name else ""
        if inspect.ismethod(value):
            self.enter(name, value.__self__, attributes, depth)
        if (function := _function(value)) is None:
            for attribute, member in _members(value, attributes):
                if self._is_new(value, attribute):
                    self.visit(prefix + attribute, member, attributes, depth + 1)
        elif self._is_new(function, None):
            variables, read = code.reads(function)
            for variable, held in variables.items():
                self.visit(prefix + variable, held, read, depth + 1)

    def _is_new(self, holder: Any, attribute: str | None) -> bool:
        size = len(self._seen)
        self._seen.add((id(holder), attribute))
        return len(self._seen) > size


def _describes_itself(value: Any) -> bool:
    stated = inspect.getattr_static(value, "fingerprint", None) is not None
    return stated and callable(value) and not inspect.isclass(value) and callable(value.fingerprint)


def _arguments(partial: functools.partial[Any]) -> dict[str, Any]:
    bound = [*enumerate(partial.args), *partial.keywords.items()]
    return {f"argument {name}": value for name, value in bound}


def _has_few_names(value: dict[Any, Any]) -> bool:
    return len(value) <= _MOST_KEYS and all(isinstance(key, str) for key in list(value))


def _function(value: Any) -> FunctionType | None:
    """The Python function behind a method, a property, a cache or a compiled kernel."""
    if inspect.ismethod(value):
        return _function(value.__func__)
    if isinstance(value, property | functools.cached_property):
        return _function(value.fget if isinstance(value, property) else value.func)
    wraps = inspect.getattr_static(value, "__wrapped__", None) and not inspect.isclass(value)
    if inspect.isfunction(value) and not (wraps and code.is_installed(value)):
        return value
    return _function(value.__wrapped__) if wraps else None


def _members(holder: Any, attributes: set[str]) -> Iterator[tuple[str, Any]]:
    """Those of an object's members that the code around it, or its own methods, may read."""
    kind = holder if inspect.isclass(holder) or inspect.ismodule(holder) else type(holder)
    if code.is_installed(kind) and kind not in (SimpleNamespace, argparse.Namespace):
        return
    wanted = attributes | {"__init__", "__call__"}
    if dataclasses.is_dataclass(kind):
        wanted |= {field.name for field in dataclasses.fields(kind)}
    for base in kind.__mro__ if inspect.isclass(kind) else ():
        methods = () if code.is_installed(base) else map(_function, vars(base).values())
        wanted = wanted.union(*(code.reads(method)[1] for method in methods if method))
    for attribute in sorted(wanted):
        member = inspect.getattr_static(holder, attribute, holder)
        if inspect.ismemberdescriptor(member):  # a slot
            member = getattr(holder, attribute, holder)
        if member is not holder:
            yield attribute, member


def _part(identity: Fingerprint | None, part: str) -> dict[str, Any]:
    found = (identity or {}).get(part)
    return found if part in ("code", "values") and isinstance(found, dict) else {}


def _excusing(identity: Fingerprint, names: list[str]) -> Fingerprint:
    excused = dict.fromkeys(names, _VARIES)
    return identity | {"values": _part(identity, "values") | excused} if names else identity


def _changed(one: Fingerprint, other: Fingerprint, part: str) -> Iterator[tuple[str, Any, Any]]:
    before, after = _part(one, part), _part(other, part)
    for name in sorted(before.keys() & after.keys()):
        if before[name] != _VARIES and _differ(before[name], after[name]):
            yield name, before[name], after[name]


def _differ(one: Any, other: Any) -> bool:
    return plain.dumps(one) != plain.dumps(other)
