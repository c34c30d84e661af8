"""Kernels work where Numba has nowhere to keep its cache."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

# Permissions do not bind the superuser, so the probe that Numba makes of each folder is refused.
PROGRAM = """
import importlib, pkgutil, tempfile
import numba, simulators, surrogates

def refuse(*arguments, **options):
    raise PermissionError("read-only file system")

tempfile.TemporaryFile = refuse
try:
    numba.njit(cache=True)(pkgutil.get_data)
except RuntimeError:
    print("no cache")
for package in simulators, surrogates:
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)

from simulators._compiled import compiled
from calendar import isleap
print(compiled()(isleap)(2024))
"""


def test_every_simulator_imports_and_kernels_run_without_a_writable_folder():
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=ROOT, capture_output=True, text=True, check=False
    )
    assert done.stdout.splitlines() == ["no cache", "True"], done.stderr
