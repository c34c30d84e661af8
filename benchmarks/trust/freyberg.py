"""The Freyberg groundwater model of PEST++'s benchmarks: 330 parameters and 36 observations.

The prior is PEST++'s: normal in each parameter's logarithm, about its initial value, with a quarter
of its range as the sd, and held within its bounds. Errors are normal, with one over the weight as
the sd. It needs MODFLOW 6's `mf6` on the path.
"""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import calib
from benchmarks.common import data_folder
from benchmarks.peers import Array

FORECASTS = ["headwater_20171130", "tailwater_20161130", "trgw_0_9_1_20161130"]

_RUNS_A_DRAW = 3  # at most, since `simulate` corrects each twice


class Freyberg:
    """`simulator` gives the weighted "observations" and the "forecasts", and counts its `runs`."""

    def __init__(self) -> None:
        if not shutil.which("mf6"):
            raise SystemExit("Put MODFLOW 6's mf6 on the path. conda-forge calls it modflow6.")
        self._folder, self.runs = data_folder() / "freyberg-pest", 0
        self._table = self._read("par_data")
        self._free = self._table[self._table["partrans"] == "log"]
        self._leaders = self._free.index.get_indexer(
            self._table["partied"].fillna(self._table.index.to_series())
        )
        self._templates = {
            target: (self._folder / name).read_text().split("\n", 1)[1]
            for name, target in self._read("tplfile_data")["model_file"].items()
        }
        self._weighted = self._read("obs_data").query("weight > 0")
        truths = pd.read_csv(self._folder / "truth.obs_data.csv", index_col=0)["obsval"]
        self.truth = truths[FORECASTS]
        self.start, self._low, self._high = np.log10(
            self._free[["parval1", "parlbnd", "parubnd"]].to_numpy().T
        )
        prior = stats.multivariate_normal(self.start, ((self._high - self._low) / 4) ** 2)
        self.arguments = {
            "parameters": {"log10": prior},
            "observed": {"observations": self._weighted["obsval"].to_numpy()},
            "noise": {"observations": calib.Normal(1 / self._weighted["weight"].to_numpy())},
        }

    def simulator(self, params: dict[str, Any]) -> dict[str, Array]:
        self.runs += 1
        factors = 10 ** (np.clip(params["log10"], self._low, self._high) - self.start)
        table = self._table
        values = table["parval1"] * factors[self._leaders] * table["scale"] + table["offset"]
        words = values.map("{:.10g}".format).to_dict()
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for path in self._folder.iterdir():
                (folder / path.name).symlink_to(path)
            for target, template in self._templates.items():
                filled = re.sub(r"~ *(\w+) *~", lambda field: words[field[1]], template)
                (folder / target).write_text(filled)
            subprocess.run(["mf6"], cwd=folder, check=True, capture_output=True)
            outputs = pd.concat([self._outputs(folder, file) for file in ("heads.csv", "sfr.csv")])
        return {
            "observations": outputs[self._weighted.index].to_numpy(),
            "forecasts": outputs[FORECASTS].to_numpy(),
        }

    def phi(self, observations: Array) -> Array:
        """The weighted sum of squares, of one run or of a row for each."""
        seen, weights = self._weighted[["obsval", "weight"]].to_numpy().T
        return np.sum(((observations - seen) * weights) ** 2, axis=-1)

    def _read(self, table: str) -> pd.DataFrame:
        return pd.read_csv(self._folder / f"freyberg6_run_glm.{table}.csv", index_col=0)

    def _outputs(self, folder: Path, file: str) -> pd.Series:
        """The instructions name every number of the table but the times, in order."""
        names = re.findall(r"!(\w+)!", (self._folder / f"{file}.ins").read_text())
        return pd.Series(pd.read_csv(folder / file, index_col=0).to_numpy().ravel(), names)


def measure(runs: int = 200, draws: int = 30, seed: int = 0) -> dict[str, Any]:
    """`runs` counts the calibration and the runs at its `draws` together."""
    model = Freyberg()
    fit = calib.calibrate(
        model.simulator,
        **model.arguments,
        budget=runs - _RUNS_A_DRAW * draws,
        seed=seed,
        store=":memory:",
        progress=False,
    )
    made = fit.simulate(model.simulator, draws)
    values = {
        name: rows.pivot(index="draw", columns="index", values="value").sort_index(axis=1)
        for name, rows in made.groupby("output")
    }
    phi = model.phi(values["observations"].to_numpy(float))
    bands = np.quantile(values["forecasts"].to_numpy(float), [0.05, 0.5, 0.95], axis=0)
    return {
        "runs": model.runs,
        "reliable": bool(fit.reliable),
        "median phi": float(np.median(np.append(phi, [np.inf] * (draws - len(phi))))),
        "forecasts": {
            name: {"low": low, "median": median, "high": high, "truth": truth}
            | {"covered": low <= truth <= high}
            for (name, truth), (low, median, high) in zip(
                model.truth.items(), bands.T.tolist(), strict=True
            )
        },
    }
