"""Whether a run meets the study's condition, which speaks of the real model."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from calib.problem.goals.outputs import as_output
from calib.problem.space.space import Space
from calib.records.runs import Run


def is_met(condition: Callable[[Any], Any], run: Run, space: Space) -> bool:
    """A run in a smaller population may also meet it with its amounts scaled up to the real one."""
    if condition(run.outputs):
        return True
    place = space.level_of(run.params)
    for levels in space.levels.values():
        if (ratio := levels.ratio(place)) > 1:
            # An outbreak that dies out does not grow with the population N, nor does a share or a
            # date. The square root of N parts those from the amounts that do.
            least = np.sqrt(levels.values[place])
            with suppress(Exception):  # it may look up a number that was no amount after all
                return bool(condition(_scaled(run.outputs, ratio, least)))
    return False


def _scaled(value: Any, ratio: float, least: float) -> Any:
    """With each output whose total is over `least` multiplied by `ratio`."""
    if isinstance(value, Mapping):
        return {name: _scaled(one, ratio, least) for name, one in value.items()}
    if isinstance(value, pd.DataFrame):
        return value.apply(_scaled, args=(ratio, least))
    output = as_output(value)
    if output is None or not np.nansum(abs(output.values)) > least:
        return value
    return (ratio * output.values).tolist() if isinstance(value, list | tuple) else ratio * value
