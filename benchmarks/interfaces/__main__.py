"""Time everything that a user calls, and print Markdown tables."""

import argparse
import contextlib
import os
import sys
import tempfile
from importlib import import_module

GROUPS = [
    "methods",
    "studies",
    "large",
    "answers",
    "surrogates",
    "simulators",
    "estimators",
    "tables",
    "formats",
    "store",
    "commands",
    "compilation",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    groups = parser.parse_args().only
    # Set before NumPy is loaded, here and in every command that is started.
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    if os.environ.get("CALIB_DATA"):
        os.environ["CALIB_DATA"] = os.path.abspath(os.environ["CALIB_DATA"])  # noqa: PTH100
    from benchmarks.interfaces.timing import cpu_time

    for name in groups:
        group = import_module(f"benchmarks.interfaces.{name}")
        print(f"## {name.capitalize()}\n\n{group.__doc__}\n", flush=True)
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            print(markdown(group.measure()), end="\n\n", flush=True)
    print(f"{cpu_time():.0f} s of CPU time in all.", file=sys.stderr)


def markdown(rows: list[dict[str, str]]) -> str:
    """A table without its empty columns. Those that start with a digit are set to the right."""
    names = [name for name in rows[0] if any(row[name] for row in rows)]
    numeric = [all(row[name][:1].isdigit() for row in rows if row[name]) for name in names]
    rule = "|".join("--:" if right else "---" for right in numeric)
    header, *body = (" | ".join(cells) for cells in [names, *([r[n] for n in names] for r in rows)])
    return "\n".join([f"| {header} |", f"|{rule}|", *(f"| {line} |" for line in body)])


if __name__ == "__main__":
    main()
