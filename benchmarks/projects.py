"""Two existing projects, run from their own files as the examples describe.

    python -m benchmarks.projects freyberg corridor --seeds 3

Freyberg needs MODFLOW 6's `mf6` on the path, and the corridor SUMO's `sumo` and `od2trips`.
"""

import argparse
import json
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import calib
from benchmarks.common import cached, data_folder
from calib.cli.study_file.recipe import Recipe, opened

RUNS = 50
NOISE_PHI = 36  # what the errors of Freyberg's 36 observations give by themselves
EXAMPLES = Path(__file__).parents[1] / "examples"


def freyberg(seed: int, draws: int) -> dict[str, Any]:
    """The forecasts' bands take up to three more runs for each of `draws`."""
    with _fitted("mf6", ["freyberg-pest"], "freyberg6_run_glm.pst", seed) as (recipe, fit):
        count = len(fit.history.goal.offset)
        phi = count * fit.runs["loss"].to_numpy(float) ** 2
        truth = pd.read_csv("truth.obs_data.csv", index_col=0)["obsval"]
        best = fit.outputs[fit.verdict.runs[0]]
        forecasts = {name: {"best": best[name], "truth": truth[name]} for name in recipe.forecasts}
        if draws:
            bands = fit.forecast(recipe.simulator, draws, outputs=recipe.forecasts).bands()
            for row in bands.itertuples():
                forecasts[row.output] |= {"low": row.low, "high": row.high}
        scores = fit.history.space.encode(fit.best) - 0.5
        return {
            "runs to phi 36": _first(phi <= NOISE_PHI),
            "phi": count * fit.loss**2,
            "largest prior score": float(abs(scores / fit.history.space.spread).max()),
            "forecasts": forecasts,
        }


def corridor(seed: int) -> dict[str, Any]:
    """The error is BO4Mob's: the root mean square error over the mean count."""
    folders = ["bo4mob-traffic/2corridor", EXAMPLES / "sumo_corridor"]
    with _fitted("sumo", folders, "study.toml", seed) as (_, fit):
        counts = fit.history.goal.offset
        relative = np.sqrt(np.mean(counts**2)) / counts.mean()  # a loss is over the counts' RMS
        errors = relative * fit.runs["loss"].to_numpy(float)
        return {
            "runs to 0.05": _first(errors <= 0.05),
            "error": relative * fit.loss,
            "trips": sum(fit.best.values()),
        }


@contextmanager
def _fitted(
    program: str, folders: list[Any], study: str, seed: int
) -> Iterator[tuple[Recipe, calib.Result]]:
    if not shutil.which(program):
        raise SystemExit(f"Put {program} on the path. The example's README says where to get it.")
    with tempfile.TemporaryDirectory() as copy:
        for path in (path for name in folders for path in (data_folder() / name).iterdir()):
            shutil.copyfile(path, Path(copy, path.name))
        with opened(Path(copy, study), budget=RUNS, seed=seed) as recipe:
            yield recipe, calib.calibrate(recipe.simulator, **recipe.study, store=recipe.store)


def _first(reached: np.ndarray) -> int | None:
    return int(reached.argmax()) + 1 if reached.any() else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="+", choices=["freyberg", "corridor"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--draws", type=int, default=0, help="for Freyberg's forecast bands")
    parser.add_argument("--fresh", action="store_true", help="do not use kept results")
    options = parser.parse_args()
    measures = {
        "freyberg": (partial(freyberg, draws=options.draws), f"freyberg-{options.draws}", "phi"),
        "corridor": (corridor, "corridor", "error"),
    }
    for name in options.projects:
        measure, key, headline = measures[name]
        rows = []
        for seed in range(options.seeds):
            rows.append(
                cached(f"projects/{key}/{seed}", partial(measure, seed), fresh=options.fresh)
            )
            print(name, seed, json.dumps(rows[-1]), flush=True)
        print(f"{name}: median {headline} {statistics.median(row[headline] for row in rows):.3g}")


if __name__ == "__main__":
    main()
