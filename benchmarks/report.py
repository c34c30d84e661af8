"""How often the report's verdict is right: `python -m benchmarks.report`."""

import argparse
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

import calib
from calib.report import Evidence, findings
from calib.support.arrays import Array

_NOISE = 0.1


@dataclass(frozen=True)
class Wave:
    """A sum of cosines with noise that has `memory`. The parameter `idle` does nothing."""

    length: int
    memory: float = 0.0

    def __call__(self, params: dict[str, Any], seed: int) -> Array:
        rng, where = np.random.default_rng(seed), np.linspace(0, np.pi, self.length)
        noise = rng.normal(0, _NOISE, self.length)
        for at in range(1, self.length if self.memory else 0):
            noise[at] = self.memory * noise[at - 1] + np.sqrt(1 - self.memory**2) * noise[at]
        return np.sinh(params["x"]) @ np.cos(np.outer(range(len(params["x"])), where)) + noise


def fit(model: Wave, size: int, budget: int, seed: int, misfit: float = 0.0) -> calib.Result:
    """A calibration to one run, plus a wave of `misfit` times the noise that none can follow."""
    truth = np.random.default_rng(seed).uniform(-0.7, 0.7, size)
    extra = misfit * _NOISE * np.sqrt(2) * np.cos(np.linspace(0, (size + 3) * np.pi, model.length))
    return calib.calibrate(
        model,
        {"x": calib.Real(-1, 1, size=size), "idle": (0, 1)},
        model({"x": truth}, 2**31 + seed) + extra,
        budget=budget,
        seed=seed,
        store=":memory:",
        progress=False,
    )


def verdicts(count: int) -> None:
    cases = {
        "right model": (Wave(30), 0.0),
        "right model, correlated noise": (Wave(30, 0.8), 0.0),
        "misfit as large as the noise": (Wave(30), 1.0),
        "misfit three times the noise": (Wave(30), 3.0),
    }
    for name, (model, misfit) in cases.items():
        answers: dict[str, Counter[str]] = {"floor": Counter(), "runs": Counter()}
        flagged = 0
        for seed in range(count):
            evidence = Evidence(fit(model, 2, 60, seed, misfit))
            found = findings(evidence)
            for topic, counter in answers.items():
                counter[found[topic].answer] += 1
            table = evidence.parameters
            flagged += list(table.index[table["undetermined"]]) == ["idle"]
        print(f"{name}: idle alone is undetermined in {flagged} of {count}")
        for topic, counter in answers.items():
            print(f"  {found[topic].question} {dict(counter.most_common())}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", type=int, default=20)
    verdicts(parser.parse_args().data_sets)
