"""Whether each joint estimator's error goes to zero as the samples of Table 2 grow."""

import pandas as pd

from .table2 import repeat


def run(samples: int) -> pd.DataFrame:
    methods = ["pooled", "weighted", "conditioned"]
    runs = {500 * size: repeat(methods, samples, size) for size in (1, 4, 16, 64)}
    table = pd.concat(runs, names=["size"]).groupby(["size", "method"], sort=False)
    return table[["RMSE", "coverage"]].mean()
