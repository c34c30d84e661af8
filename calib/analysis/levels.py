"""What each level cost, and how it differs from the real model."""

from collections import Counter

import numpy as np
import pandas as pd

from calib.emulation.levels.fusion import Fusion
from calib.records.history import History
from calib.records.runs import Run

COLUMNS = ["level", "runs", "each", "cost", "bias", "noisy", "used"]


def table(records: list[Run], history: History, guide: Fusion | None) -> pd.DataFrame:
    """`guide` is that of the cheap level that the result rests on."""
    space, rows = history.space, []
    made = Counter(space.level_of(run.params) for run in records if run.kind != "imported")
    for levels in space.levels.values():
        for place, own in enumerate([*history.cheap, history]):
            real = own is history
            fusion = guide if guide and guide.level == place else None
            runs, used = made[-1 if real else place], real or fusion is not None
            bias = None if real else (fusion or Fusion(history, place)).bias
            size = 0.0 if real else np.nan if bias is None else float(bias.size.max())
            noisy = None if own.deterministic is None else not own.deterministic
            rows.append(
                (levels.values[place], runs, own.share, runs * own.share, size, noisy, used)
            )
    return pd.DataFrame(rows, columns=COLUMNS)
