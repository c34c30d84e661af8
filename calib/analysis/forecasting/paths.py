"""One output over many runs, as the simulator gave it and as it would be observed.

Shapes: q runs, e entries of an output, m observations, s learned settings.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from calib.inference.inference import Inference
from calib.inference.observing import Observer
from calib.problem.goals.alignment import align, respelled
from calib.problem.goals.observations import Observations
from calib.problem.goals.outputs import Output, as_output, by_name
from calib.support.arrays import Array
from calib.support.errors import OutputMismatch

_SAMPLES = 2000  # each run is observed several times, which costs no run and steadies the tails
_MOST_NUMBERS = 5_000_000


@dataclass(frozen=True)
class Paths:
    """Attributes:
    index: The label of each entry, or its flat position.
    shape: Of the output in one run.
    simulated: (q, e) with NaN where a run has no finite value.
    observable: (a multiple of q, e) the same with observation error.
    data: (e,) the observations that were fitted, and NaN elsewhere.
    period: The frequency, if the dates among the labels are the starts of periods.
    """

    index: pd.Index
    shape: tuple[int, ...]
    simulated: Array
    observable: Array
    data: Array
    period: str | None

    def quantiles(self, levels: Any, noise: bool = True) -> Array:
        """(levels, e). A further draw falls below the k-th of n with chance k / (n + 1)."""
        values = self.observable if noise else self.simulated
        found, some = np.full((len(levels), len(self.index)), np.nan), ~np.isnan(values).all(axis=0)
        quantile = np.nanquantile if np.isnan(values[:, some]).any() else np.quantile
        found[:, some] = quantile(values[:, some], levels, axis=0, method="weibull")
        return found

    def shaped(self, values: Array) -> Any:
        """(e,) values as a simulator would return them."""
        return pd.Series(values, self.index) if len(self.shape) == 1 else values.reshape(self.shape)


def numbers_of(goal: Observations, outputs: Any) -> dict[str, Output]:
    """A run's numeric outputs, named and labelled as the observations are where they can be."""
    try:
        returned = goal.returned(outputs)
    except OutputMismatch:
        returned = by_name(outputs)
    indexes = [one.index for one in goal.outputs.values() if one.index is not None]
    levels = {str(level) for index in indexes for level in index.names if level is not None}
    returned = respelled(returned, levels - goal.outputs.keys())
    labels = {key: returned.pop(key) for key in sorted(levels & returned.keys() - {*goal.outputs})}
    found = {}
    for name, value in returned.items():
        if (output := as_output(value)) is not None and output.values.size:
            observed = goal.outputs.get(name)
            output = _labelled(output, labels, observed)
            # Dates that were matched with periods stand for those.
            period = output.period or (observed.period if observed else None)
            found[name] = replace(output, period=period)
    return found


def _labelled(output: Output, labels: Mapping[str, Any], observed: Output | None) -> Output:
    index, size = output.index, output.values.size
    if index is not None and not (index.names == [None] and index.equals(pd.RangeIndex(size))):
        return output
    if beside := {key: one for key, one in labels.items() if np.shape(one) == (size,)}:
        index = (
            pd.DataFrame({k: np.asarray(v) for k, v in beside.items()}).set_index([*beside]).index
        )
    elif observed is not None and observed.index is not None and len(observed.index) == size:
        by_number = index is not None and observed.index.dtype.kind in "iuf"
        index = index if by_number else observed.index
    return output if index is None else Output.labelled(output.values.ravel(), index)


def gather(runs: Sequence[Mapping[str, Output]], name: str) -> Paths:
    """Runs that differ in length or in labels are laid on all the labels that any has."""
    outputs = {row: run[name] for row, run in enumerate(runs) if name in run}
    indexes = [
        pd.RangeIndex(one.values.size) if one.index is None else one.index
        for one in outputs.values()
    ]
    index, shapes = indexes[0], {one.values.shape for one in outputs.values()}
    alike = all(index.equals(other) for other in indexes)
    if not alike and not all(other.is_unique for other in indexes):
        raise ValueError(
            f"The labels of {name!r} repeat, and differ between runs, so its values cannot be "
            "lined up. Give each value a label of its own, or leave it out with outputs=."
        )
    for other in () if alike else indexes:
        index = index.union(other)
    values = np.full((len(runs), len(index)), np.nan)
    for (row, output), own in zip(outputs.items(), indexes, strict=True):
        values[row, slice(None) if alike else index.get_indexer(own)] = output.values.ravel()
    values[np.isinf(values)] = np.nan
    shape = shapes.pop() if alike and len(shapes) == 1 else (len(index),)
    period = next(iter(outputs.values())).period
    return Paths(index, shape, values, values, np.full(len(index), np.nan), period)


def observe(
    paths: Mapping[str, Paths], inference: Inference, settings: Array, seed: int
) -> dict[str, Paths]:
    """With the errors of those outputs that were observed. `settings` (q, s) are the draws' own."""
    goal, observer, rng = inference.goal, Observer(inference), np.random.default_rng(seed)
    names = [name for name in goal.slices if name in paths]
    width = len(goal.offset) + sum(len(paths[name].index) for name in names)
    repeats = max(min(_SAMPLES, _MOST_NUMBERS // width) // len(settings), 1)
    settings = np.tile(settings, (repeats, 1))
    simulated = {name: np.tile(paths[name].simulated, (repeats, 1)) for name in names}
    matched, places = np.tile(goal.offset, (len(settings), 1)), {}
    for name in names:
        own, entries = places[name] = _places(goal, name, paths[name])
        matched[:, entries] = np.nan_to_num(simulated[name][:, own])
        if (simulated[name] < 0).any():  # as it may be later, or in a scenario
            observer.lowest[goal.slices[name]] = -np.inf
    # An entry that was observed has an error of its own, where another has a typical one.
    matched, found = observer.of_observed(matched, settings, rng), dict(paths)
    is_mean = dict(zip(goal.slices, goal.of_mean, strict=True))
    for name in names:
        (own, entries), data = places[name], paths[name].data.copy()
        observable = observer.of_output(name, np.nan_to_num(simulated[name]), settings, rng)
        if not is_mean[name]:
            observable[:, own] = matched[:, entries]
        observable[np.isnan(simulated[name])], data[own] = np.nan, goal.offset[entries]
        found[name] = replace(paths[name], observable=observable, data=data)
    return found


def _places(goal: Observations, name: str, paths: Paths) -> tuple[Array, Array]:
    """Which entries of the output were observed, and which of all observations those are."""
    places: Array = np.zeros(0)
    numbered = as_output(paths.shaped(np.arange(len(paths.index))))
    assert numbered is not None
    with suppress(OutputMismatch):  # a forecast may be of other entries altogether
        observed, labelled = goal.outputs[name], goal.outputs[name].index is not None
        if not labelled and numbered.values.ndim == 1 and observed.values.ndim == 1:
            places = np.flatnonzero(goal.present[name])  # a longer series starts as the data do
            places = np.where(places < len(paths.index), places, -1)
        else:
            places = align(name, numbered, observed, goal.present[name], {}, -1.0, True)
    return places[places >= 0].astype(int), goal.slices[name].start + np.flatnonzero(places >= 0)
