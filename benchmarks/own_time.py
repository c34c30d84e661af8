"""The toolkit's own time for each run, store included: `python -m benchmarks.own_time`."""

import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np

import calib

# Parameters, outputs, noise, and the run counts that bound each stretch to report.
CASES = [
    (3, 30, 0.05, [0, 200]),
    (10, 100, 0.05, [0, 200]),
    (30, 300, 0.05, [0, 200]),
    (30, 300, 0.0, [0, 200]),
    (1000, 1000, 0.05, [0, 200, 1000]),
    (5, 100_000, 0.05, [0, 40]),
    (10, 100, 0.05, [0, 500, 1000, 4500, 5000]),
    (10, 100, 0.0, [0, 500, 1000, 4500, 5000]),
]


def stamps(parameters: int, outputs: int, noise: float, budget: int) -> np.ndarray:
    """The processor time spent outside the simulator, up to each run and at the end."""
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(outputs, parameters)) / np.sqrt(parameters)
    inside, marks = 0.0, []

    def simulator(params: dict[str, np.ndarray], seed: int) -> np.ndarray:
        nonlocal inside
        started = time.process_time()
        marks.append(started - inside)
        values = np.exp(mixing @ params["x"]) + np.random.default_rng(seed).normal(
            0, noise, outputs
        )
        inside += time.process_time() - started
        return values

    observed = np.exp(mixing @ rng.uniform(-0.7, 0.7, parameters)) + rng.normal(0, 0.05, outputs)
    with tempfile.TemporaryDirectory() as folder:
        ranges, store = {"x": calib.Real(-1, 1, size=parameters)}, Path(folder, "timed.calib")
        calib.calibrate(simulator, ranges, observed, budget=budget, store=store, progress=False)
    return np.array([*marks, time.process_time() - inside])


def import_seconds() -> float:
    """For `import calib` and for reaching `calibrate`, which loads the rest."""
    script = "import time; t = time.process_time(); import calib; calib.calibrate\n"
    script += "print(time.process_time() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3))


def main() -> None:
    print(f"import calib, with calib.calibrate: {import_seconds():.2f} s")
    stamps(2, 5, 0.05, 30)  # imports and first calls are not the cost of a run
    print("| Parameters | Outputs | Simulator | Runs | ms a run |\n|--:|--:|---|---|--:|")
    for parameters, outputs, noise, ends in CASES:
        marks = stamps(parameters, outputs, noise, ends[-1])
        kind = "noisy" if noise else "deterministic"
        for first, last in pairwise(ends):
            cost = 1000 * (marks[last] - marks[first]) / (last - first)
            print(
                f"| {parameters} | {outputs} | {kind} | {first + 1}-{last} | {cost:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
