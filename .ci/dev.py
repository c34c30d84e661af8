"""Set up `.venv` if need be, then run the demo, the tests or the static checks in it.

python .ci/dev.py demo | test | check [arguments for the demo or for pytest]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
TOOLS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
# The version that the project is developed and tested with. It has no build for later Pythons.
PINNED = ["torch==2.13.0; python_version < '3.15'"]
TASKS = {
    "demo": (".", [["calib", "demo"]]),
    "test": (".[dev]", [["pytest", "--numprocesses=2", "--dist=worksteal"]]),
    "check": (
        ".[dev]",
        [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
    ),
}


def run(tool: str, *arguments: str) -> None:
    if status := subprocess.run([TOOLS / tool, *arguments], cwd=ROOT, check=False).returncode:
        sys.exit(status)


def install(target: str) -> None:
    wanted, record = (
        f"{PINNED} {(ROOT / 'pyproject.toml').read_text()}",
        ENVIRONMENT / f"installed{target[1:]}.txt",
    )
    if record.exists() and record.read_text() == wanted:
        return
    print(f"Installing calib into {ENVIRONMENT}. This takes a few minutes, once.", flush=True)
    if not list(TOOLS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True)
    run("python", "-m", "pip", "install", "--quiet", *PINNED, "--editable", target)
    record.write_text(wanted)


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    target, commands = TASKS[sys.argv[1]]
    install(target)
    # Tests start hundreds of processes. Under PYTHONDONTWRITEBYTECODE each would compile anew.
    run("python", "-m", "compileall", "-q", "calib", "simulators", "surrogates")
    for command in commands:
        run(*command, *sys.argv[2:])


if __name__ == "__main__":
    main()
