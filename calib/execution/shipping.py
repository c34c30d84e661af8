"""Sending a simulator to another process, and its outputs back."""

import functools
import pickle
import sys
from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

import cloudpickle

from calib.execution.call import Finished
from calib.support import plain
from calib.support.errors import SimulatorError


def pack(simulator: Callable[..., Any]) -> bytes:
    """The simulator as bytes. Lambdas, and functions of a script or notebook, go by value."""
    module = _unimportable_module(simulator)
    if module is not None:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(simulator)
    except Exception as error:
        raise SimulatorError(
            f"The simulator cannot be sent to a worker: {error}. Open files, locks and "
            "connections inside the simulator, not around it."
        ) from error
    finally:
        if module is not None:
            cloudpickle.unregister_pickle_by_value(module)


def unpack(packed: bytes) -> Callable[..., Any]:
    try:
        return pickle.loads(packed)
    except Exception as error:
        raise SimulatorError(
            f"A worker cannot load the simulator: {type(error).__name__}: {error}. Make sure "
            "that the workers can import all that it does."
        ) from error


def sendable(finished: Finished) -> Finished:
    """The run, with outputs that are sure to survive the way back."""
    try:
        pickle.loads(pickle.dumps(finished.outputs))
    except Exception:
        return replace(finished, outputs=plain.copy(finished.outputs))
    return finished


def _unimportable_module(simulator: Any) -> ModuleType | None:
    """The simulator's module, if it was loaded from a file that is not on the path."""
    while isinstance(simulator, functools.partial):
        simulator = simulator.func
    name = getattr(simulator, "__module__", None) or "__main__"
    if name == "__main__" or name in cloudpickle.list_registry_pickle_by_value():
        return None
    return None if _importable(name) else sys.modules.get(name)


def _importable(name: str) -> bool:
    """Whether a new process would find the module. `importlib.util.find_spec` trusts this one."""
    parent, search = name.rpartition(".")[0], None
    if parent:
        search = getattr(sys.modules.get(parent), "__path__", None)
        if not search or not _importable(parent):
            return False
    return any(finder.find_spec(name, search) for finder in sys.meta_path)
