"""Draws of a calibration's posterior, for the runs of a study that rests on it."""

import hashlib
from collections.abc import Collection, Mapping
from itertools import count, takewhile
from typing import Any

import numpy as np
import pandas as pd

from calib.problem.goals.observations import Observations
from calib.problem.space.parameter import Params
from calib.support import plain
from calib.support.errors import StoreError, listing
from calib.support.flattening import flatten

_DRAWS = 1000


def prepare(given: Any, taken: Collection[str], facts: dict[str, Any], begun: bool) -> Any:
    """Plain data for the store: the `draws` by parameter name, and the `source` that they are from.

    `reliable` says whether real runs bore them out, if that is known.
    A resumed study keeps its stored draws. Names that are `taken` by the study are left out.
    """
    stored, source = facts.get("given"), _source(given)
    if begun and source != (stored and stored["source"]):
        was = "given another fit" if given is not None else "given a fit"
        raise StoreError(
            f"The store's runs were made {was if stored else 'without given'}, so they do not "
            "answer this question. Pass given as it was, or use a new store."
        )
    if begun or given is None:
        return stored if begun else None
    draws = _of_table(given) if isinstance(given, pd.DataFrame) else _of_fit(given)
    if not draws.keys() - taken:
        raise ValueError(
            f"given holds {listing(draws)}, which are all among the parameters, so no run would "
            "get a draw. Leave the calibrated names out of parameters."
        )
    kept = {name: values for name, values in draws.items() if name not in taken}
    reliable = given.attrs.get("reliable") if isinstance(given, pd.DataFrame) else given.reliable
    return plain.copy({"source": source, "draws": kept, "reliable": reliable})


def draw(prepared: Any, seed: int) -> Params:
    """The draw for a run. It follows from the seed, so runs that are compared share theirs."""
    if prepared is None:
        return {}
    return {name: _entry(values, seed % len(values)) for name, values in prepared["draws"].items()}


def _entry(values: Any, row: int) -> Any:
    return values[row].item() if isinstance(values[row], np.generic) else values[row]


def _source(given: Any) -> str | None:
    if given is None:
        return None
    content = given
    if not isinstance(given, pd.DataFrame):
        if not isinstance(getattr(getattr(given, "history", None), "goal", None), Observations):
            raise ValueError(
                f"given is {given!r:.200}, but must be the result of a calibration, or a DataFrame "
                "of draws with a column for each parameter."
            )
        runs = [(sorted(flatten(run.params)), run.seed, run.status) for run in given.records]
        content = [runs, np.sort(given.history.losses).astype(np.float32)]
    return hashlib.sha256(plain.dumps(content).encode()).hexdigest()[:12]


def _of_table(table: pd.DataFrame) -> dict[str, Any]:
    # The learned settings of a posterior belong to the observations, and are not the simulator's.
    table = table.drop(columns=table.attrs.get("settings", []), errors="ignore")
    if table.empty or table.isna().any(axis=None) or not table.columns.is_unique:
        raise ValueError(
            f"given has the shape {table.shape}, but needs a row for each draw, one column for "
            "each parameter, and no missing values."
        )
    draws = {  # a list keeps cells that are arrays as they are
        str(name): column.tolist() if column.dtype == object else column.to_numpy()
        for name, column in table.items()
    }
    for vector in [name.removesuffix("[0]") for name in draws if name.endswith("[0]")]:
        if vector not in draws:  # its entries have a column each, as in a posterior
            entries = takewhile(draws.__contains__, (f"{vector}[{at}]" for at in count()))
            draws[vector] = np.column_stack([draws.pop(entry) for entry in entries])
    return draws


def _of_fit(fit: Any) -> dict[str, Any]:
    """The posterior's columns, put back into the numbers, arrays and dicts of a run's params."""
    table, draws = fit.inference.table(_DRAWS), {}
    for name, value in fit.best.items():
        if name in fit.history.space.fixed:
            draws[name] = [value]
            continue
        columns = table[[label for label, _ in flatten({name: value})]].to_numpy()
        if name in fit.history.space.choices:
            draws[name] = list(map(fit.history.space.choices[name][1].conformed, columns[:, 0]))
        elif isinstance(value, Mapping):
            draws[name] = [dict(zip(value, row, strict=True)) for row in columns.tolist()]
        else:
            draws[name] = columns.astype(np.asarray(value).dtype).reshape(-1, *np.shape(value))
    return draws
