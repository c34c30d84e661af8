"""Calibrate a compiled C program through a template. Needs a C compiler: `cc`, or set CC."""

import os
import shutil
import subprocess
from pathlib import Path

import calib
from simulators import Command, read_table

HERE = Path(__file__).parent.resolve()
TRUTH = {"contact_rate": 0.45, "infectious_days": 4.0, "reported": 0.3}  # of observations.csv


def compile_program() -> Path:
    compiler = shutil.which(os.environ.get("CC", "cc"))
    if compiler is None:
        raise SystemExit("There is no C compiler called cc. Install one, or name yours in CC.")
    program = Path("calib-runs", "outbreak.exe" if os.name == "nt" else "outbreak").resolve()
    program.parent.mkdir(exist_ok=True)
    subprocess.run([compiler, "-O2", "-o", program, HERE / "outbreak.c", "-lm"], check=True)
    return program


def main() -> None:
    outbreak = Command(
        [str(compile_program()), "settings.txt", "weekly.csv"],
        templates={"settings.txt": str(HERE / "settings.template")},
        outputs={"file": "weekly.csv", "index": "week"},
    )
    observations = read_table(HERE / "observations.csv").set_index("week")
    fit = calib.calibrate(
        outbreak,
        {"contact_rate": (0.2, 1.0), "infectious_days": (2.0, 8.0), "reported": (0.05, 0.8)},
        observed={"cases": observations["cases"], "admissions": observations["admissions"]},
        budget=60,
        seed=1,
    )
    for name, value in fit.best.items():
        print(f"{name:16} fitted {value:6.3f}   true {TRUTH[name]:6.3f}")


if __name__ == "__main__":
    main()
